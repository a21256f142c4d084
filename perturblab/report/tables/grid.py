"""Tables as readers see them: few columns, in words, with the best marked. Every format prints these grids."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from perturblab.core.results import Row
from perturblab.report.tables.table import Table, grouped
from perturblab.report.tables.terms import Term, term

_GROUP_KEYS = ("model", "dataset")
_SPREADS = ("_low", "_high", "_sd")


@dataclass(frozen=True)
class Cell:
    text: str = ""
    spread: str = ""
    """± 0.4, or [58.1, 63.0]."""
    best: bool = False
    marks: str = ""
    """The letters of the row's footnotes."""


@dataclass(frozen=True)
class Grid:
    name: str
    title: str
    caption: str
    header: list[Term]
    keys: int
    """How many of the first columns name the row; the others hold numbers."""
    rows: list[list[Cell]]
    notes: list[str]
    """What all rows stand on, and then the footnotes."""
    is_pivot: bool = False


def grids(table: Table, columns: Sequence[str] = ()) -> list[Grid]:
    """One for each model or data set. `columns` overrides the catalogue's."""
    return [_grid(part, group, name, columns or table.entry.columns) for group, name, part in _parts(table)]


def pivots(table: Table) -> list[Grid]:
    pivot = table.entry.pivot
    if pivot is None:
        return []
    is_split = next(iter(table.rows[0].key)) not in (pivot.down, pivot.across)
    return [_pivot(part, name) for _, name, part in (_parts(table) if is_split else [("", "", table)])]


def figure(values: dict[str, float], column: str, best: bool = False) -> Cell:
    """A value with its deviation over seeds, or else its interval."""
    if column not in values:
        return Cell()
    write, spread = term(column).write, ""
    if f"{column}_sd" in values:
        spread = f"± {write(values[f'{column}_sd'])}"
    elif f"{column}_low" in values:
        spread = f"[{write(values[f'{column}_low'])}, {write(values[f'{column}_high'])}]"
    return Cell(write(values[column]), spread.replace("%", ""), best)


def _parts(table: Table) -> list[tuple[str, str, Table]]:
    first, *others = table.rows[0].key or [""]
    if first in _GROUP_KEYS and others:
        return [(first, name, part) for name, part in table.split(first).items()]
    return [("", "", table)]


def _grid(table: Table, group: str, name: str, wanted: Sequence[str]) -> Grid:
    entry, rows, rate = table.entry, table.rows, table.rate
    keys = [key for key in dict.fromkeys(key for row in rows for key in row.key) if key != group]
    figures = [table.figures(row) for row in rows]
    present = dict.fromkeys(column for values in figures for column in values)
    chosen = [one.replace("_N", f"_{rate}") for one in wanted]
    chosen = chosen or [one for one in present if not (one.endswith(_SPREADS) or one.startswith("paper_"))]
    columns = [column for one in chosen for column in (one, f"paper_{one}") if column in present]
    counted = len({row.basis.samples for row in rows}) > 1
    winners = _winners(rows, [one.replace("_N", f"_{rate}") for one in entry.best], keys[:-1])
    notes, marks = _notes(rows, with_samples=not counted)
    cells = []
    for row, values, mark in zip(rows, figures, marks, strict=True):
        line = [Cell(row.key.get(key, ""), marks=mark if key == keys[-1] else "") for key in keys]
        line += [figure(values, column, (id(row), column) in winners) for column in columns]
        cells.append(line + [Cell(f"{row.basis.samples:,}")] * counted)
    header = [term(column) for column in (*keys, *columns, *["samples"] * counted)]
    return Grid(
        _joined("-", table.name, name), _joined(": ", entry.title, name), entry.caption, header, len(keys), cells, notes
    )


