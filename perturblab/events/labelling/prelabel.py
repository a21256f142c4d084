"""Machine labels for people to correct, the least certain first."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from perturblab.core.console import progress
from perturblab.events.data.records import Record, Schema
from perturblab.events.data.sources import MODEL, RULES
from perturblab.events.labelling.rules import label_text, mentions_exercise
from perturblab.events.labelling.rules.labeller import JOINT, NATIONAL, ROLES

RULES_SCHEMA: Schema = dict.fromkeys((JOINT, NATIONAL), (*(role.name for role in ROLES), "演习名称"))
UNDECIDED = 0.5
"""The certainty of a text in which nothing was found: it may hold no event, or a missed one."""


class Prelabeller:
    """Labels texts with a saved model or, without one, with the rules for military exercises."""

    def __init__(self, model: Path | None = None, device: str = "auto") -> None:
        self._extractor = None
        if model is not None:
            from perturblab.events.models.extractor import Extractor  # loads torch, which the rules do without

            self._extractor = Extractor.load(model, device=device)

    @property
    def schema(self) -> Schema:
        return RULES_SCHEMA if self._extractor is None else self._extractor.schema

    def label(self, records: Iterable[Record]) -> list[Record]:
        """The records with machine labels in place of any that they had, the least certain first."""
        return sorted(self._labelled(records), key=certainty)

    def _labelled(self, records: Iterable[Record]) -> Iterator[Record]:
        if self._extractor is None:
            for record in progress(records, "articles"):
                yield replace(record, events=tuple(label_text(record.text)), label_source=RULES)
        else:
            for record in self._extractor.extract_records(records):
                yield replace(record, label_source=MODEL)


def about_exercises(records: Iterable[Record]) -> Iterator[Record]:
    return (record for record in records if mentions_exercise(record.text))


def certainty(record: Record) -> float:
    """The mean confidence of the record's events and arguments."""
    confidences = [event.confidence for event in record.events]
    confidences += [argument.confidence for event in record.events for argument in event.arguments]
    return fmean([confidence for confidence in confidences if confidence is not None] or [UNDECIDED])
