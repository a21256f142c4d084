import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from perturblab.core.errors import InputError
from perturblab.events.data.records import Event, Record
from perturblab.events.data.splitting import sample, split_by_date, split_by_lot

SHARES = {"train": 8, "dev": 1, "test": 1}


def noise(rng, length):
    return "".join(chr(0x4E00 + rng.randrange(3000)) for _ in range(length))


def articles(count, seed=0):
    rng = random.Random(seed)
    types = rng.choices(["A", "B", "AB", ""], weights=[6, 1, 1, 2], k=count)
    return [Record(str(index), noise(rng, 60), tuple(map(Event, names))) for index, names in enumerate(types)]


def sides(records, seed=0):
    return {record.id: side for side, dealt in split_by_lot(records, SHARES, seed).items() for record in dealt}


def moved(before, after):
    return sum(before[key] != after[key] for key in before.keys() & after.keys())


@pytest.mark.parametrize(("count", "seed"), [(10, 0), (30, 1), (100, 2), (100, 3), (500, 4)])
def test_totals_and_every_type_are_split_about_8_1_1(count, seed):
    records = articles(count, seed)
    side = sides(records, seed)
    for name in ("dev", "test"):
        assert abs(Counter(side.values())[name] - count / 10) <= count * 0.03
        for events in {record.events for record in records}:
            group = [side[record.id] for record in records if record.events == events]
            assert abs(group.count(name) - len(group) / 10) <= max(1, len(group) / 50)


def test_removing_or_adding_an_article_moves_almost_no_other():
    moves = []
    for count in range(95, 115):
        records = articles(count, count)
        whole = sides(records)
        moves += [moved(whole, sides(records[:index] + records[index + 1 :])) for index in range(0, count, 25)]
    assert max(moves) <= 2
    assert sum(moves) < len(moves) / 3


def test_a_large_set_grows_without_moving_any_article():
    records = [replace(record, events=()) for record in articles(6000)]
    assert moved(sides(records[:5000]), sides(records)) == 0


def test_neither_order_nor_ids_matter():
    records = articles(100)
    renumbered = [replace(record, id=str(number)) for number, record in enumerate(reversed(records))]
    assert sides(records) == {str(99 - int(key)): side for key, side in sides(renumbered).items()}


def test_reprints_follow_their_originals_and_move_nothing():
    records = articles(60)
    side = sides(records + [Record(f"copy{record.id}", record.text + "。转载") for record in records[:40]])
    assert sides(records).items() <= side.items()
    assert all(side[str(index)] == side[f"copy{index}"] for index in range(40))


def test_by_date_holds_out_the_newest_and_drops_their_older_copies():
    spellings = ["2024-01-{:02}", "2024/1/{} 08:30", "2024年1月{}日", "202401{:02}"]
    records = [replace(one, extra={"date": spellings[day % 4].format(day)}) for day, one in enumerate(articles(12), 1)]
    records[0] = replace(records[0], text=records[11].text + "。")
    splits = split_by_date(random.Random(0).sample(records, 12), 2, 3, Path("news"))
    assert splits == {"train": records[1:7], "dev": records[7:9], "test": records[9:]}
    for date in (None, "01/02/2024", "2024-11"):
        with pytest.raises(InputError, match=r"news: record 'odd'.*(two ways|by_date needs)"):
            split_by_date([*records, Record("odd", "文", extra={"date": date})], 2, 3, Path("news"))


def test_the_seed_decides():
    records = articles(200)
    first, second = ({key for key, side in sides(records, seed).items() if side == "test"} for seed in (0, 1))
    assert sides(records, 0) == sides(records, 0)
    assert len(first & second) < len(first) / 2


def test_a_text_that_resembles_two_splits_is_left_out():
    rng = random.Random(0)
    core, left, right = noise(rng, 400), noise(rng, 100), noise(rng, 100)
    records = [Record("left", left + core), Record("right", core + right), Record("bridge", core)]
    apart = split_by_lot(records, {"train": 1, "dev": 1}, 0)
    assert sorted([record.id for record in part] for part in apart.values()) == [["left"], ["right"]]


def test_a_smaller_sample_is_part_of_a_larger_one():
    records = articles(100)
    small, large = ([record.id for record in sample(records, size, 0)] for size in (10, 50))
    assert len(small) == 10
    assert set(small) < set(large)
    assert small != [record.id for record in records[:10]]