def _pivot(table: Table, name: str) -> Grid:
    pivot = table.entry.pivot
    assert pivot
    choices = (one.replace("_N", f"_{table.rate}") for one in pivot.values)
    column = next(one for one in choices if all(one in row.values for row in table.rows))
    of_methods = pivot.across == "detector"  # then the rivals stand side by side, and else one above another
    winners = _winners(table.rows, [column], [pivot.down if of_methods else pivot.across])
    across = {title: rows for (title,), rows in grouped(table.rows, pivot.across).items()}
    means = {title: fmean(row.values[column] for row in rows) for title, rows in across.items()}
    titles = sorted(across, key=lambda title: -means[title]) if of_methods else list(across)
    lines = []
    for (label,), rows in grouped(table.rows, pivot.down).items():
        found = {row.key[pivot.across]: _plain(row, column, (id(row), column) in winners) for row in rows}
        lines.append([Cell(label), *(found.get(title, Cell()) for title in titles)])
    if of_methods and len(lines) > 1:
        top = max(means.values())
        lines.append([Cell("Mean"), *(figure({column: means[one]}, column, means[one] == top) for one in titles)])
    shown = term(column)
    has_seeds = any(f"{column}_sd" in row.values for row in table.rows)
    caption = f"{shown.label}{', mean ± sd over seeds' * has_seeds}. {shown.meaning} The best is bold."
    header = [term(pivot.down), *(replace(shown, label=title, meaning="") for title in titles)]
    title = _joined(": ", pivot.title, name)
    return Grid(_joined("-", pivot.name, name), title, caption, header, 1, lines, _pivot_notes(table), is_pivot=True)


def _plain(row: Row, column: str, best: bool) -> Cell:
    return figure({name: row.values[name] for name in (column, f"{column}_sd") if name in row.values}, column, best)


def _winners(rows: Sequence[Row], columns: Sequence[str], within: Sequence[str]) -> set[tuple[int, str]]:
    """(id of the row, column) of each highest value that has a lower rival."""
    winners = set()
    for rivals in grouped(rows, *within).values():
        for column in columns:
            values = {id(row): round(row.values[column], 6) for row in rivals if column in row.values}
            if len(set(values.values())) > 1:
                winners |= {(row, column) for row, value in values.items() if value == max(values.values())}
    return winners


def _statements(row: Row) -> list[str]:
    basis = {"Data": row.basis.data, "Labels": row.basis.labels, "Weights": row.basis.weights}
    notes = [f"{part[0].upper()}{part[1:].rstrip('.')}." for part in row.note.split("; ") if part]
    return [f"{name}: {text}." for name, text in basis.items() if text != "none"] + notes


def _notes(rows: Sequence[Row], with_samples: bool) -> tuple[list[str], list[str]]:
    """What is said of all rows, then footnotes; and each row's footnote marks."""
    statements = [_statements(row) for row in rows]
    shared = [text for text in statements[0] if all(text in own for own in statements)]
    numbers: dict[str, str] = {}
    marks = [
        ",".join(numbers.setdefault(text, _letter(len(numbers))) for text in own if text not in shared)
        for own in statements
    ]
    shared += [f"n = {rows[0].basis.samples:,}."] * with_samples
    return [*filter(None, [" ".join(shared)]), *(f"({mark}) {text}" for text, mark in numbers.items())], marks


def _pivot_notes(table: Table) -> list[str]:
    """A statement that holds for only some cells names their rows or columns."""
    pivot, said = table.entry.pivot, defaultdict(list)
    assert pivot
    for row in table.rows:
        for text in (*_statements(row), f"n = {row.basis.samples:,}."):
            said[text].append(row)
    notes = [" ".join(text for text, rows in said.items() if len(rows) == len(table.rows))]
    for text, rows in said.items():
        if len(rows) < len(table.rows):
            sides = ((_names(rows, key), _names(table.rows, key)) for key in (pivot.down, pivot.across))
            notes.append(f"{' on '.join(', '.join(own) for own, every in sides if own != every) or 'Some'}: {text}")
    return list(filter(None, notes))


def _names(rows: Iterable[Row], key: str) -> list[str]:
    return sorted({row.key[key] for row in rows})


def _letter(index: int) -> str:
    return chr(ord("a") + index % 26) * (index // 26 + 1)


def _joined(separator: str, *parts: str) -> str:
    return separator.join(filter(None, parts))
