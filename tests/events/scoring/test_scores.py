import random
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import bootstrap

from perturblab.core.errors import InputError
from perturblab.events.data.records import Argument, Event, Record
from perturblab.events.scoring import score


def event(*texts, type="演习", role="部队", trigger=""):
    return Event(type, trigger, arguments=tuple(Argument(role, text) for text in texts))


def document(*events, id="1", source=None):
    return Record(id, "", events, source)


def test_an_example_worked_by_hand():
    gold = document(event("岚西亚海军", "F-9中队"), event("北岭", role="地点"))
    predicted = document(event("海军", "f-9中队", "海军"), event("北岭"), event("北岭", role="地点"))
    scores = score([gold], [predicted])
    credit = 4 / 7 + 1 + 1
    assert scores["char"] == pytest.approx({"precision": credit / 4, "recall": credit / 3, "f1": 2 * credit / 7})
    assert scores["exact"] == pytest.approx({"precision": 1 / 4, "recall": 1 / 3, "f1": 2 / 7})
    assert scores["roles"]["地点"]["char"]["f1"] == 1
    assert (scores["roles"]["部队"]["predicted"], scores["roles"]["部队"]["gold"]) == (3, 2)


def test_the_best_alias_counts_and_the_type_must_agree():
    gold = document(Event("演习", arguments=(Argument("部队", "岚西亚海军", aliases=("岚军",)),)))
    right, wrong = (score([gold], [document(event("岚军", type=name))]) for name in ("演习", "巡逻"))
    assert (right["char"]["f1"], right["exact"]["f1"], right["event"]["f1"], wrong["char"]["f1"]) == (1, 1, 1, 0)


def bag_f1(one, other):
    one, other = one.lower(), other.lower()
    return 2 * sum(min(one.count(letter), other.count(letter)) for letter in set(one)) / len(one + other)


texts = st.lists(st.text("aAb海军", min_size=1, max_size=4), max_size=4, unique=True)


@given(texts, texts)
def test_matching_equals_brute_force_in_any_order(gold, predicted):
    few, many = sorted([gold, predicted], key=len)
    best = max(sum(map(bag_f1, few, order)) for order in permutations(many))
    scores = score([document(event(*gold))], [document(event(*predicted))])
    assert scores["char"]["recall"] * len(gold) == pytest.approx(best)
    assert scores["exact"]["precision"] * len(predicted) == pytest.approx(len(set(gold) & set(predicted)))
    assert scores == score([document(event(*gold[::-1]))], [document(event(*predicted[::-1]))])


def test_merged_events_keep_their_arguments_but_lose_as_events():
    gold = document(event("海军", trigger="演习"), event("空军", trigger="演习"))
    scores = score([gold], [document(event("海军", "空军", trigger="演习"))])
    assert (scores["char"]["f1"], scores["event"]["f1"]) == (1, 0)
    assert scores["trigger"] == pytest.approx({"precision": 1, "recall": 0.5, "f1": 2 / 3})
    assert score([gold], [document(event("空军"), event("海军"))])["event"]["f1"] == 1


def test_records_are_matched_by_id():
    gold = [document(event("海军"), id="a"), document(event("空军"), id="b")]
    scores = score(gold, gold[1:])
    assert (scores["char"]["precision"], scores["char"]["recall"], scores["unanswered"]) == (1, 0.5, 1)
    with pytest.raises(InputError, match="no gold record has, such as 'b'"):
        score(gold[:1], gold)
    with pytest.raises(InputError, match="record 3: id 'a' already stands in record 1"):
        score(gold, gold * 2)


def test_a_score_against_rule_labels_is_marked():
    gold = [document(id="a", source="human"), document(id="b", source="rules")]
    assert score(gold, [])["labels"] == "human (1), rules (1)"
    assert "rule-made" in score(gold, [])["note"]
    assert score(gold[:1], [])["note"] == ""
    assert "model-made" in score([document(source="Model-labelled")], [])["note"]


def test_intervals_are_seeded_and_agree_with_scipy():
    right = np.array(random.Random(0).choices([0, 1], k=200))
    gold = [document(event("海军"), id=str(index)) for index in range(200)]
    predicted = [document(event("海军" if hit else "北岭"), id=str(index)) for index, hit in enumerate(right)]
    char = score(gold, predicted, resamples=2000)["char"]
    expected = bootstrap((right,), np.mean, method="percentile", rng=0).confidence_interval
    assert (char["f1_low"], char["f1_high"]) == pytest.approx(tuple(expected), abs=0.011)
    assert char == score(gold[::-1], predicted, resamples=2000)["char"]


def test_a_record_without_an_id_is_matched_by_its_text():
    labelled = {"text": "岚西亚海军演习", "event_list": [event("海军")]}
    assert score([labelled | {"id": "a"}], [labelled])["char"]["f1"] == 1
    assert score([labelled], [labelled | {"id": "a"}])["char"]["f1"] == 1
    assert score([labelled | {"id": "a"}, labelled | {"id": "b"}], [labelled, labelled])["char"]["f1"] == 1
    assert score([labelled | {"id": "a"}, labelled | {"id": "b"}], [labelled | {"id": "b"}])["unanswered"] == 1


def test_row_numbers_that_pair_different_texts_are_refused():
    gold = [Record("1", "F-9 中队在北岭举行演习")]
    assert score(gold, [Record("1", "f-9中队在北岭")])["documents"] == 1
    with pytest.raises(InputError, match="'1' are of different texts"):
        score(gold, [Record("1", "岚西亚海军在银鸥湾巡逻")])


def test_scores_by_type_and_by_length():
    gold = [
        Record("a", "短" * 64, (event("海军"), event("空军", type="巡逻"))),
        Record("b", "长" * 65, (event("陆军"),)),
    ]
    scores = score(gold, [replace(gold[0], events=gold[0].events[:1]), gold[1]])
    assert {name: one["char"]["f1"] for name, one in scores["types"].items()} == {"演习": 1, "巡逻": 0}
    assert {
        name: (one["char"]["recall"], one["gold"], one["documents"]) for name, one in scores["lengths"].items()
    } == {
        "up to 64": (0.5, 2, 1),
        "up to 128": (1, 1, 1),
    }


def test_runs_are_averaged_and_tested_against_another_system():
    gold = [document(event("海军"), id=str(index)) for index in range(40)]

    def run(right):
        return gold[:right] + [replace(record, events=(event("北岭"),)) for record in gold[right:]]

    scores = score(gold, run(32), run(36), run(40), against=run(10), resamples=500)
    assert (scores["char"]["f1"], scores["char"]["f1_sd"]) == pytest.approx((0.9, 0.1))
    assert (scores["against"]["f1"], scores["against"]["difference"]) == pytest.approx((0.25, 0.65))
    assert scores["against"]["p_value"] < 0.01
    assert score(gold, run(20), against=[run(20), run(20)], resamples=50)["against"]["p_value"] == 1
