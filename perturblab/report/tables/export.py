"""Write one track's tables: small files for git and DVC, and forms for reading."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import product
from pathlib import Path
from typing import Any

from perturblab.core.files import atomic_path, write_csv, write_json, write_text
from perturblab.core.results import Row, write_rows
from perturblab.report.tables.answers import answers
from perturblab.report.tables.catalogue import ABOUT, CATALOGUE, PLOTS, ROWS, notice_for
from perturblab.report.tables.grid import grids, pivots
from perturblab.report.tables.latex import as_latex
from perturblab.report.tables.markdown import as_markdown, escape
from perturblab.report.tables.plots import curve_points, write_plots
from perturblab.report.tables.table import Table, make_tables


def write_tables(rows: Sequence[Row], track: str, settings: dict[str, Any], metrics: Path, readable: Path) -> None:
    """Write METRICS.json, CSV files in the folder METRICS, and Markdown, LaTeX and plots in `readable`."""
    tables, notice = make_tables(rows), notice_for(settings["profile"])
    with atomic_path(metrics) as csv_folder, atomic_path(readable) as folder:
        write_rows(folder / ROWS, rows)
        write_json(folder / ABOUT, {"made": datetime.now(UTC).isoformat(timespec="seconds"), "settings": settings})
        write_text(folder / "summary.md", _summary(tables, notice))
        for name, table in tables.items():
            if table.entry.listed:
                records = [record | {"note": f"{record['note']} {notice}".strip()} for record in table.records()]
                write_csv(csv_folder / f"{name}.csv", table.columns(), records)
                _write_readable(folder, table, notice)
        _write_curves(tables, track, csv_folder / PLOTS, folder / PLOTS)
    write_json(metrics.with_suffix(".json"), {name: one.metrics() for name, one in tables.items() if one.entry.tracked})


def write_for_papers(rows: Sequence[Row], folder: Path, optional: Sequence[str]) -> None:
    """Write Markdown and LaTeX. Of the folder's other files, only an earlier run's `optional` tables go."""
    for name, suffix in product(optional, (".md", ".tex")):
        (folder / f"{name}{suffix}").unlink(missing_ok=True)
    for table in make_tables(rows).values():
        if table.entry.listed:
            _write_readable(folder, table, "")


def _write_readable(folder: Path, table: Table, notice: str) -> None:
    forms = {table.name: grids(table)}
    if pivot := table.entry.pivot:
        forms[pivot.name] = pivots(table)
    for name, found in forms.items():
        noticed = [replace(grid, notes=[*grid.notes, *filter(None, [notice])]) for grid in found]
        write_text(folder / f"{name}.md", "\n".join(map(as_markdown, noticed)))
        write_text(folder / f"{name}.tex", as_latex(noticed))


def _write_curves(tables: Mapping[str, Table], track: str, data_folder: Path, plot_folder: Path) -> None:
    plot_folder.mkdir()
    for name, entry in CATALOGUE.items():
        if (curve := entry.curve) and curve.track == track:
            # dvc.yaml names these files, so one without points is written too.
            points = curve_points(tables[name], curve) if name in tables else []
            write_csv(data_folder / f"{name}.csv", ["panel", "line", curve.x, curve.y], points)
            if points:
                write_plots(plot_folder, name, tables, curve)


def _summary(tables: Mapping[str, Table], notice: str) -> str:
    """The answers and their rankings, narrow enough for a side panel."""
    parts = [escape(notice)] if notice else []
    for answer in answers(tables):
        parts.append(f"### {answer.question} on {escape(answer.subject)}")
        parts += [
            f"**{escape(answer.winner)}** {escape(answer.result)}.",
            as_markdown(answer.narrow_ranking, narrow=True),
        ]
        parts.append("\n".join(f"- **{heading}.** {escape(text)}" for heading, text in answer.details.items()))
    return "\n\n".join(parts or ["This track has no results: params.yaml names no model for it."]) + "\n"
