import random

from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from benchmarks.near_duplicates import with_reprints
from perturblab.core.duplicates import duplicate_groups, earlier_duplicates, similarity

TEXTS = st.lists(st.text("甲乙丙", max_size=12), max_size=15)


def jaccard(first, second):
    a, b = ({text[i : i + 4] for i in range(len(text) - 3)} for text in (first, second))
    return len(a & b) / len(a | b)


@given(st.text("甲乙a", min_size=4), st.text("甲乙a", min_size=4))
def test_similarity_is_the_jaccard_index_of_shingles(first, second):
    assert similarity(first, second) == approx(jaccard(first, second))


def test_spacing_punctuation_case_and_width_make_no_difference():
    assert duplicate_groups(["F-35战机，起飞了。", "舰队返航", "ｆ３５ 战机起飞了!", "", "", "？"]) == [
        0,
        1,
        0,
        3,
        3,
        5,
    ]


def test_finds_what_brute_force_finds_among_short_sentences():
    rng = random.Random(0)
    letters = [chr(code) for code in range(0x4E00, 0x5600)]
    texts = ["".join(rng.choices(letters, k=rng.randint(15, 60))) for _ in range(300)]
    copies = [text[: rng.randint(12, len(text))] + rng.choice(letters) for text in texts]
    expected = {(300 + i, i) for i in range(300) if jaccard(texts[i], copies[i]) >= 0.7}
    found = {(i, j) for i, earlier in enumerate(earlier_duplicates(texts + copies)) for j in earlier}
    assert found <= expected
    assert len(found) >= 0.99 * len(expected) > 100


def test_reprints_join_the_earliest_and_a_shared_footer_joins_nothing():
    texts, truth = with_reprints(500)
    assert duplicate_groups(texts) == truth


def test_many_copies_cost_no_more_than_two_comparisons_each():
    assert max(map(len, earlier_duplicates(["同一篇报道的全文"] * 1000))) == 2


@given(TEXTS, TEXTS)
def test_later_texts_never_change_earlier_groups(first, later):
    groups = duplicate_groups(first + later)
    assert groups[: len(first)] == duplicate_groups(first)
    assert all(groups[group] == group <= index for index, group in enumerate(groups))
