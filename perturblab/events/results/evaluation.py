"""Test a trained model, and state the scores as result rows."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from perturblab.core.errors import InputError
from perturblab.core.results import Basis, Row
from perturblab.events.data.records import Record
from perturblab.events.models.extractor import Extractor
from perturblab.events.scoring import score
from perturblab.events.scoring.errors import KINDS, find_errors
from perturblab.events.training.seen import Seen

logger = logging.getLogger(__name__)

_NEED_TRIGGERS = ("trigger", "cmnee_trigger", "cmnee_argument")


@dataclass(frozen=True)
class Evaluation:
    predicted: list[Record]
    errors: list[dict[str, Any]]
    rows: list[Row]


def evaluate(
    extractor: Extractor, seen: Seen, test: Sequence[Record], key: dict[str, str], card: dict[str, str], resamples: int
) -> Evaluation:
    """Texts that the model met in the data set of a model it started from are left out."""
    unseen = [record for record in test if not seen.inherits(record.text)]
    left_out = ""
    if len(unseen) < len(test):
        left_out = f"{len(test) - len(unseen)} of {len(test)} test texts left out: the starting model had seen them."
        if not unseen:
            raise InputError(left_out)
        logger.warning(left_out)
    predicted = list(extractor.extract_records(unseen))
    scores = score(unseen, predicted, resamples=resamples)
    if not extractor.model.head.finds_triggers:
        scores = {name: value for name, value in scores.items() if name not in _NEED_TRIGGERS}
    if not any("coref_arguments" in record.extra for record in unseen):
        scores = {name: value for name, value in scores.items() if not name.startswith("cmnee")}
    errors = find_errors(unseen, predicted)
    basis = Basis(card["data"], card["labels"], extractor.model.config.weights, len(unseen))
    note = f"{scores['note']} {left_out}".strip()
    rows = [Row(table, key | more, values, basis, note) for table, more, values in _figures(scores, errors)]
    return Evaluation(predicted, errors, rows)


def _figures(scores: dict[str, Any], errors: list[dict[str, Any]]) -> Iterator[tuple[str, dict[str, str], Any]]:
    """Each row's table, what its key adds, and its values."""
    others = {f"{measure}_f1": scores[measure]["f1"] for measure in ("exact", "trigger", "event") if measure in scores}
    yield "events", {}, scores["char"] | others
    for column in ("role", "type", "length"):
        for name, group in scores[f"{column}s"].items():
            sizes = {size: group[size] for size in ("gold", "documents") if size in group}
            yield f"event_{column}s", {column: name}, group["char"] | {"exact_f1": group["exact"]["f1"]} | sizes
    for measure in scores:
        if measure.startswith(("duee", "cmnee")):
            yield "event_leaderboards", {"measure": measure}, scores[measure]
    kinds = Counter(error["kind"] for error in errors)
    yield "event_errors", {}, {kind: kinds[kind] for kind in KINDS}
