"""Add the sites' new pages to the archive, and write every article so far."""

import os
from pathlib import Path

from perturblab.core.console import run_script
from perturblab.news.crawler.demo_site import crawl_with_demo
from perturblab.news.snapshot import has_snapshot, read_snapshot, write_snapshot
from perturblab.settings.load import load_settings


def main(archive: Path, output: Path) -> None:
    news = load_settings().news
    if as_of := os.environ.get("PERTURBLAB_AS_OF"):  # a scheduled refresh, which leaves params.yaml alone
        news = news.model_copy(update={"as_of": as_of})
    previous = read_snapshot(output) if has_snapshot(output) else None
    write_snapshot(output, crawl_with_demo(news, archive, previous))


if __name__ == "__main__":
    run_script(main)
