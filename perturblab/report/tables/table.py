"""A table: the result rows that share a name, and how they read."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields
from typing import Any

from perturblab.core.results import Basis, Row
from perturblab.report.tables.catalogue import CATALOGUE, Entry
from perturblab.report.tables.published import published_values

DECIMALS = 4


@dataclass(frozen=True)
class Table:
    name: str
    rows: list[Row]

    @property
    def entry(self) -> Entry:
        return CATALOGUE.get(self.name, Entry(self.name.replace("_", " ").capitalize()))

    def records(self) -> list[dict[str, Any]]:
        """Each row in full: its key, its values, the paper's, and what it stands on."""
        return [self._figures(row) | asdict(row.basis) | {"note": row.note} for row in self.rows]

    def columns(self) -> list[str]:
        return [*self._figure_columns(), *(field.name for field in fields(Basis)), "note"]

    def metrics(self) -> dict[str, Any]:
        """The values nested by key, which DVC flattens to `table.key.value`."""
        tree: dict[str, Any] = {}
        for row in self.rows:
            branch = tree
            for name in row.key.values():
                branch = branch.setdefault(name, {})
            branch.update(_rounded(row.values))
        return tree

    def for_reading(self) -> tuple[list[dict[str, str]], list[str]]:
        """The rows as text, each pointing to the numbered footnotes that say what it stands on."""
        shown = [column for column in self._figure_columns() if not column.endswith(("_low", "_high"))]
        footnotes: dict[str, int] = {}
        cells = []
        for row in self.rows:
            basis = f"Data: {row.basis.data}. Labels: {row.basis.labels}. Weights: {row.basis.weights}."
            numbers = [footnotes.setdefault(note, len(footnotes) + 1) for note in (basis, row.note) if note]
            figures = self._figures(row)
            texts = {column: _with_interval(figures, column) for column in shown}
            cells.append(texts | {"samples": str(row.basis.samples), "notes": " ".join(f"({n})" for n in numbers)})
        return cells, [f"({number}) {note}" for note, number in footnotes.items()]

    def _figure_columns(self) -> list[str]:
        parts: list[dict[str, Any]] = [*(row.key for row in self.rows), *(row.values for row in self.rows)]
        parts += map(self._figures, self.rows)
        return list(dict.fromkeys(column for part in parts for column in part))

    def _figures(self, row: Row) -> dict[str, Any]:
        paper = {f"paper_{name}": value for name, value in published_values(row).items()}
        return {**row.key, **_rounded(row.values | paper)}


def group_rows(rows: Iterable[Row]) -> list[Table]:
    """Tables in the catalogue's order, then any that it does not know."""
    groups: dict[str, list[Row]] = {name: [] for name in CATALOGUE}
    for row in rows:
        groups.setdefault(row.table, []).append(row)
    return [Table(name, members) for name, members in groups.items() if members]


def _rounded(values: dict[str, float]) -> dict[str, float]:
    """Four decimals, or four significant digits of a value too small for them, such as a step of 0.1/255."""
    return {name: float(f"{v:.{DECIMALS}g}") if 0 < abs(v) < 0.01 else round(v, DECIMALS) for name, v in values.items()}


def _with_interval(figures: dict[str, Any], column: str) -> str:
    text = _text(figures.get(column, ""))
    if f"{column}_low" in figures:
        return f"{text} [{figures[f'{column}_low']:.3f}, {figures[f'{column}_high']:.3f}]"
    return text


def _text(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    decimals = 1 if abs(value) >= 10 else 3
    return f"{value:.3g}" if 0 < abs(value) < 0.01 else f"{value:.{decimals}f}"
