"""Write one track's tables: small files for git and DVC, and forms for reading."""

from collections.abc import Iterable
from pathlib import Path

from perturblab.core.files import atomic_path, write_csv, write_json, write_text
from perturblab.core.results import Row, write_rows
from perturblab.report.tables.catalogue import CATALOGUE, notice_for
from perturblab.report.tables.markup import as_latex, as_markdown
from perturblab.report.tables.plots import as_png, curve_points
from perturblab.report.tables.table import Table, group_rows

ROWS = "rows.json"


def write_tables(rows: Iterable[Row], track: str, profile: str, metrics: Path, readable: Path) -> None:
    """Write METRICS.json, CSV files in the folder METRICS, and Markdown, LaTeX and PNG files in `readable`."""
    tables = group_rows(rows)
    notice = notice_for(profile)
    with atomic_path(metrics) as csv_folder, atomic_path(readable) as folder:
        write_rows(folder / ROWS, [row for table in tables for row in table.rows])
        for table in tables:
            if table.entry.listed:
                records = [record | {"note": f"{record['note']} {notice}".strip()} for record in table.records()]
                write_csv(csv_folder / f"{table.name}.csv", table.columns(), records)
                write_text(folder / f"{table.name}.md", as_markdown(table, notice))
                write_text(folder / f"{table.name}.tex", as_latex(table, notice))
        _write_curves(tables, track, csv_folder / "plots", folder)
    write_json(metrics.with_suffix(".json"), {table.name: table.metrics() for table in tables if table.entry.tracked})


def _write_curves(tables: list[Table], track: str, data_folder: Path, image_folder: Path) -> None:
    by_name = {table.name: table for table in tables}
    for name, entry in CATALOGUE.items():
        if (curve := entry.curve) and curve.track == track:
            # dvc.yaml names each of these files, so one without points is written too.
            points = curve_points(by_name[name], curve) if name in by_name else []
            write_csv(data_folder / f"{name}.csv", ["panel", "line", curve.x, curve.y], points)
            if points:
                (image_folder / f"{name}.png").write_bytes(as_png(points, curve))
