"""One crawl: read the sites' lists, fetch what the archive lacks, and give back every article so far."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from functools import cache
from itertools import islice, zip_longest
from pathlib import Path

from perturblab.core.console import progress
from perturblab.core.errors import InputError
from perturblab.news.crawler.archive import Archive, open_archive
from perturblab.news.crawler.articles import ArticleReader, Failure, Reading
from perturblab.news.crawler.fetch import Declined, Fetcher, FetchError
from perturblab.news.crawler.lists import Walk, walk_list
from perturblab.news.pages.article import Article
from perturblab.news.pages.markup import ListPage, NoArticle
from perturblab.news.snapshot import Document, Snapshot, stable_id
from perturblab.settings.news import Listing, NewsSettings, Site, host_of

_EMPTY_PAGES = 3  # with no new article beside them show a block or a new layout; fewer may be videos

log = logging.getLogger(__name__)


def crawl(
    settings: NewsSettings,
    archive_folder: Path,
    mirrors: Mapping[str, str] | None = None,
    previous: Snapshot | None = None,
) -> Snapshot:
    """Bring the archive up to date, and return the articles of the configured sites in order of arrival.

    The articles of `previous` are kept, in their order, even if the archive lacks them. A site's problems are logged
    and returned by name. They are an error if the site has never given an article.
    """
    previous = previous or Snapshot([], {})
    if not (settings.sites or previous.documents):
        return Snapshot([], {})
    with (
        open_archive(archive_folder) as archive,
        closing(_Crawl(settings, archive, Fetcher(settings.fetch, mirrors), previous)) as run,
    ):
        run.read_archive()
        run.fetch_articles(run.find_links())
        return run.finish()


class _Crawl:
    def __init__(self, settings: NewsSettings, archive: Archive, fetcher: Fetcher, previous: Snapshot) -> None:
        self._settings, self._archive, self._fetcher, self._previous = settings, archive, fetcher, previous
        self._reader = ArticleReader(archive, fetcher, settings.as_of)
        # Each host has threads of its own, so that a slow one holds up no other. There are two for each connection, so
        # that it fetches the next page while the last is read.
        hosts = {host for site in settings.sites.values() for host in site.all_hosts}
        self._pools = {host: ThreadPoolExecutor(2 * settings.fetch.connections) for host in hosts}
        self._selectors = {name: stable_id(site.selectors.model_dump_json()) for name, site in settings.sites.items()}
        self._site_of = cache(self._find_site)
        self._kept: dict[str, Article] = {}
        self._readings: dict[str, Reading] = {}
        self._tried: set[str] = set()
        self._listed: set[str] = set()
        self._list_problems: defaultdict[str, list[str]] = defaultdict(list)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(wait=False, cancel_futures=True)
        self._fetcher.close()
        for pool in self._pools.values():
            pool.shutdown()

    def read_archive(self) -> None:
        """Read the archived pages afresh, so that corrected selectors apply to them too."""
        self._archive.register({d.url: Article(d.title, d.date, d.text) for d in self._previous.documents if d.url})
        self._kept = {url: article for url, article in self._archive.registered().items() if self._site_of(url)}
        self._read_unread()

    def find_links(self) -> list[str]:
        """Every list's links, taken from the lists in turn, so that a limited crawl draws on them all."""
        walks = [
            (name, self._pools[host_of(listing.url)].submit(self._walk, site, listing))
            for name, site in self._settings.sites.items()
            for listing in site.lists
        ]
        for name, walk in walks:
            self._listed |= walk.result().listed
            if problem := walk.result().problem:
                self._list_problems[name].append(problem)
        in_turn = zip_longest(*(walk.result().links for _, walk in walks))
        return list(dict.fromkeys(url for urls in in_turn for url in urls if url))

    def fetch_articles(self, links: list[str]) -> None:
        """Fetch the first links that give pages, within the budget; which those are does not depend on timing."""
        unfinished = [
            url
            for url, reading in self._readings.items()
            if reading.pages and reading.stopped_at and self._reader.may_fetch(reading.stopped_at)
        ]
        self._fetch(unfinished)
        begun = {url for url, reading in self._readings.items() if reading.article}
        new = [url for url in links if url not in begun and url not in self._kept]
        queue = filter(self._reader.may_fetch, [*new, *self._outdated()])
        budget = self._settings.articles_per_crawl - self._spent(self._first_pages())
        while batch := list(islice(queue, max(budget, 0))):
            self._fetch(batch)
            budget -= self._spent(batch)
        self._read_unread()  # where a "next page" proved to be another article
        if left := list(queue):
            log.info("reached news.articles_per_crawl; %d links wait for the next crawl", len(left))

    def finish(self) -> Snapshot:
        articles = self._articles()
        places = {document.url: place for place, document in enumerate(self._previous.documents)}
        new = [url for url in articles if url not in places]
        problems, failed = self._problems(set(map(self._site_of, new)))
        productive = set(map(self._site_of, articles))
        if barren := [name for name in self._settings.sites if name not in productive]:
            reasons = "".join(f"\n  {name}: {problems.get(name, 'none of its links was fetched')}" for name in barren)
            raise InputError(f"these news.sites gave no article; fix or remove them (fetched pages are kept):{reasons}")
        for name, problem in problems.items():
            if name in failed:
                log.error("site %s failed: %s", name, problem)
            else:
                log.warning("site %s: %s", name, problem)
        log.info("%d new articles, %d in all", len(new), len(articles))
        by_date = dict(sorted(articles.items(), key=lambda item: (item[1].date or "9999", item[0])))
        urls = sorted(self._archive.register(by_date), key=lambda url: places.get(url, len(places)))
        behind = set(map(self._site_of, self._outdated()))
        return Snapshot(
            [self._document(url, articles[url]) for url in urls],
            problems,
            failed,
            new=[stable_id(url) for url in urls if url not in places],
            selectors={name: value for name, value in self._selectors.items() if name not in behind},
        )

    def _find_site(self, url: str) -> str:
        return next((name for name, site in self._settings.sites.items() if site.has_article(url)), "")

    def _walk(self, site: Site, listing: Listing) -> Walk:
        key = stable_id(f"{listing.model_dump_json()} {site.articles.pattern} {sorted(site.all_hosts)}")
        walk = walk_list(self._fetcher, site, listing, self._archive.links(key))
        if not walk.problem:  # or the next walk would stop short of the pages that this one missed
            self._archive.save_links(key, walk.links)
        return walk

    def _read(self, url: str, *, online: bool) -> None:
        self._readings[url] = self._reader.read(url, self._settings.sites[self._site_of(url)], online=online)

    def _read_unread(self) -> None:
        unread = [url for url in self._reader.visits if url not in self._readings and self._site_of(url)]
        for url in progress(unread, "archived pages"):
            self._read(url, online=False)

    def _fetch(self, urls: list[str]) -> None:
        self._tried.update(urls)
        fetches = [self._pools[host_of(url)].submit(self._read, url, online=True) for url in urls]
        for fetch in progress(as_completed(fetches), "new articles", len(urls)):
            fetch.result()

    def _spent(self, urls: Iterable[str]) -> int:
        return sum(any(visit.has_page for visit in self._reader.visited_now(url)) for url in urls)

    def _outdated(self) -> list[str]:
        """Articles that were read with other selectors, and of which this archive has no page to read again."""
        changed = {name for name, value in self._selectors.items() if self._previous.selectors.get(name) != value}
        return [
            url
            for url in self._kept
            if self._site_of(url) in changed
            and not self._reader.is_given_up(url)
            and not any(visit.has_page for visit in self._reader.visits.get(url, ()))
        ]

    def _first_pages(self) -> list[str]:
        """The addresses read or kept, less later pages of an article, which a list may show as well."""
        first, later = [], set[str]()
        for url in sorted({*self._readings, *self._kept}, key=lambda url: (len(url), url)):
            if url not in later:
                first.append(url)
                later.update(self._readings[url].pages[1:] if url in self._readings else ())
        return [url for url in first if url not in later]

    def _articles(self) -> dict[str, Article]:
        articles = {}
        for url in self._first_pages():
            reading, kept = self._readings.get(url, Reading(url)), self._kept.get(url)
            if isinstance(reading.failure, ListPage) and not reading.pages:
                continue
            # Neither selectors for a new layout nor a page that has gone may take away what was read before.
            is_cut_short = reading.failure and reading.article and kept and kept.text.startswith(reading.article.text)
            if article := kept if is_cut_short else reading.article or kept:
                articles[url] = article
        return articles

    def _problems(self, growing: set[str]) -> tuple[dict[str, str], list[str]]:
        """Each site's problems in words, and the sites that failed. `growing` are those with new articles."""
        pages, empty, failed = defaultdict(list), Counter[str](), set(self._list_problems)
        for url in sorted(self._first_pages()):
            if (reading := self._readings.get(url)) and reading.failure and self._is_news(url, reading):
                name, failure = self._site_of(url), reading.failure
                pages[name, str(failure)].append(reading.stopped_at)
                empty[name] += isinstance(failure, NoArticle)
                # A page that has left the lists may have been withdrawn, and would mark its site for ever.
                is_outage = _is_outage(failure) and url in self._listed
                if is_outage or (empty[name] >= _EMPTY_PAGES and name not in growing):
                    failed.add(name)
        problems = defaultdict(list, {name: list(found) for name, found in self._list_problems.items()})
        for (name, reason), urls in pages.items():
            problems[name].append(f"{len(urls)} page(s) such as {urls[0]}: {reason}")
        return {name: "; ".join(found) for name, found in sorted(problems.items())}, sorted(failed)

    def _is_news(self, url: str, reading: Reading) -> bool:
        """Whether a failure is this crawl's, and not just that an article which we hold has left its site."""
        is_missing = isinstance(reading.failure, FetchError) and reading.failure.is_missing
        if is_missing and url in self._kept and not reading.pages:
            return False
        return url in self._tried or bool(self._reader.visited_now(reading.stopped_at or url))

    def _document(self, url: str, article: Article) -> Document:
        return Document(stable_id(url), article.title, article.date, url, self._site_of(url), article.text)


def _is_outage(failure: Failure) -> bool:
    return isinstance(failure, FetchError) and not (failure.is_missing or isinstance(failure, Declined))
