"""The crawl stage against loopback mocks of the three sites: its speed, and what survives faults and a kill."""

import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import requests
import trafilatura

from benchmarks.measure import record, timed
from benchmarks.news_mocks import MockSites, made_up_article, mock_sites
from perturblab.core.console import run_script
from perturblab.news.pages.article import Article
from perturblab.news.snapshot import read_snapshot
from perturblab.settings.news import FetchSettings


def main(articles: int = 10_000, peer_articles: int = 150, latency: float = 0.1, faults: bool = False) -> None:
    """The peers are timed on fewer articles, as a rate. --faults runs the fault-and-kill check instead."""
    with tempfile.TemporaryDirectory() as folder:
        if faults:
            record("crawl_faults", survive_faults(articles, Path(folder)))
        else:
            record("crawl", compare_speed(articles, peer_articles, latency, Path(folder)))


def compare_speed(articles: int, peer_articles: int, latency: float, folder: Path) -> dict[str, Any]:
    """Our time is the whole stage, with start-up, lists and archive. The peers are handed the articles' addresses."""
    threads = 3 * FetchSettings().connections
    with mock_sites(articles, latency) as sites:
        seconds, (_, _, usage) = timed(lambda: os.wait4(sites.start_crawl(folder).pid, 0))
        figures = audit(sites, folder)
        urls = [sites.url(number) for number in range(articles)]
        rates = {
            "perturblab": articles / seconds,
            "loop": peer_rate(urls[:peer_articles], 1),
            f"loop_in_{threads}_threads": peer_rate(urls[: 4 * peer_articles], threads),
        }
    return figures | {
        "latency": latency,
        "peer_articles": {"loop": min(peer_articles, articles), "threads": min(4 * peer_articles, articles)},
        "articles_per_second": {name: round(rate, 1) for name, rate in rates.items()},
        "speed_up": {name: round(rates["perturblab"] / rate, 2) for name, rate in list(rates.items())[1:]},
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_megabytes": round(usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)),
    }


def peer_rate(urls: list[str], threads: int) -> float:
    with requests.Session() as session, ThreadPoolExecutor(threads) as pool:
        session.trust_env = False

        def read(url: str) -> Any:
            return trafilatura.bare_extraction(session.get(url, timeout=30).content, with_metadata=True)

        read(urls[0])  # trafilatura loads its word lists
        return len(urls) / timed(lambda: list(pool.map(read, urls)))[0]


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
    found = {document.url: Article(document.title, document.date, document.text) for document in documents}
    return {
        "articles": sites.count,
        "lost_or_misread": sum(found.get(sites.url(n)) != made_up_article(n) for n in range(sites.count)),
        "doubled": len(documents) - len({document.text for document in documents}),
        "fetched_twice": sum(count > 1 for count in sites.delivered.values()),
    }


if __name__ == "__main__":
    run_script(main)
