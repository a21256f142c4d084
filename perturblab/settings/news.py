"""Settings of the crawl and the corpus."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from perturblab.settings.base import Name, OptionalPath, Section

DEMO_HOST = "demo.invalid"
"""The demo site's name in addresses. Requests for it go to a loopback server, whatever that server's port."""


def host_of(url: str) -> str:
    """The host, with its port unless that is the scheme's own."""
    parts = urlsplit(url)
    return parts.netloc.lower().removesuffix(":443" if parts.scheme == "https" else ":80")


def _check_selector(selector: str) -> str:
    import turbohtml

    try:
        turbohtml.parse("").select(selector)
    except ValueError as error:
        raise ValueError(f"not a CSS selector: {error}") from None
    return selector


def _check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.port == 0:
        raise ValueError("expected an address such as https://example.com/news/, without a login")
    return url


def _check_template(template: str) -> str:
    try:
        if template.format(page=2) != template.format(page=3):
            return _check_url(template)
    except (LookupError, AttributeError, TypeError):
        pass
    raise ValueError("expected an address with {page} or {page:02} where the page number goes")


Selector = Annotated[str, AfterValidator(_check_selector)]
HostName = Annotated[str, StringConstraints(pattern=r"^[^/\s@]+$", to_lower=True)]


class Listing(Section):
    """A list of articles, newest first. Page 1 is at `url`; pages 2 to `max_pages` are at `more`."""

    url: Annotated[str, AfterValidator(_check_url)]
    more: Annotated[str, AfterValidator(_check_template)] | None = None
    max_pages: int = Field(default=500, ge=1, le=100_000)
    format: Literal["html", "feed", "script"] = "html"
    links: Selector = "a"

    def page_urls(self) -> list[str]:
        return [self.url, *(self.more.format(page=page) for page in range(2, self.max_pages + 1) if self.more)]


class Selectors(Section):
    """Where an article's parts are. The general extractor finds the parts that have no selector."""

    title: Selector | None = None
    date: Selector | None = None
    text: Selector | None = None
    drop: Selector | None = None


class Site(Section):
    lists: list[Listing] = Field(min_length=1)
    articles: re.Pattern[str]
    hosts: tuple[HostName, ...] = ()
    selectors: Selectors = Selectors()

    @property
    def all_hosts(self) -> frozenset[str]:
        """The only hosts that the site's requests may go to: those of its lists, and `hosts`."""
        listed = (host_of(url) for listing in self.lists for url in (listing.url, listing.more) if url)
        return frozenset([*self.hosts, *listed])

    def has_article(self, url: str) -> bool:
        return bool(self.articles.search(url)) and host_of(url) in self.all_hosts


class FetchSettings(Section):
    user_agent: str = Field(default="perturblab/0.1 (research news crawler)", pattern=r"^[!-~][ -~]*$")
    delay: float = Field(default=1.0, ge=0, le=600)
    connections: int = Field(default=4, ge=1, le=64)
    timeout: float = Field(default=30.0, gt=0, le=3600)
    max_bytes: int = Field(default=10_000_000, ge=1)
    retries: int = Field(default=4, ge=0, le=10)
    backoff: float = Field(default=1.0, ge=0, le=60)


class NewsSettings(Section):
    corpus_source: Path = Path("work/news/crawl")
    duplicate_threshold: float = Field(default=0.8, ge=0.6, le=1)
    as_of: Annotated[str, BeforeValidator(str)] = "first"
    articles_per_crawl: int = Field(default=10_000, ge=1)
    demo_articles: OptionalPath = None
    fetch: FetchSettings = FetchSettings()
    sites: dict[Name, Site] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _demo_site_has_articles(self) -> Self:
        if not self.demo_articles and any(DEMO_HOST in site.all_hosts for site in self.sites.values()):
            raise ValueError(f"a site on {DEMO_HOST} needs news.demo_articles")
        return self
