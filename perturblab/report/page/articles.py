"""Articles for the page to show, with their events grouped by trigger and a model's errors sorted by kind."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from perturblab.events.data.formats import read_records
from perturblab.events.data.records import Argument, Event, Record, with_offsets
from perturblab.events.scoring.errors import errors_in

TEST_ARTICLES = 200
"""The first of each test split, so that the sample favours neither hits nor errors."""

Json = dict[str, Any]


@dataclass(frozen=True)
class Predictions:
    """One model's answers on a test split."""

    name: str
    gold: Path
    predicted: Path


def tested_collections(predictions: Sequence[Predictions]) -> Iterator[Json]:
    """One for each test split, with each article as every model read it."""
    by_split = defaultdict(list)
    for one in predictions:
        if one.gold.is_file() and one.predicted.is_file():
            by_split[one.gold].append(one)
    for path, models in by_split.items():
        gold = {record.id: with_offsets(record) for record in islice(read_records(path), TEST_ARTICLES)}
        articles = {record.id: _article(record) for record in gold.values()}
        for model in models:
            for answer in islice(read_records(model.predicted), TEST_ARTICLES):
                if answer.id in gold and answer.text == gold[answer.id].text:  # or the split has changed since
                    articles[answer.id]["readings"][model.name] = judged_events(gold[answer.id], with_offsets(answer))
        names = [model.name for model in models]
        yield {"name": f"{path.parent.name}: test split", "readers": names, "articles": list(articles.values())}


def labelled_collection(name: str, records: Iterable[Record]) -> Json:
    """Articles with their events, and nothing to judge those by."""
    articles = []
    for record in map(with_offsets, records):
        groups = _Groups()
        for event in record.events:
            groups.of(event)["arguments"] += [_argument(argument, "") for argument in event.arguments]
        articles.append(_article(record) | {"readings": {"labels": groups.in_order()}})
    return {"name": name, "readers": ["labels"], "articles": articles}


def judged_events(gold: Record, predicted: Record) -> list[Json]:
    """The predicted events with a verdict on each argument, and what was missed under the event that it belongs to."""
    errors = list(errors_in(gold, predicted.events))
    wrong = {_claim(error["predicted"]): error for error in errors if error["predicted"]}
    missed = {_claim(error["gold"]) for error in errors if error["kind"] == "missed"}
    groups = _Groups()
    for event in predicted.events:
        group = groups.of(event)
        for argument in event.arguments:
            error = wrong.get((event.type, argument.role, argument.text))
            group["arguments"].append(_argument(argument, error["kind"] if error else "right", _correction(error)))
    for event in gold.events:
        for argument in event.arguments:
            if (claim := (event.type, argument.role, argument.text)) in missed:
                missed.remove(claim)
                groups.nearest(event)["arguments"].append(_argument(argument, "missed"))
    return groups.in_order()


class _Groups:
    """Events by their trigger and type. A head that finds no triggers gives one group for each type."""

    def __init__(self) -> None:
        self._groups: dict[tuple[int | None, str], Json] = {}

    def of(self, event: Event, missed: bool = False) -> Json:
        new = {"type": event.type, "trigger": event.trigger, "start": event.trigger_start, "missed": missed}
        return self._groups.setdefault((event.trigger_start, event.type), new | {"arguments": []})

    def nearest(self, gold: Event) -> Json:
        start = gold.trigger_start or 0
        for (other, kind), group in self._groups.items():
            if kind == gold.type and (other is None or -len(gold.trigger) < start - other < len(group["trigger"])):
                return group
        return self.of(gold, missed=True)

    def in_order(self) -> list[Json]:
        return sorted(self._groups.values(), key=lambda group: (group["start"] is None, group["start"]))


def _article(record: Record) -> Json:
    about = {name: value for name in ("title", "date", "url") if isinstance(value := record.extra.get(name), str)}
    return about | {"id": record.id, "text": record.text, "readings": {}}


def _argument(argument: Argument, verdict: str, correction: str = "") -> list[Any]:
    return [argument.role, argument.text, argument.start, verdict, correction]


def _claim(described: Json) -> tuple[str, str, str]:
    return described["event_type"], described["role"], described["argument"]


def _correction(error: Json | None) -> str:
    field = error and {"boundary": "argument", "role": "role", "type": "event_type"}.get(error["kind"])
    return error["gold"][field] if error and field else ""
