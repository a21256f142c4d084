"""A run's answers in the Prefect UI, which gives an artifact about 580 pixels."""

import re
from collections.abc import Iterable
from pathlib import Path

from prefect.artifacts import create_image_artifact, create_link_artifact, create_markdown_artifact

from flows.graph import Stage
from flows.pages import keep_pages

TABLES = Path("work/tables")
REPORT = Path("work/report/index.html")
NEWS = Path("work/report/news.md")


def publish(run: str, port: int, stages: Iterable[Stage], changes: str | None, has_crawled: bool) -> None:
    """The UI lists the last artifact first."""
    folders = [out for stage in stages for out in stage.outs if out.is_relative_to(TABLES)]
    plots = sorted(plot for folder in folders for plot in folder.glob("plots/*.svg"))
    links = keep_pages(run, port, [path for path in (REPORT, *plots) if path.is_file()])
    for plot in plots:
        key = re.sub("[^a-z0-9]+", "-", f"{plot.stem}-plot".lower())
        create_image_artifact(links[plot], key=key, description=f"For a paper, take `{plot.with_suffix('.pdf')}`.")
    for folder in folders:
        _markdown(folder / "summary.md", folder.name, f"The main results of the {folder.name} track.")
    if has_crawled:
        _markdown(NEWS, "news", "The articles that the crawl added, and their exercises.")
    if REPORT in links:
        description = f"The whole report, as this run left it. The latest is `{REPORT}`."
        create_link_artifact(links[REPORT], "Open the report", key="report", description=description)
    if changes:
        create_markdown_artifact(changes, key="changes", description="What was changed, and which metrics moved.")


def _markdown(path: Path, key: str, description: str) -> None:
    if path.is_file():
        create_markdown_artifact(path.read_text(encoding="utf-8"), key=key, description=description)
