"""Find articles' addresses in a site's paged lists, feeds and script feeds."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass

import feedparser

from perturblab.news.crawler.fetch import Fetcher, FetchError, Page, link_base, resolve
from perturblab.news.pages.markup import parse
from perturblab.settings.news import Listing, Site

_BARREN_PAGES = 2  # in a row end a list; one alone may be a gap, or a page of videos
_QUOTED_ADDRESS = re.compile(r"""["']((?:https?:)?/[^"'\s\\]+)""")
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|/)")


@dataclass(frozen=True)
class Walk:
    links: list[str]
    """What the walk found, newest first, followed by what earlier walks had found."""
    listed: set[str]
    """Those that this walk saw."""
    problem: str | None


def walk_list(fetcher: Fetcher, site: Site, listing: Listing, known: list[str]) -> Walk:
    """Read a list's pages until they stop bringing links that are neither `known` nor already seen."""
    seen, found, barren, problem = set(known), [], 0, None
    for url in listing.page_urls():
        try:
            links = article_links(fetcher.fetch(resolve(url, "") or url, site.all_hosts), site, listing)
            if not links and url == listing.url:
                problem = f"{url}: no article links; has the layout changed?"
        except FetchError as error:
            links = []
            if url == listing.url or not error.is_missing:
                problem = problem or f"{url}: {error}"
        barren = barren + 1 if seen.issuperset(links) else 0
        seen.update(links)
        found += links
        if barren == _BARREN_PAGES:
            break
    return Walk(list(dict.fromkeys(found + known)), set(found), problem)


def article_links(page: Page, site: Site, listing: Listing) -> list[str]:
    """A query is dropped where the site's pattern matches only without it: such a query just tracks the reader."""
    spellings = ((url, url.partition("?")[0]) for url in _links(page, listing) if url)
    return [url for spelling in spellings if (url := next(filter(site.has_article, spelling), None))]


def _links(page: Page, listing: Listing) -> Iterator[str | None]:
    base = page.url
    if listing.format == "feed":
        links = [entry.get("link", "") for entry in feedparser.parse(io.BytesIO(page.body)).entries]
    elif listing.format == "script":
        script = page.body.decode("utf-8", "replace")  # addresses are ASCII, whatever the encoding
        script = _ESCAPE.sub(lambda escape: chr(int(escape[1] or escape[2] or "2f", 16)), script)
        links = [link.replace("&amp;", "&") for link in _QUOTED_ADDRESS.findall(script)]
    else:
        tree = parse(page.body, page.charset)
        base, links = link_base(tree, page), [anchor.attr("href") for anchor in tree.select(listing.links)]
    return (resolve(base, link) for link in links if link)
