"""The papers' own figures, from papers/TABLE.csv, and the rule for which measured rows they may stand beside."""

import csv
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from perturblab.core.results import Row

PAPERS = Path(__file__).parent / "papers"

_FEWEST_SAMPLES = 30
_PAPER_SUCCESS, _SUCCESS_MARGIN = 0.9, 0.08
_EVENT_TABLES = ("events", "event_ranking")
_ARCHITECTURES = {"xception": "(legacy_)?xception", "mobilenet": "mobilenetv1_100"}
_ALTERED_ENCODER = re.compile(r"first \d+|derived|adapted|random|distil")


@cache
def published_table(name: str) -> list[dict[str, str]]:
    path = PAPERS / f"{name}.csv"
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines())) if path.exists() else []


class Papers:
    """The published figures for the rows of one track."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._attacks = {(row.key["model"], row.key["attack"]): row for row in rows if row.table == "attacks"}

    def values(self, row: Row) -> dict[str, float]:
        """Nothing, unless the row is comparable work."""
        line = _line(row)
        if line is None or self.difference(row):
            return {}
        return {name: float(line[name]) for name in row.values if line.get(name)}

    def difference(self, row: Row) -> str:
        """What sets a row apart from the paper's work; empty if nothing does."""
        if reason := _event_difference(row) if row.table in _EVENT_TABLES else self._vision_difference(row):
            return reason
        return f"it stands on under {_FEWEST_SAMPLES} samples" if row.basis.samples < _FEWEST_SAMPLES else ""

    def _vision_difference(self, row: Row) -> str:
        if _line(row) is None:
            return "the papers have no figure for this model and attack"
        if "(demo)" in row.basis.data or "predict" in row.basis.labels:
            return "the images are not a labelled sample of ImageNet's classes"
        attack = self._attacks.get((row.key["model"], row.key["attack"]))
        if attack and abs(attack.values["success_rate"] - _PAPER_SUCCESS) > _SUCCESS_MARGIN:
            return "the attack is not tuned to fool about 90% of the images"
        return ""


def _event_difference(row: Row) -> str:
    if _line(row) is None:
        return "the paper has no figure for this system and data set"
    if not row.basis.data.lower().startswith(row.key["dataset"]) or "training documents" in row.basis.data:
        return "the data is not the paper's, or only a part of it"
    encoder = {"bert": "bert-base-chinese"}.get(family := row.key["system"].partition("_")[0], family)
    if _ALTERED_ENCODER.search(row.basis.weights) or encoder not in row.basis.weights.lower():
        return "the encoder is not the whole published one"
    return ""


def _line(row: Row) -> dict[str, str] | None:
    """A model is known by its weights, not by the name that params.yaml gives it."""

    def matches(line: dict[str, str]) -> bool:
        if "model" in line:
            architecture = _ARCHITECTURES.get(line["model"], line["model"])
            if not re.fullmatch(rf"(timm|torchvision) {architecture}(\.\w+)?", row.basis.weights):
                return False
        return all(line.get(name, value) == value for name, value in row.key.items() if name != "model")

    return next(filter(matches, published_table("events" if row.table in _EVENT_TABLES else row.table)), None)
