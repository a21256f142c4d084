"""Test a trained model, and state the scores as result rows."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from perturblab.core.errors import InputError
from perturblab.core.results import Basis, Row
from perturblab.events.data.records import Record
from perturblab.events.models.extractor import Extractor
from perturblab.events.scoring import score
from perturblab.events.training.seen import Seen

logger = logging.getLogger(__name__)


def evaluate(
    folder: Path, test: Sequence[Record], key: dict[str, str], card: dict[str, str], resamples: int, device: str
) -> tuple[list[Record], list[Row]]:
    """Predictions and rows. Texts that the model met in the data set of a model it started from are left out."""
    extractor, seen = Extractor.load(folder, device), Seen.read(folder)
    unseen = [record for record in test if not seen.inherits(record.text)]
    left_out = ""
    if len(unseen) < len(test):
        left_out = f"{len(test) - len(unseen)} of {len(test)} test texts left out: the starting model had seen them."
        if not unseen:
            raise InputError(left_out, folder)
        logger.warning(left_out)
    predicted = list(extractor.extract_records(unseen))
    scores = score(unseen, predicted, resamples=resamples)
    if extractor.model.config.head == "crf":
        del scores["trigger"]  # it looks for none
    basis = Basis(card["data"], card["labels"], extractor.model.config.weights, len(unseen))
    return predicted, list(_rows(scores, key, basis, f"{scores['note']} {left_out}".strip()))


def _rows(scores: dict[str, Any], key: dict[str, str], basis: Basis, note: str) -> Iterator[Row]:
    others = {f"{measure}_f1": scores[measure]["f1"] for measure in ("exact", "trigger", "event") if measure in scores}
    yield Row("events", key, scores["char"] | others, basis, note)
    for role, of_role in scores["roles"].items():
        values = of_role["char"] | {"exact_f1": of_role["exact"]["f1"], "gold": of_role["gold"]}
        yield Row("event_roles", key | {"role": role}, values, basis, note)
