import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perturblab.events.data.dealing import deal, sample
from perturblab.events.data.records import Event, Record

SHARES = {"train": 8, "dev": 1, "test": 1}


def noise(rng, length):
    return "".join(chr(0x4E00 + rng.randrange(3000)) for _ in range(length))


def articles(count, seed=0):
    rng = random.Random(seed)
    types = rng.choices(["A", "B", "AB", ""], weights=[6, 1, 1, 2], k=count)
    return [Record(str(index), noise(rng, 60), tuple(map(Event, names))) for index, names in enumerate(types)]


def sides(records, seed=0):
    return {record.id: side for side, dealt in deal(records, SHARES, seed).items() for record in dealt}


@pytest.mark.parametrize("seed", range(3))
def test_totals_and_every_type_are_split_8_1_1(seed):
    records = articles(500, seed)
    side = sides(records, seed)
    for group in [records, *([r for r in records if Event(name) in r.events] for name in "AB")]:
        counts = Counter(side[record.id] for record in group)
        assert all(abs(counts[name] - len(group) * share / 10) <= 2 for name, share in SHARES.items())


@settings(max_examples=10)
@given(seed=st.integers(0, 1000), cut=st.integers(0, 80))
def test_new_articles_move_no_old_one(seed, cut):
    records = articles(60, seed)
    records += [Record(f"copy{record.id}", record.text + "。转载") for record in records[:20]]
    random.Random(seed).shuffle(records)
    side = sides(records, seed)
    assert sides(records[:cut], seed).items() <= side.items()
    assert all(side[str(index)] == side[f"copy{index}"] for index in range(20))


def test_the_seed_decides():
    records = articles(200)
    first, second = ({key for key, side in sides(records, seed).items() if side == "test"} for seed in (0, 1))
    assert sides(records, 0) == sides(records, 0)
    assert len(first & second) < len(first) / 2


def test_a_text_that_resembles_two_splits_is_left_out():
    rng = random.Random(0)
    core, left, right = noise(rng, 400), noise(rng, 100), noise(rng, 100)
    records = [Record("left", left + core), Record("right", core + right), Record("bridge", core)]
    apart = deal(records, {"a": 1, "b": 1}, 0)
    assert sorted([record.id for record in dealt] for dealt in apart.values()) == [["left"], ["right"]]
    assert deal(records, {"a": 1000, "b": 1}, 0) == {"a": records, "b": []}


def test_a_smaller_sample_is_part_of_a_larger_one():
    records = articles(100)
    small, large = ([record.id for record in sample(records, size, 0)] for size in (10, 50))
    assert len(small) == 10
    assert set(small) < set(large)
    assert small != [record.id for record in records[:10]]
