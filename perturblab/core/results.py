"""Result rows: what stages measure, and all that the tables and the report know about."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from perturblab.core.files import write_json


@dataclass(frozen=True)
class Basis:
    """What a figure stands on."""

    data: str
    labels: str
    weights: str
    samples: int


@dataclass(frozen=True)
class Row:
    """One row of one table.

    `key` names the row, outermost first, such as {"model": ..., "attack": ...}. Rates in `values` are fractions.
    A value that does not exist is left out, never NaN. Timings do not belong here: they would differ on every run.
    """

    table: str
    key: dict[str, str]
    values: dict[str, float]
    basis: Basis
    note: str = ""


def write_rows(path: Path, rows: Iterable[Row]) -> None:
    write_json(path, [asdict(row) for row in rows])


def read_rows(path: Path) -> list[Row]:
    return [Row(**row | {"basis": Basis(**row["basis"])}) for row in json.loads(path.read_bytes())]
