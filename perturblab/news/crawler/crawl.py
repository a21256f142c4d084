"""One crawl: read the sites' lists, fetch what the archive lacks, and give back every article so far."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from itertools import islice, zip_longest
from pathlib import Path

from perturblab.core.console import progress
from perturblab.core.errors import InputError
from perturblab.news.crawler.archive import Archive, open_archive
from perturblab.news.crawler.fetch import Fetcher, FetchError
from perturblab.news.crawler.lists import Walk, walk_list
from perturblab.news.pages.article import Article, extract_article
from perturblab.news.pages.markup import NoArticle
from perturblab.news.snapshot import Document, Snapshot, stable_id
from perturblab.settings.news import Listing, NewsSettings, Site, host_of

MAX_VISITS = 3
"""A page that is missing or has no text is tried on this many crawls: it may be late, or an error page."""

_MISSING = "not found"

log = logging.getLogger(__name__)


def crawl(settings: NewsSettings, archive_folder: Path, mirrors: Mapping[str, str] | None = None) -> Snapshot:
    """Bring the archive up to date, and return the articles of the configured sites in order of arrival.

    A site's problems are logged and returned by name. They are an error if the site has never given an article.
    """
    if not settings.sites:
        return Snapshot([], {})
    with (
        open_archive(archive_folder) as archive,
        closing(_Crawl(settings, archive, Fetcher(settings.fetch, mirrors))) as run,
    ):
        run.read_archive()
        run.fetch_articles(run.find_links())
        return run.finish()


class _Crawl:
    def __init__(self, settings: NewsSettings, archive: Archive, fetcher: Fetcher) -> None:
        self._settings, self._archive, self._fetcher = settings, archive, fetcher
        # Each host has threads of its own, so that a slow one holds up no other.
        hosts = {host for site in settings.sites.values() for host in site.all_hosts}
        self._pools = {host: ThreadPoolExecutor(settings.fetch.connections) for host in hosts}
        self._budget = settings.articles_per_crawl
        self._articles: dict[str, Article] = {}
        self._failures: dict[str, str] = {}
        self._exhausted: set[str] = set()
        self._problems: defaultdict[str, list[str]] = defaultdict(list)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(wait=False, cancel_futures=True)
        self._fetcher.close()
        for pool in self._pools.values():
            pool.shutdown()

    def read_archive(self) -> None:
        """Extract the archived pages afresh, so that corrected selectors apply to them too."""
        visits = [visit for visit in self._archive.visits() if self._site_of(visit.url)]
        for visit in progress(visits, "archived pages"):
            if visit.url in self._articles:
                continue
            failure = self._extract(visit.url, self._archive.page(visit)) if visit.has_page else _MISSING
            if visit.crawl == self._settings.as_of:  # this crawl's own work, before an interruption or a rerun
                self._budget -= visit.has_page
                if failure:
                    self._failures[visit.url] = failure
        for url, count in Counter(visit.url for visit in visits).items():
            # Selectors that were changed for a new layout must not take away the articles in the old one.
            if url not in self._articles and (article := self._archive.registered(url)):
                self._articles[url] = article
            if count >= MAX_VISITS:
                self._exhausted.add(url)

    def find_links(self) -> list[str]:
        """Every list's links, taken from the lists in turn, so that a limited crawl draws on them all."""
        walks = [
            (name, self._pools[host_of(listing.url)].submit(self._walk, site, listing))
            for name, site in self._settings.sites.items()
            for listing in site.lists
        ]
        for name, walk in walks:
            if problem := walk.result().problem:
                self._problems[name].append(problem)
        in_turn = zip_longest(*(walk.result().links for _, walk in walks))
        return list(dict.fromkeys(url for urls in in_turn for url in urls if url))

    def fetch_articles(self, links: list[str]) -> None:
        """Fetch the first links that give pages, within the budget; which those are does not depend on timing."""
        settled = {*self._articles, *self._failures, *self._exhausted}
        queue, budget = (url for url in links if url not in settled), max(self._budget, 0)
        while batch := list(islice(queue, budget)):
            fetches = [self._pools[host_of(url)].submit(self._fetch, url) for url in batch]
            budget -= sum(fetch.result() for fetch in progress(as_completed(fetches), "new pages", len(batch)))
        if left := list(queue):
            log.info("reached news.articles_per_crawl; %d links wait for the next crawl", len(left))

    def finish(self) -> Snapshot:
        problems = self._summarise_problems()
        productive = set(map(self._site_of, self._articles))
        if barren := [name for name in self._settings.sites if name not in productive]:
            reasons = "".join(f"\n  {name}: {problems.get(name, 'none of its links was fetched')}" for name in barren)
            raise InputError(f"these news.sites gave no article; fix or remove them (fetched pages are kept):{reasons}")
        for name, problem in problems.items():
            log.warning("warning: site %s: %s", name, problem)
        by_date = dict(sorted(self._articles.items(), key=lambda item: (item[1].date or "9999", item[0])))
        return Snapshot([self._document(url) for url in self._archive.register(by_date)], problems)

    def _site_of(self, url: str) -> str:
        return next((name for name, site in self._settings.sites.items() if site.has_article(url)), "")

    def _walk(self, site: Site, listing: Listing) -> Walk:
        key = stable_id(f"{listing.model_dump_json()} {site.articles.pattern} {sorted(site.all_hosts)}")
        walk = walk_list(self._fetcher, site, listing, self._archive.links(key))
        if not walk.problem:  # or the next walk would stop short of the pages that this one missed
            self._archive.save_links(key, walk.links)
        return walk

    def _fetch(self, url: str) -> bool:
        """Archive and read one page; say whether there was one."""
        try:
            page = self._fetcher.fetch(url, self._settings.sites[self._site_of(url)].all_hosts).body
        except FetchError as error:
            self._failures[url] = _MISSING if error.is_missing else str(error)
            if error.is_missing:
                self._archive.add_visit(url, self._settings.as_of, None)
            return False
        self._archive.add_visit(url, self._settings.as_of, page)
        if failure := self._extract(url, page):
            self._failures[url] = failure
        return True

    def _extract(self, url: str, page: bytes) -> str | None:
        """Add the page's article, or say why it has none."""
        try:
            self._articles[url] = extract_article(page, self._settings.sites[self._site_of(url)].selectors)
        except NoArticle as error:
            return str(error)
        return None

    def _summarise_problems(self) -> dict[str, str]:
        failed = defaultdict(list)
        for url, reason in sorted(self._failures.items()):
            failed[self._site_of(url), reason].append(url)
        for (name, reason), urls in failed.items():
            self._problems[name].append(f"{len(urls)} page(s) such as {urls[0]}: {reason}")
        return {name: "; ".join(problems) for name, problems in sorted(self._problems.items())}

    def _document(self, url: str) -> Document:
        article = self._articles[url]
        return Document(stable_id(url), article.title, article.date, url, self._site_of(url), article.text)
