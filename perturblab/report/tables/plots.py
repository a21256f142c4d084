"""Draw a table of curves: a panel for each group of rows and a line for each series."""

import io
import math
from collections import defaultdict
from typing import Any

from matplotlib.figure import Figure

from perturblab.report.tables.catalogue import Curve
from perturblab.report.tables.table import Table

PANEL_INCHES = (4.0, 3.0)
PANELS_ACROSS = 3


def curve_points(table: Table, curve: Curve) -> list[dict[str, Any]]:
    """The rows that have both coordinates, with the panel and the line that each belongs to."""
    return [
        {
            "panel": " ".join(record[name] for name in curve.panel),
            "line": " ".join(record[name] for name in curve.line),
            curve.x: float(record[curve.x]),
            curve.y: record[curve.y],
        }
        for record in table.records()
        if curve.x in record and curve.y in record
    ]


def as_png(points: list[dict[str, Any]], curve: Curve) -> bytes:
    panels: dict[str, dict[str, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
    for point in points:
        panels[point["panel"]][point["line"]].append((point[curve.x], point[curve.y]))
    colours = {line: f"C{index}" for index, line in enumerate(dict.fromkeys(point["line"] for point in points))}
    across = min(len(panels), PANELS_ACROSS)
    down = math.ceil(len(panels) / across)
    figure = Figure((PANEL_INCHES[0] * across + 1.5, PANEL_INCHES[1] * down), layout="constrained")
    handles = {}
    for index, (title, lines) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(down, across, index, title=title, xlabel=curve.x, ylabel=curve.y)
        axes.grid(alpha=0.3)
        for line, path in lines.items():
            (handles[line],) = axes.plot(*zip(*sorted(path), strict=True), marker=".", color=colours[line])
    figure.legend(handles.values(), handles.keys(), loc="outside right upper", fontsize="small", frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=100)
    return image.getvalue()
