"""The crawl stage on loopback mocks of three sites: its speed beside Scrapy's, and what survives faults and a kill."""

import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.measure import record, timed
from benchmarks.news_mocks import MockSites, made_up_article, mock_sites
from perturblab.core.console import run_script
from perturblab.core.files import write_json
from perturblab.core.json_records import read_json_records
from perturblab.news.pages.article import Article
from perturblab.news.snapshot import read_snapshot
from perturblab.settings.news import FetchSettings


def main(articles: int | None = None, latencies: str = "0.1,0", faults: bool = False) -> None:
    """3,000 articles at each latency in seconds. --faults runs the fault-and-kill check instead, on 10,000."""
    with tempfile.TemporaryDirectory() as scratch:
        if faults:
            record("crawl_faults", survive_faults(articles or 10_000, Path(scratch)))
        else:
            compare = partial(compare_speed, articles or 3000)
            record("crawl", {f"latency {one}": compare(float(one), Path(scratch, one)) for one in latencies.split(",")})


def compare_speed(articles: int, latency: float, folder: Path) -> dict[str, Any]:
    """Both times are whole processes, with the delay off. Ours also reads the lists and archives every page."""
    folder.mkdir()
    with mock_sites(articles, latency) as sites:
        ours = _costs(partial(sites.start_crawl, folder), articles) | audit(sites, folder)
        selectors = [{"site": name} | site["selectors"] for name, site in sites.params()["sites"].items()]
        pages = [selectors[number % 3] | {"url": sites.url(number)} for number in range(articles)]
        write_json(folder / "job.json", {"pages": pages, "connections": FetchSettings().connections})
        spider = [sys.executable, Path(__file__).with_name("scrapy_spider.py")]
        theirs = _costs(partial(subprocess.Popen, spider, cwd=folder), articles)
        found = {one.pop("url"): Article(**one) for _, one in read_json_records(folder / "scrapy.jsonl")}
        theirs["lost_or_misread"] = _misread(sites, found)
    speedup = ours["articles_per_second"] / theirs["articles_per_second"]
    return {"perturblab": ours, "scrapy": theirs, "speedup": round(speedup, 2)}


def _costs(start: Callable[[], subprocess.Popen[Any]], articles: int) -> dict[str, Any]:
    seconds, (_, _, usage) = timed(lambda: os.wait4(start().pid, 0))
    return {
        "articles_per_second": round(articles / seconds, 1),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
    }


def survive_faults(articles: int, folder: Path, timeout: float = 2) -> dict[str, Any]:
    """Kill the stage half-way through sites that misbehave, run it again, and compare with what they published."""
    with mock_sites(articles, stall=1.5 * timeout) as sites:
        with sites.start_crawl(folder, timeout=timeout, backoff=0.05) as first:
            while len(sites.delivered) < articles // 2 and first.poll() is None:
                time.sleep(0.005)
            first.kill()
        before_kill = len(sites.delivered)
        sites.start_crawl(folder, timeout=timeout, backoff=0.05).wait()
        return audit(sites, folder) | {"before_kill": before_kill, "faults": dict(Counter(sites.faults.values()))}


def audit(sites: MockSites, folder: Path) -> dict[str, Any]:
    documents = read_snapshot(folder / "crawl").documents
    found = {str(document.url): Article(document.title, document.date, document.text) for document in documents}
    return {
        "articles": sites.count,
        "lost_or_misread": _misread(sites, found),
        "doubled": len(documents) - len({document.text for document in documents}),
        "fetched_twice": sum(count > 1 for count in sites.delivered.values()),
    }


def _misread(sites: MockSites, found: dict[str, Article]) -> int:
    return sum(found.get(sites.url(number)) != made_up_article(number) for number in range(sites.count))


if __name__ == "__main__":
    run_script(main)
