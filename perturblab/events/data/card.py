"""The data card: what a set of labelled records holds."""

import logging
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from perturblab.core.results import Basis, Row
from perturblab.events.data.datasets import SplitDataset
from perturblab.events.data.records import FORMAT_VERSION, LENGTH_BINS, VERSION_FIELD, Argument, Record, length_bin
from perturblab.events.data.sources import count_sources, describe_sources

logger = logging.getLogger(__name__)


def describe(records: Sequence[Record]) -> dict[str, Any]:
    """The totals, then counts by type, role, length in characters and label source."""
    breakdowns = {name: count(records) for name, (_, count) in _BREAKDOWNS.items()}
    return totals(records) | breakdowns | {"not_in_text": dict(Counter(one.role for one in _not_in_text(records)))}


def warn_of_unlearnable(records: Sequence[Record], path: Path) -> None:
    if found := _not_in_text(records):
        examples = ", ".join(f"{one.role} {one.text!r}" for one in {one.role: one for one in found}.values())
        problem = "%s: %d arguments are not in their text, so no span head or tagger can learn them, such as %s"
        logger.warning(problem, path, len(found), examples)


def totals(records: Sequence[Record]) -> dict[str, float]:
    lengths = [len(record.text) for record in records]
    return {
        "documents": len(records),
        "events": sum(len(record.events) for record in records),
        "arguments": sum(len(event.arguments) for record in records for event in record.events),
        "without_events": sum(not record.events for record in records),
        "median_length": statistics.median(lengths),
        "max_length": max(lengths),
    }


def card(dataset: SplitDataset) -> dict[str, Any]:
    """`data` and `labels` say what a score on the test split stands on."""
    return {
        VERSION_FIELD: FORMAT_VERSION,
        "data": dataset.description,
        "labels": describe_sources(dataset.splits["test"]),
        "left_out": dataset.left_out,
        "splits": {split: describe(records) for split, records in dataset.splits.items()},
    }


def card_rows(name: str, dataset: SplitDataset) -> Iterator[Row]:
    """The table `datasets` with a row a split, and a table for each breakdown with a column a split."""
    splits = dataset.splits

    def basis(records: list[Record]) -> Basis:
        return Basis(dataset.description, describe_sources(records), "none", len(records))

    for split, records in splits.items():
        yield Row("datasets", {"dataset": name, "split": split}, totals(records), basis(records))
    everything = [record for records in splits.values() for record in records]
    whole = basis(everything)
    for table, (column, count) in _BREAKDOWNS.items():
        counts = {split: count(records) for split, records in splits.items()}
        for value in count(everything):
            by_split: dict[str, float] = {split: counts[split].get(value, 0) for split in splits}
            yield Row(f"dataset_{table}", {"dataset": name, column: value}, by_split, whole)


def _not_in_text(records: Sequence[Record]) -> list[Argument]:
    return [one for r in records for event in r.events for one in event.arguments if one.text not in r.text]


def _count_types(records: Sequence[Record]) -> dict[str, int]:
    return dict(Counter(event.type for record in records for event in record.events).most_common())


def _count_roles(records: Sequence[Record]) -> dict[str, int]:
    roles = (argument.role for record in records for event in record.events for argument in event.arguments)
    return dict(Counter(roles).most_common())


def _count_lengths(records: Sequence[Record]) -> dict[str, int]:
    counts = Counter(length_bin(record.text) for record in records)
    return {name: counts[name] for name in LENGTH_BINS}


_BREAKDOWNS: dict[str, tuple[str, Callable[[Sequence[Record]], dict[str, int]]]] = {
    "types": ("type", _count_types),
    "roles": ("role", _count_roles),
    "lengths": ("length", _count_lengths),
    "label_sources": ("source", count_sources),
}
