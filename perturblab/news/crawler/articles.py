"""Read one article whole, over all its pages, from the archive and where need be from its site."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from turbohtml import Document

from perturblab.news.crawler.archive import Archive, Visit
from perturblab.news.crawler.fetch import Fetcher, FetchError, Page, link_base, resolve
from perturblab.news.pages.article import Article, find_article, no_text
from perturblab.news.pages.markup import NoArticle, parse
from perturblab.news.pages.paging import is_page_number, pager_links, same_title
from perturblab.settings.news import Site, host_of

MAX_VISITS = 3
"""A page that is missing or has no text is tried on this many crawls: it may be late, or an error page."""
MAX_PAGES = 200

Failure = FetchError | NoArticle


@dataclass
class Reading:
    """What could be read of an article."""

    address: str
    """That of its first page, after redirects."""
    article: Article | None = None
    pages: list[str] = field(default_factory=list)
    """The addresses that it came from."""
    stopped_at: str | None = None
    """The page that could not be read, and `failure` says why."""
    failure: Failure | None = None


class ArticleReader:
    """Safe to share between threads."""

    def __init__(self, archive: Archive, fetcher: Fetcher, crawl: str) -> None:
        self._archive, self._fetcher, self._crawl = archive, fetcher, crawl
        self.visits: defaultdict[str, list[Visit]] = defaultdict(list)
        for visit in archive.visits():
            self.visits[visit.url].append(visit)

    def visited_now(self, url: str) -> list[Visit]:
        """By this crawl, perhaps before an interruption or a rerun."""
        return [visit for visit in self.visits.get(url, ()) if visit.crawl == self._crawl]

    def is_given_up(self, url: str) -> bool:
        return len(self.visits.get(url, ())) >= MAX_VISITS

    def may_fetch(self, url: str) -> bool:
        return not (self.is_given_up(url) or self.visited_now(url))

    def read(self, first: str, site: Site, *, online: bool) -> Reading:
        reading, parts = Reading(first), list[Article]()
        url: str | None = first
        try:
            while url and (found := self._read_page(url, site, reading, parts, online)):
                reading.pages.append(url)
                part, url = found
                parts.append(part)
                if url and len(parts) == MAX_PAGES:
                    raise NoArticle(f"an article of over {MAX_PAGES} pages")
        except (FetchError, NoArticle) as failure:
            reading.stopped_at, reading.failure = url, failure
        if text := "\n".join(part.text for part in parts if part.text):
            reading.article = replace(parts[0], text=text)
        elif not reading.failure:
            reading.stopped_at, reading.failure = first, no_text(site.selectors)
        return reading

    def _read_page(
        self, url: str, site: Site, reading: Reading, before: list[Article], online: bool
    ) -> tuple[Article, str | None] | None:
        """The page's part of the article and the next page's address; None if it is no part of the article."""
        failure: Failure = FetchError("not found", 404)
        for page in self._copies(url, site, online):
            tree = parse(page.body, page.charset)
            if not before:
                reading.address = page.url
            following = _next_page(tree, page, reading, site)
            try:
                part = find_article(tree, site.selectors)
            except NoArticle as error:
                failure = error
                continue
            is_alike = bool(before) and same_title(before[0].title, part.title) and part.date in (None, before[0].date)
            if not (part.text or is_alike or (following and not before)):  # those two are pages of pictures
                failure = no_text(site.selectors)
            elif before and not (is_alike or is_page_number(url, reading.address, len(before) + 1)):
                return None  # a last page's "next page" often leads to another article
            elif part.text and any(part.text == earlier.text for earlier in before):
                # The pager is that of the comments, or a_1.html is the first page again and a_2.html is still to come.
                return (replace(part, text=""), following) if before[-1].text else None
            else:
                return part, following
        raise failure

    def _copies(self, url: str, site: Site, online: bool) -> Iterator[Page]:
        """The archived copies of a page, oldest first, and then a new one."""
        yield from (self._archive.page(visit) for visit in self.visits.get(url, ()) if visit.has_page)
        if online and self.may_fetch(url):
            try:
                page = self._fetcher.fetch(url, site.all_hosts)
            except FetchError as error:
                if not error.is_missing:
                    raise
                page = None
            self.visits[url].append(self._archive.add_visit(url, self._crawl, page))
            if page:
                yield page


def _next_page(tree: Document, page: Page, reading: Reading, site: Site) -> str | None:
    base, read = link_base(tree, page), {page.url, reading.address, *reading.pages}
    links = [
        (url, says_next)
        for link, says_next in pager_links(tree)
        if (url := resolve(base, link)) and url not in read and host_of(url) in site.all_hosts
    ]
    numbered = sorted(url for url, _ in links if is_page_number(url, reading.address, len(reading.pages) + 2))
    return next(iter([url for url, says_next in links if says_next] + numbered), None)
