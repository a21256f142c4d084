"""Grids as LaTeX tables that fit a page and can be pasted into a paper. Names from users' data stay text."""

import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from unicodedata import east_asian_width

from perturblab.report.tables.grid import Cell, Grid

_LINE, _LETTER, _STOP, _GAP = 345, 4.7, 2.6, 7  # points: the article class's line, and \small text with its column gap
_HEADER_LETTERS = 8
_MOST_UPRIGHT_HEADERS = 8
_FLOAT_LINES = 36
_SIZES = r"\small\setlength{\tabcolsep}{3.5pt}"
_SYMBOLS = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "[": "{[}", "*": "{*}"}
    | {character: f"${character}$" for character in "<>|"}
    | {"∞": r"$\infty$", "σ": r"$\sigma$", "ε": r"$\varepsilon$", "±": r"$\pm$", "×": r"$\times$", "−": "$-$"}
    | {"≥": r"$\ge$", "≤": r"$\le$", "→": r"$\to$", "α": r"$\alpha$", "κ": r"$\kappa$"}
)


class _Tabular(NamedTuple):
    shape: str
    head: list[str]
    body: list[str]


def as_latex(grids: Sequence[Grid]) -> str:
    body = "\n\n".join(map(_table, grids))
    packages = ["booktabs", *["longtable"] * (r"\begin{longtable}" in body), *["graphicx"] * (r"\rotatebox" in body)]
    packages += ["xeCJK"] * any(east_asian_width(character) == "W" for character in body)
    return f"% Needs \\usepackage{{{', '.join(packages)}}}{' and XeLaTeX' * ('xeCJK' in packages)}.\n{body}\n"


def _table(grid: Grid) -> str:
    """Columns that do not fit go into a further block below, and rows that do not onto further pages."""
    columns = [_column(grid, index) for index in range(len(grid.header))]
    blocks = [_tabular([columns[index] for index in block], grid.keys) for block in _blocks(grid)]
    words = f"{grid.title}. {grid.caption}"
    if any(term.kind == "rate" for term in grid.header[grid.keys :]):
        words += " Rates are in percent."
    caption = rf"\caption{{{_escape(words)}}}\label{{tab:{grid.name}}}"
    notes = rf"\par\smallskip{{\footnotesize\raggedright {_escape(' '.join(grid.notes))}\par}}"
    height = len(blocks) * (len(grid.rows) + 3) + _width("".join(grid.notes)) / _LINE
    return "\n".join((_float if height <= _FLOAT_LINES else _long_table)(blocks, caption, notes))


def _tabular(columns: Sequence[Sequence[str]], keys: int) -> _Tabular:
    head, *rows = (" & ".join(cells) + r" \\" for cells in zip(*columns, strict=True))
    shape = "{@{}" + "l" * keys + "r" * (len(columns) - keys) + "@{}}"
    return _Tabular(shape, [r"\toprule", head, r"\midrule"], [*rows, r"\bottomrule"])


def _float(blocks: Sequence[_Tabular], caption: str, notes: str) -> Iterator[str]:
    yield from (r"\begin{table}[htbp]", r"\centering" + _SIZES, caption)
    for block in blocks:
        yield from (r"\par\medskip", r"\begin{tabular}" + block.shape, *block.head, *block.body, r"\end{tabular}")
    yield from (notes, r"\end{table}")


def _long_table(blocks: Sequence[_Tabular], caption: str, notes: str) -> Iterator[str]:
    yield r"\begingroup" + _SIZES
    for block in blocks:
        if block is blocks[0]:
            yield from (r"\begin{longtable}" + block.shape, caption + r" \\", *block.head, r"\endfirsthead")
        else:
            yield from (r"\addtocounter{table}{-1}", r"\begin{longtable}" + block.shape)  # the same table goes on
        yield from (*block.head, r"\endhead", *block.body, r"\end{longtable}")
    yield from (notes, r"\endgroup")


def _blocks(grid: Grid) -> list[list[int]]:
    """The columns of each block; all start with those that name the row."""
    widths = []
    for index in range(len(grid.header)):
        cells = (
            _width(cell.text.removesuffix("%")) + 0.85 * _width(cell.spread + cell.marks)
            for cell in _cells(grid, index)
        )
        head = 0 if _is_turned(grid, index) else 1.05 * max(map(_width, _header_lines(grid.header[index].label)))
        widths.append(_GAP + max(head, *cells))
    keys, values = list(range(grid.keys)), list(range(grid.keys, len(widths)))
    for size in (math.ceil(len(values) / count) for count in range(1, len(values) + 1)):
        blocks = [keys + values[start : start + size] for start in range(0, len(values), size)]
        if size == 1 or all(sum(widths[index] for index in block) <= _LINE + _GAP for block in blocks):
            return blocks
    return [keys]


def _cells(grid: Grid, index: int) -> list[Cell]:
    return [row[index] for row in grid.rows]


def _is_turned(grid: Grid, index: int) -> bool:
    """Many methods side by side fit only with their names on end."""
    return grid.is_pivot and index >= grid.keys and len(grid.header) - grid.keys > _MOST_UPRIGHT_HEADERS


def _header(grid: Grid, index: int) -> str:
    label = grid.header[index].label
    if _is_turned(grid, index):
        return rf"\rotatebox{{90}}{{{_escape(label)}}}"
    lines, side = list(map(_escape, _header_lines(label))), "l" if index < grid.keys else "r"
    stacked = rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}" + r"\\".join(lines) + r"\end{tabular}"
    return stacked if len(lines) > 1 else lines[0]


def _column(grid: Grid, index: int) -> list[str]:
    """The header and the cells. Invisible digits line up the decimal points."""
    head, cells = _header(grid, index), _cells(grid, index)
    if index < grid.keys:
        return [
            head,
            *(_escape(cell.text) + (rf"\textsuperscript{{{cell.marks}}}" * bool(cell.marks)) for cell in cells),
        ]
    decimals = max((_decimals(cell.text) for cell in cells), key=len)
    widest = max((cell.spread for cell in cells), key=len)
    return [head, *(_number(cell, decimals, widest) for cell in cells)]


def _number(cell: Cell, decimals: str, widest_spread: str) -> str:
    text = _escape(cell.text.removesuffix("%").replace("-", "−")) or "--"
    if cell.best:
        text = rf"{{\fontseries{{b}}\selectfont {text}}}"  # \textbf is wider, and would shift the digits
    if padding := decimals[len(_decimals(cell.text)) :]:
        text += rf"\phantom{{{padding}}}"
    if widest_spread:
        spread = _escape(cell.spread.replace("-", "−"))
        if len(cell.spread) < len(widest_spread):
            spread = rf"\rlap{{{spread}}}\phantom{{{_escape(widest_spread)}}}"
        text += rf"\,{{\scriptsize {spread}}}"
    return text


def _decimals(number: str) -> str:
    return found[0] if (found := re.search(r"\.\d+", number)) else ""


def _header_lines(label: str) -> list[str]:
    """Names such as score_cam_wn break after an underscore."""
    lines = textwrap.wrap(re.sub("_", "_ ", label), _HEADER_LETTERS + 1, break_long_words=False)
    return [line.replace("_ ", "_") for line in lines] or [""]


def _width(text: str) -> float:
    return sum(_STOP if one in "., []" else _LETTER * (1 + (east_asian_width(one) == "W")) for one in text)


def _escape(text: str) -> str:
    return " ".join(text.split()).translate(_SYMBOLS)
