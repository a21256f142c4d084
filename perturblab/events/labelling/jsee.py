"""Assemble JsEE: corrections win over given labels, which win over machine labels."""

import logging
from collections.abc import Iterable, Sequence

from perturblab.core.errors import InputError
from perturblab.events.data.corrections import find_labels, relabelled, with_distinct_ids
from perturblab.events.data.records import Record
from perturblab.events.data.sources import KEYWORDS
from perturblab.events.data.splitting import balanced_by
from perturblab.events.labelling.rules import label_text

logger = logging.getLogger(__name__)


def assemble(
    corpus: Iterable[Record], machine: Sequence[Record], given: Sequence[Record], corrections: Sequence[Record]
) -> list[Record]:
    """The labelled articles in the corpus's order, then the corrections that belong to none of them.

    An article is balanced by its given labels, or else by the rules', so that neither a correction nor a new
    prelabelling model moves any article to another split. Drafts from keywords lack all arguments, so are no labels.
    """
    articles = list(corpus)
    by_machine, _ = find_labels(articles, [record for record in machine if record.label_source != KEYWORDS])
    by_source, unused = find_labels(articles, given)
    by_people, added = find_labels(articles, corrections)
    if unused:
        problem = f"{len(unused)} of {len(given)} given records match no article, such as {unused[0].id!r}"
        if not any(by_source):
            raise InputError(f"{problem}; set labels.given to data/none, or name that file in labels.datasets")
        logger.warning(problem)

    records = []
    for article, draft, source, correction in zip(articles, by_machine, by_source, by_people, strict=True):
        if first := source or draft:
            record = balanced_by(relabelled(article, first), source.events if source else label_text(article.text))
            records.append(relabelled(record, correction) if correction else record)
        elif correction:
            records.append(relabelled(article, correction))
    return list(with_distinct_ids(records + added))
