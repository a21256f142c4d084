"""The papers' own figures, from papers/TABLE.csv, matched to measured rows by key."""

import csv
from functools import cache
from pathlib import Path
from statistics import fmean

from perturblab.core.results import Row

PAPERS = Path(__file__).parent / "papers"


@cache
def published_table(name: str) -> list[dict[str, str]]:
    path = PAPERS / f"{name}.csv"
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines())) if path.exists() else []


def published_values(row: Row) -> dict[str, float]:
    """The paper's figures for a row. For a model that the paper lacks, the mean over the models that it has."""
    lines = [
        line
        for line in published_table(row.table)
        if all(line.get(name, value) == value for name, value in row.key.items() if name != "model")
    ]
    lines = [line for line in lines if line.get("model") == row.key.get("model")] or lines
    shared = [name for name in row.values if lines and lines[0].get(name)]
    return {name: fmean(float(line[name]) for line in lines) for name in shared}
