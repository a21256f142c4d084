"""Draw a table of curves: a figure for each group of rows, with a line for each series."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import cycle, product
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from perturblab.report.tables.catalogue import Curve
from perturblab.report.tables.table import Table
from perturblab.report.tables.terms import term

_WIDTH, _HEIGHT, _LEGEND_LINE = 3.4, 2.5, 0.15  # inches: one column of a paper
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")  # Okabe and Ito's
_STYLE: Any = {
    "font.size": 8,
    "legend.fontsize": 7,
    "text.parse_math": False,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "perturblab",
}


def curve_points(table: Table, curve: Curve) -> list[dict[str, Any]]:
    """The rows that have both coordinates, with the panel and the line that each belongs to."""
    return [
        {
            "panel": " ".join(record[name] for name in curve.panel),
            "line": " ".join(record[name] for name in curve.line),
            curve.x: _number(record[curve.x]),
            curve.y: record[curve.y],
        }
        for record in table.records()
        if curve.x in record and curve.y in record
    ]


def write_plots(folder: Path, name: str, tables: Mapping[str, Table], curve: Curve) -> None:
    """Write NAME-PANEL.pdf for papers, and the same as .svg for the report."""
    points = curve_points(tables[name], curve)
    panels: defaultdict[str, defaultdict[str, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
    for point in points:
        panels[point["panel"]][point["line"]].append((point[curve.x], point[curve.y]))
    looks = dict(zip(dict.fromkeys(one["line"] for one in points), cycle(product(("-", "--", ":"), _COLOURS))))
    scored = tables["detectors"].rows if name == "roc" and "detectors" in tables else []
    areas = {(f"{row.key['model']} {row.key['attack']}", row.key["detector"]): row.values["auroc"] for row in scored}
    with rc_context(_STYLE):
        for title, lines in panels.items():
            figure = Figure((_WIDTH, _HEIGHT + _LEGEND_LINE * len(lines) / 2), layout="constrained")
            axes = figure.add_subplot(title=title.replace(" ", ", "))
            for line in sorted(lines, key=lambda line: -areas.get((title, line), 0)):
                label = f"{line} ({areas[title, line]:.3f})" if (title, line) in areas else line
                style: dict[str, Any] = {"drawstyle": "steps-post"} if name == "roc" else {"marker": "."}
                dashes, colour = looks[line]
                axes.plot(
                    *zip(*sorted(lines[line]), strict=True), label=label, color=colour, ls=dashes, lw=1.2, **style
                )
            _label_axes(axes, curve)
            if name == "roc":
                _as_roc(axes, min((x for path in lines.values() for x, _ in path if x > 0), default=1))
            legend = "AUROC in brackets" if areas else None
            figure.legend(loc="outside lower center", ncols=2, frameon=False, title=legend, columnspacing=1)
            stem = f"{name}-{title.replace(' ', '-')}"
            figure.savefig(folder / f"{stem}.pdf", metadata={"CreationDate": None})
            figure.set_layout_engine("none")  # it is laid out already, which is half of the time
            figure.savefig(folder / f"{stem}.svg", metadata={"Date": None})


def _label_axes(axes: Axes, curve: Curve) -> None:
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    for axis, column in ((axes.xaxis, curve.x), (axes.yaxis, curve.y)):
        shown = term(column)
        axis.set_label_text(shown.label + " (%)" * (shown.kind == "rate"))
        if shown.kind in ("rate", "score"):
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:g}"))


def _as_roc(axes: Axes, lowest_rate: float) -> None:
    """A log axis shows the low false-alarm rates at which a detector is used."""
    percent, left = axes.xaxis.get_major_formatter(), min(lowest_rate / 2, 0.01)
    axes.set(xscale="log", xlim=(left, 1), ylim=(-0.02, 1.02))
    axes.xaxis.set(major_formatter=percent, minor_formatter=NullFormatter())
    chance = [left ** (step / 40) for step in range(41)]
    axes.plot(chance, chance, color="0.6", lw=0.6, zorder=1)


def _number(name: str | float) -> float:
    """A key may be a fraction, such as a budget of 8/255."""
    top, _, bottom = str(name).partition("/")
    return float(top) / float(bottom or 1)
