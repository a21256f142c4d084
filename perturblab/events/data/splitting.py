"""Split records by lot or by date, with near-duplicates on one side."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from perturblab.core.dates import find_date, normalise_date
from perturblab.core.duplicates import earlier_duplicates
from perturblab.core.errors import InputError
from perturblab.events.data.records import Event, Record, without_spaces

Splits = dict[str, list[Record]]

_STRATA_FIELD = "split_strata"
"""A record's field that, where present, names the event types to balance it by, in place of its own."""

# How far a held-out split may stray from its share before the lots are overruled, as a part of that share.
_SLACK_OVERALL, _SLACK_BY_TYPE = 0.3, 0.2


def split_by_lot(records: Sequence[Record], shares: Mapping[str, float], seed: int) -> Splits:
    """Split into "train", "dev" and, if it has a share, "test", by a lot that only the text and the seed decide.

    Test takes the lowest lots and dev the highest. Other records matter only where luck would leave a split too far
    from its share: then those nearest the cut cross it. A near-duplicate follows the earlier text; one that resembles
    texts of two splits would leak on either side, and is left out.
    """
    twins = list(earlier_duplicates([record.text for record in records]))
    lots = {index: _lot(record, seed) for index, record in enumerate(records) if not twins[index]}
    strata = {index: _stratum(records[index]) for index in lots}
    total = sum(shares.values())
    test = _lowest(lots, strata, shares.get("test", 0) / total, set())
    dev = _lowest({index: 1 - lot for index, lot in lots.items()}, strata, shares["dev"] / total, test)

    splits: Splits = {name: [] for name in shares}
    sides: list[str | None] = []
    for index, record in enumerate(records):
        own = "test" if index in test else "dev" if index in dev else "train"
        taken = {sides[twin] for twin in twins[index]} or {own}
        sides.append(side := taken.pop() if len(taken) == 1 else None)
        if side is not None:
            splits[side].append(record)
    return splits


def split_by_date(records: Sequence[Record], dev: int, test: int, path: Path) -> Splits:
    """The newest `test` records, the `dev` before them, and the rest. Records of one date keep their order.

    A record with a near-duplicate in a later split is left out.
    """
    if len(records) <= dev + test:
        raise InputError(f"by_date holds out {dev + test} records, and there are only {len(records)}", path)
    newest_first = sorted(records, key=lambda record: _date(record, path))[::-1]
    sides = ["test"] * test + ["dev"] * dev + ["train"] * (len(records) - dev - test)
    splits: Splits = {"train": [], "dev": [], "test": []}
    leaks: list[bool] = []
    twins = earlier_duplicates([record.text for record in newest_first])
    for record, side, newer in zip(newest_first, sides, twins, strict=True):
        leaks.append(any(sides[twin] != side or leaks[twin] for twin in newer))
        if not leaks[-1]:
            splits[side].append(record)
    return {side: part[::-1] for side, part in splits.items()}


def sample(records: Sequence[Record], size: int | None, seed: int) -> list[Record]:
    """A seeded sample in the records' own order; a smaller one is part of a larger one."""
    drawn = sorted(range(len(records)), key=lambda index: _lot(records[index], seed, "sample"))
    return [records[index] for index in sorted(drawn[:size])]


def balanced_by(record: Record, events: Iterable[Event]) -> Record:
    """Fix the event types that a record is balanced by, unless they are fixed, so that new labels move nothing."""
    return replace(record, extra={_STRATA_FIELD: sorted({event.type for event in events})} | record.extra)


def _lowest(lots: dict[int, float], strata: dict[int, str], share: float, taken: set[int]) -> set[int]:
    """The records whose lot is below `share`, with as few more or fewer as balance demands; none of `taken`."""
    members: dict[str, list[int]] = defaultdict(list)
    for index in sorted(lots, key=lots.__getitem__):
        members[strata[index]].append(index)
    claims: dict[int, int] = {}  # 0: its type needs it; 1: its lot is low; 2: its lot is not; 3: its type has enough
    for stratum in members.values():
        fewest, most = _bounds(share * len(stratum), _SLACK_BY_TYPE)
        for rank, index in enumerate(index for index in stratum if index not in taken):
            claims[index] = 0 if rank < fewest else 3 if rank >= most else 1 if lots[index] < share else 2
    fewest, most = _bounds(share * len(lots), _SLACK_OVERALL)
    count = min(max(sum(claim <= 1 for claim in claims.values()), fewest, 1), most)
    return set(sorted(claims, key=lambda index: (claims[index], lots[index]))[:count])


def _bounds(due: float, slack: float) -> tuple[int, int]:
    margin = max(slack * due, 0.999)  # rounding up and rounding down are both always right
    return math.ceil(due - margin), math.floor(due + margin)


def _stratum(record: Record) -> str:
    return str(record.extra.get(_STRATA_FIELD, sorted({event.type for event in record.events})))


def _lot(record: Record, seed: int, purpose: str = "split") -> float:
    """Drawn from the text, since ids may be row numbers, which shift."""
    digest = hashlib.sha256(f"{purpose} {seed} {without_spaces(record.text)}".encode()).digest()
    return int.from_bytes(digest[:6]) / 2**48


def _date(record: Record, path: Path) -> str:
    written = record.extra.get("date")
    try:
        if date := find_date(normalise_date(str(written))):
            return date
    except ValueError as error:
        raise InputError(f"record {record.id!r}: {error}", path) from None
    problem = "no date" if written is None else f"the date {written!r}"
    raise InputError(f'record {record.id!r} has {problem}; by_date needs a "date" such as 2020-10-31', path)
