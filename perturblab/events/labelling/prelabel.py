"""Drafts for people to correct, by a model, the rules or keywords, in the order that teaches most."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from perturblab.core.console import progress
from perturblab.core.duplicates import earlier_duplicates
from perturblab.core.errors import InputError
from perturblab.events.data.corrections import find_labels
from perturblab.events.data.formats import Source, read_records
from perturblab.events.data.records import Event, Record, Schema
from perturblab.events.data.sources import KEYWORDS, RULES
from perturblab.events.labelling.keywords import Keywords
from perturblab.events.labelling.order import Marks, doubts, teaching_order
from perturblab.events.labelling.rules import label_text, mentions_exercise
from perturblab.events.labelling.rules.labeller import JOINT, NATIONAL, ROLES

RULES_SCHEMA: Schema = dict.fromkeys((JOINT, NATIONAL), (*(role.name for role in ROLES), "演习名称"))
_TOPIC_WORD = 0.25  # of a label, to be had where a word of the topic stands


class Prelabeller:
    """Drafts with a saved model. Without one, JsEE's schema has the rules, and any schema its trigger words."""

    def __init__(
        self,
        model: Path | str | None = None,
        device: str = "auto",
        *,
        schema: Schema | None = None,
        keywords: Keywords | None = None,
        plugins: Sequence[str | type] = (),
    ) -> None:
        self.keywords = keywords or Keywords()
        self._extractor = None
        if model is not None:
            from perturblab.events.models.extractor import Extractor  # loads torch, which the rules do without

            self._extractor = Extractor.load(model, device, plugins=plugins)
        own = self._extractor.schema if self._extractor else RULES_SCHEMA
        self.schema = schema or own
        self.is_about_exercises = not RULES_SCHEMA.keys().isdisjoint(self.schema)
        self._by_rules = model is None and self.is_about_exercises and not self.keywords.triggers
        strays = [name for name, roles in own.items() if not set(roles) <= set(self.schema.get(name, ()))]
        if strays and (model or self._by_rules):
            raise InputError(
                f"the schema lacks the event type {strays[0]!r} of {model or 'the rules'}, or a role of it"
            )

    def label(self, records: Source, labelled: Sequence[Record] = ()) -> list[Record]:
        """The records with drafts in place of any labels; first those that add most to what is `labelled`."""
        drafted = list(self._drafts(list(read_records(records))))
        order = teaching_order([record.text for record, _ in drafted], [marks for _, marks in drafted], labelled)
        return [drafted[index][0] for index in order]

    def draft(self, records: Source) -> list[Record]:
        """As `label`, in the records' own order."""
        return [record for record, _ in self._drafts(list(read_records(records)))]

    def _drafts(self, records: list[Record]) -> Iterator[tuple[Record, Marks]]:
        for record, candidates in progress(self._candidates(records), "articles", len(records)):
            found = {(event.type, event.trigger_start) for event in candidates}
            hints = [
                one for one in self.keywords.find_triggers(record.text) if (one.type, one.trigger_start) not in found
            ]
            marks = doubts([*candidates, *hints]) + [(at, _TOPIC_WORD) for at in self.keywords.find_topic(record.text)]
            if self._extractor:
                yield self._extractor.selected(record, candidates), marks
            elif self._by_rules:
                yield replace(record, events=candidates, label_source=RULES), marks
            else:
                yield replace(record, events=_first_mentions(hints), label_source=KEYWORDS), marks

    def _candidates(self, records: list[Record]) -> Iterator[tuple[Record, tuple[Event, ...]]]:
        if self._extractor:
            return self._extractor.candidates(records)
        return ((record, tuple(label_text(record.text)) if self._by_rules else ()) for record in records)


def about_exercises(records: Iterable[Record]) -> Iterator[Record]:
    return (record for record in records if mentions_exercise(record.text))


def still_open(records: Sequence[Record], labelled: Sequence[Record], held_out: Sequence[Record] = ()) -> list[Record]:
    """The records that nobody has labelled. A near-duplicate of a `held_out` text would leak it into training."""
    records = [one for one, found in zip(records, find_labels(records, labelled)[0], strict=True) if found is None]
    if not held_out:
        return records
    leaks = set(range(len(held_out)))
    for index, twins in enumerate(earlier_duplicates([record.text for record in (*held_out, *records)])):
        if not leaks.isdisjoint(twins):
            leaks.add(index)
    return [record for index, record in enumerate(records, len(held_out)) if index not in leaks]


def _first_mentions(events: Iterable[Event]) -> tuple[Event, ...]:
    """An article repeats its trigger word, and each repeat would be a span to delete."""
    first: dict[tuple[str, str], Event] = {}
    for event in events:
        first.setdefault((event.type, event.trigger.lower()), event)
    return tuple(first.values())
