"""One self-contained HTML page of a run's tables, plots, gallery and errors."""

import json
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from perturblab.core.files import atomic_path, write_text
from perturblab.core.results import read_rows
from perturblab.events.data.formats import read_records
from perturblab.report.page.highlight import cut_into_pieces, mark_arguments
from perturblab.report.page.provenance import provenance
from perturblab.report.tables.catalogue import notice_for
from perturblab.report.tables.export import ROWS
from perturblab.report.tables.markup import as_text
from perturblab.report.tables.published import published_table
from perturblab.report.tables.table import group_rows

ARTICLES_SHOWN = 6


@dataclass(frozen=True)
class Predictions:
    """One model's answers on a test split."""

    name: str
    gold: Path
    predicted: Path


def write_report(
    out: Path,
    tracks: Mapping[str, Path],
    predictions: Sequence[Predictions],
    galleries: Sequence[Path],
    settings: dict[str, Any],
) -> None:
    """Write index.html, and summary.txt for the terminal. `tracks` are the readable folders of `write_tables`."""
    notice = notice_for(settings["profile"])
    tables = {track: group_rows(read_rows(folder / ROWS)) for track, folder in tracks.items()}
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined)
    page = templates.get_template("report.html").render(
        notice=notice,
        tracks=tables,
        published=published_table,
        plots={path.stem: _embedded(path) for folder in tracks.values() for path in folder.glob("*.png")},
        galleries={path.stem: _embedded(path) for path in galleries},
        articles={answers.name: _articles(answers) for answers in predictions},
        provenance=provenance(),
        profile=settings["profile"],
        settings=json.dumps(settings, ensure_ascii=False, indent=2),
    )
    summary = [as_text(table) for group in tables.values() for table in group if table.entry.main_values]
    with atomic_path(out) as folder:
        write_text(folder / "index.html", page)
        write_text(folder / "summary.txt", "\n".join([*summary, f"{notice} Full report: {out}/index.html\n".lstrip()]))


def _articles(answers: Predictions) -> list[dict[str, Any]]:
    """The first of the split, so that the sample favours neither hits nor errors."""
    gold = {record.id: record for record in islice(read_records(answers.gold), ARTICLES_SHOWN)}
    shown = []
    for predicted in islice((one for one in read_records(answers.predicted) if one.id in gold), len(gold)):
        record = gold[predicted.id]
        marks = mark_arguments(record, predicted)
        errors = [mark for mark in marks if mark.verdict != "right"]
        title = record.extra.get("title") or record.id
        shown.append({"title": title, "pieces": list(cut_into_pieces(record.text, marks)), "errors": errors})
    return shown


def _embedded(png: Path) -> str:
    return f"data:image/png;base64,{b64encode(png.read_bytes()).decode()}"
