"""One self-contained HTML page of a run, and its summaries for a terminal and for Prefect."""

import json
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image

from perturblab.core.files import atomic_path, write_text
from perturblab.report.page.articles import TEST_ARTICLES, Predictions, labelled_collection, tested_collections
from perturblab.report.page.mistakes import SHOWN, embedded_image, model_mistakes
from perturblab.report.page.news import NEWS_ARTICLES, News
from perturblab.report.page.provenance import provenance
from perturblab.report.page.summary import as_text
from perturblab.report.page.tracks import Track, written_time
from perturblab.report.tables.catalogue import PLOTS, notice_for
from perturblab.report.tables.grid import grids, pivots
from perturblab.report.tables.published import published_table
from perturblab.report.tables.terms import glossary

_ASSETS = Path(__file__).parent


@dataclass(frozen=True)
class Sources:
    """The folders that a report is made from. Any of them may be missing."""

    tables: Path
    crawl: Path
    exercises: Path
    vision: Path
    predictions: Sequence[Predictions] = ()


def write_report(out: Path, sources: Sources, settings: dict[str, Any]) -> None:
    """Write index.html, summary.txt and news.md."""
    tracks = [Track.read(name, sources.tables / name, settings) for name in ("events", "vision")]
    news, made = News.read(sources.crawl, sources.exercises), written_time(datetime.now())
    profiles = [settings["profile"], *(track.profile for track in tracks)]
    notices = list(filter(None, dict.fromkeys(map(notice_for, profiles))))
    warnings = [*(track.warning for track in tracks if track.warning), *news.failures()]
    ranking = tracks[1].tables.get("ranking")
    rankings = ranking.split("model") if ranking else {}
    mistakes = (
        model_mistakes(sources.vision, model, [row.key["detector"] for row in part.rows])
        for model, part in rankings.items()
    )
    data = {
        "exercises": news.exercises,
        "countries": news.country_names(),
        "collections": _collections(news, sources.predictions, tracks[0]),
        "mistakes": [one for one in mistakes if one["detectors"]],
    }
    script = (_ASSETS / "report.js").read_text(encoding="utf-8")
    templates = Environment(loader=FileSystemLoader(_ASSETS), autoescape=True, undefined=StrictUndefined)
    templates.globals |= {"grids": grids, "pivots": pivots, "published": published_table, "plots": _plots}
    templates.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    page = templates.get_template("report.html").render(
        made=made,
        profile=settings["profile"],
        notices=notices,
        warnings=warnings,
        tracks=tracks,
        news=news,
        data=data,
        limits={"test": TEST_ARTICLES, "news": NEWS_ARTICLES, "mistakes": SHOWN},
        galleries=_galleries(sources.vision / "gallery", list(rankings)),
        glossary=glossary(),
        provenance=provenance(),
        settings=json.dumps(settings, ensure_ascii=False, indent=2),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
    heading = [f"perturblab, {settings['profile']} profile, {made}", *notices, *warnings]
    with atomic_path(out) as folder:
        write_text(folder / "index.html", page)
        write_text(folder / "summary.txt", as_text(heading, tracks, news, f"Full report: {out / 'index.html'}"))
        write_text(folder / "news.md", news.as_markdown())


def _collections(news: News, predictions: Sequence[Predictions], events: Track) -> list[dict[str, Any]]:
    """The best extractor's reading of an article is shown first."""
    winners = tuple(f"{answer.ranking.rows[0][0].text}-{answer.subject}-" for answer in events.answers)
    collections = list(tested_collections(sorted(predictions, key=lambda one: not one.name.startswith(winners))))
    if articles := news.articles():
        collections.append(labelled_collection("news", articles))
    return collections


def _plots(track: Track, table: str) -> dict[str, str]:
    return {
        path.stem.removeprefix(f"{table}-").replace("-", ", "): "data:image/svg+xml;base64,"
        + b64encode(path.read_bytes()).decode()
        for path in sorted((track.folder / PLOTS).glob(f"{table}-*.svg"))
    }


def _galleries(folder: Path, models: Sequence[str]) -> dict[str, str]:
    paths = {model: folder / f"{model}.png" for model in models}
    return {
        model: embedded_image(Image.open(path).convert("RGB"), 85) for model, path in paths.items() if path.is_file()
    }
