"""Grids as Markdown. Names from users' data stay text."""

import re

from tabulate import tabulate

from perturblab.report.tables.grid import Cell, Grid

_SPECIAL = re.compile(r"[\\`*\[\]<>|&#~$!]|(?<![^\W_])_|_(?![^\W_])")


def as_markdown(grid: Grid, *, narrow: bool = False) -> str:
    """`narrow` is the table alone, without intervals and footnotes."""
    header = [escape(term.label) for term in grid.header]
    alignment = ["left"] * grid.keys + ["right"] * (len(header) - grid.keys)
    rows = [[_cell(cell, narrow) for cell in row] for row in grid.rows]
    body = tabulate(rows, header, "pipe", disable_numparse=True, colalign=alignment)
    notes = [escape(text) for text in (grid.caption, *grid.notes) if text]
    return body if narrow else "\n\n".join([f"### {escape(grid.title)}", body, *notes]) + "\n"


def escape(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", " ".join(text.split()))


def _cell(cell: Cell, narrow: bool) -> str:
    text = f"**{escape(cell.text)}**" if cell.best else escape(cell.text)
    return text if narrow else " ".join(filter(None, [text, escape(cell.spread), cell.marks and f"({cell.marks})"]))
