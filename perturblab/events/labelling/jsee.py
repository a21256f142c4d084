"""Assemble JsEE: corrections win over given labels, which win over machine labels."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from perturblab.core.errors import InputError
from perturblab.events.data.formats import text_id
from perturblab.events.data.records import Event, Record
from perturblab.events.data.splitting import STRATA_FIELD
from perturblab.events.labelling.lookup import Labels
from perturblab.events.labelling.rules import label_text

logger = logging.getLogger(__name__)


def assemble(
    corpus: Iterable[Record], machine: Sequence[Record], given: Sequence[Record], corrections: Sequence[Record]
) -> list[Record]:
    """The labelled articles in the corpus's order, then the corrections that replace none of them.

    A record keeps the text that it was labelled on, so its offsets hold. Its strata are those of its first labels,
    so that neither a correction nor a new prelabelling model moves any article to another split.
    """
    by_machine, by_source, by_people = Labels(machine), Labels(given), Labels(corrections)
    records = []
    for article in corpus:
        first = by_source.find(article)
        if labelled := first or by_machine.find(article):
            labelled = by_people.find(article) or labelled
            labelled = replace(labelled, id=article.id, extra=labelled.extra | article.extra)
            records.append(_with_strata(labelled, first.events if first else label_text(article.text)))
    records += by_people.never_found()

    if unused := by_source.never_found():
        problem = (
            f"{len(unused)} of {len(given)} given records match no article of the corpus, such as {unused[0].id!r}"
        )
        if len(unused) == len(given):
            raise InputError(f"{problem}; set labels.given to data/none, or name that file in labels.datasets")
        logger.warning(problem)
    return list(_distinct_ids(records))


def _with_strata(record: Record, events: Iterable[Event]) -> Record:
    return replace(record, extra=record.extra | {STRATA_FIELD: sorted({event.type for event in events})})


def _distinct_ids(records: Iterable[Record]) -> Iterator[Record]:
    """A correction from an earlier corpus may bear an id that another article has now."""
    seen = set()
    for record in records:
        if record.id in seen:
            record = replace(record, id=f"{record.id}-{text_id(record.text)[:8]}")
        seen.add(record.id)
        yield record
