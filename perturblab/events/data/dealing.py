"""Deal records out to splits in their order of arrival, so that appending records moves none of the earlier ones."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from perturblab.events.data.records import Record
from perturblab.news.duplicates import earlier_duplicates

STRATA_FIELD = "split_strata"
"""A record's field that, where present, stands in for `strata` of its event types."""


def strata(event_types: Iterable[str], pool: str = "all") -> list[str]:
    """The groups that a record is balanced in. Records of different pools do not affect each other."""
    return [pool, *(f"{pool}/{name}" for name in sorted(set(event_types)) or [""])]


def deal(records: Sequence[Record], shares: Mapping[str, float], seed: int) -> dict[str, list[Record]]:
    """Give each record to the split that is furthest behind its share of the record's strata.

    A near-duplicate follows the earlier text. One that resembles texts of two splits would leak on either side,
    and joining them would move old records, so it is left out.
    """
    fractions = {name: share / sum(shares.values()) for name, share in shares.items()}
    dealt: dict[str, Counter[str]] = defaultdict(Counter)
    splits: dict[str, list[Record]] = {name: [] for name in shares}
    sides: list[str | None] = []
    for record, twins in zip(records, earlier_duplicates([record.text for record in records]), strict=True):
        groups = record.extra.get(STRATA_FIELD) or strata(event.type for event in record.events)
        counts = [dealt[group] for group in groups]
        if twins:
            taken = {sides[twin] for twin in twins}
            side = taken.pop() if len(taken) == 1 else None
        else:
            side = _furthest_behind(counts, fractions, _lottery(record, seed))
        sides.append(side)
        if side is not None:
            splits[side].append(record)
            for count in counts:
                count[side] += 1
    return splits


def sample(records: Sequence[Record], size: int | None, seed: int) -> list[Record]:
    """A seeded sample in the records' own order; a smaller one is part of a larger one."""
    drawn = sorted(range(len(records)), key=lambda index: _lottery(records[index], seed, "sample").random())
    return [records[index] for index in sorted(drawn[:size])]


def _furthest_behind(counts: list[Counter[str]], fractions: dict[str, float], lottery: random.Random) -> str:
    def claim(side: str) -> float:
        arrears = sum(fractions[side] * (count.total() + 1) - count[side] for count in counts) / len(counts)
        # Less than one record's worth of luck lets the seed decide without upsetting the balance.
        return arrears + lottery.random()

    return max(fractions, key=claim)


def _lottery(record: Record, seed: int, purpose: str = "deal") -> random.Random:
    return random.Random(f"{purpose} {seed} {record.id}")
