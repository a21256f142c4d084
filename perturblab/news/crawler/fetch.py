"""Polite fetching: robots.txt, a pace for each host, Retry-After, retries, and redirects kept to a site's hosts."""

import re
import threading
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from typing import NamedTuple
from urllib.parse import urljoin, urlsplit

import requests
from protego import Protego
from turbohtml import Document
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry, parse_url

from perturblab.news.crawler.transport import HostSession, is_private
from perturblab.settings.news import FetchSettings, host_of

MAX_REDIRECTS = 5
MAX_WAIT = 600
"""A host that asks for a longer pause, in seconds, is left until the next crawl."""
MAX_FAILURES = 20
"""So is one on which this many pages fail in a row."""

_AGENT_LINE = re.compile(r"^[ \t]*user[- ]?agent[ \t]*[: ]([^#\n]*)", re.IGNORECASE | re.MULTILINE)


class FetchError(Exception):
    """Why a page could not be had. `status` is that of the server's last answer, if that was the reason."""

    def __init__(self, reason: str, status: int | None = None) -> None:
        super().__init__(reason)
        self.status = status

    @property
    def is_missing(self) -> bool:
        return self.status in (404, 410)


class Declined(FetchError):
    """The site works, but the page is not one that we take."""


class _TooManyRedirects(Declined):
    pass


class Page(NamedTuple):
    url: str
    """The address after redirects."""
    body: bytes
    charset: str | None = None
    """As the server names it."""


class _Redirect(NamedTuple):
    location: str


class _Robots:
    """The rules of one robots.txt for one crawler."""

    def __init__(self, text: str, user_agent: str) -> None:
        token = _product_token(user_agent)

        def rename(line: re.Match[str]) -> str:
            # Protego takes any group whose name is a part of ours, where RFC 9309 asks for the whole token.
            name = line[1].strip()
            return "User-agent: " + ("*" if name == "*" else "us" if _product_token(name) == token else "others")

        self._rules = Protego.parse(_AGENT_LINE.sub(rename, "\n".join(text.splitlines())))
        self.delay = self._rules.crawl_delay("us") or 0

    def allow(self, url: str) -> bool:
        return self._rules.can_fetch(url, "us")


def _product_token(user_agent: str) -> str:
    """The name that a user agent starts with or, in "Mozilla/5.0 (compatible; name/1.0)", ends with."""
    return re.split(r"[^\w-]", user_agent.lower().rpartition("compatible;")[2].strip())[0]


@dataclass
class _Host:
    session: HostSession
    connections: threading.Semaphore
    delay: float
    next_request: float = 0.0
    failures: int = 0
    abandoned: str | None = None
    robots: _Robots | None = None
    robots_lock: threading.Lock = field(default_factory=threading.Lock)


def resolve(base: str, link: str) -> str | None:
    """A link's full address without its fragment, spelled as it will be requested; None unless it is a web address."""
    with suppress(ValueError):
        url = parse_url(urljoin(base, link.strip()))
        if url.scheme in ("http", "https") and url.host and not url.auth:
            return url._replace(path=url.path or "/", fragment=None).url
    return None


def link_base(tree: Document, page: Page) -> str:
    """The address that a page's links are relative to."""
    base = tree.select_one("base[href]")
    return resolve(page.url, base.attr("href") or "" if base else "") or page.url


class Fetcher:
    """Safe to share between threads.

    `mirrors` maps a host to a server of our own that stands in for it (http://127.0.0.1:8000) and needs no delay.
    """

    def __init__(self, settings: FetchSettings, mirrors: Mapping[str, str] | None = None) -> None:
        self._settings = settings
        self._mirrors = mirrors or {}
        self._hosts: dict[str, _Host] = {}
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def close(self) -> None:
        """End every wait, and refuse further requests."""
        self._closed.set()
        for host in list(self._hosts.values()):
            host.session.close()

    def fetch(self, url: str, hosts: Collection[str]) -> Page:
        """Get a page, if robots.txt allows it and it lies on one of `hosts`."""

        def check(target: str) -> None:
            if host_of(target) not in hosts:
                raise Declined(f"leads to {host_of(target)}, which is not among the site's hosts")
            if not self._robots(target, hosts).allow(target):
                raise Declined("forbidden by robots.txt")

        return self._follow_redirects(url, check)

    def _follow_redirects(self, url: str, check: Callable[[str], None]) -> Page:
        for _ in range(MAX_REDIRECTS + 1):
            check(url)
            answer = self._request_with_retries(self._host(url), url)
            if isinstance(answer, Page):
                return answer
            if not (target := resolve(url, answer.location)):
                raise Declined("redirected to something that is not a web address")
            url = target
        raise _TooManyRedirects("too many redirects")

    def _host(self, url: str) -> _Host:
        with self._lock:
            if (name := host_of(url)) not in self._hosts:
                session = HostSession(self._route(url), self._settings)
                delay = 0 if name in self._mirrors else self._settings.delay
                self._hosts[name] = _Host(session, threading.Semaphore(self._settings.connections), delay)
            return self._hosts[name]

    def _route(self, url: str) -> str:
        mirror = self._mirrors.get(host_of(url))
        return mirror + urlsplit(url)._replace(scheme="", netloc="").geturl() if mirror else url

    def _robots(self, url: str, hosts: Collection[str]) -> _Robots:
        """As in RFC 9309, a robots.txt that is absent allows everything, and one that cannot be reached nothing."""
        host = self._host(url)

        def check(target: str) -> None:
            # The RFC has redirects followed to other hosts. A stranger's redirect must not reach our own network.
            if host_of(target) not in hosts and is_private(target) and not is_private(self._route(url)):
                raise FetchError(f"leads to the private address {host_of(target)}")

        with host.robots_lock:
            if host.robots is None:
                try:
                    rules = self._follow_redirects(urljoin(url, "/robots.txt"), check).body
                except FetchError as error:
                    if not isinstance(error, _TooManyRedirects) and (not error.status or _is_temporary(error.status)):
                        host.abandoned = host.abandoned or f"cannot read {host_of(url)}/robots.txt: {error}"
                        raise FetchError(host.abandoned) from None
                    rules = b""
                host.robots = _Robots(rules.decode("utf-8-sig", "replace"), self._settings.user_agent)
                if host.robots.delay > host.delay:
                    host.delay = host.robots.delay
                    self._pause(host, host.delay)
            return host.robots

    def _request_with_retries(self, host: _Host, url: str) -> Page | _Redirect:
        for attempt in range(self._settings.retries + 1):
            if attempt:
                self._closed.wait(self._settings.backoff * 2 ** (attempt - 1))
            with host.connections:
                self._wait_for_turn(host)
                try:
                    answer = self._request(host, url)
                except (requests.RequestException, ValueError) as error:
                    failure = FetchError(_describe(error))
                except FetchError as error:
                    if error.status is None or not _is_temporary(error.status):
                        raise
                    failure = error
                else:
                    host.failures = 0
                    return answer
        host.failures += 1
        if host.failures >= MAX_FAILURES:
            host.abandoned = f"{host_of(url)} is down ({failure})"
        raise failure

    def _request(self, host: _Host, url: str) -> Page | _Redirect:
        with host.session.get(self._route(url), stream=True, timeout=self._settings.timeout) as response:
            if response.is_redirect:
                # http.client reads headers as Latin-1, but servers send addresses as UTF-8.
                return _Redirect(response.headers["Location"].encode("latin-1").decode("utf-8", "replace"))
            if _is_temporary(response.status_code):
                with suppress(InvalidHeader):
                    self._pause(host, Retry().parse_retry_after(response.headers.get("Retry-After", "")))
            if response.status_code // 100 != 2:
                raise FetchError(f"HTTP {response.status_code}", response.status_code)
            body = bytearray()
            for chunk in response.iter_content(2**16):
                body += chunk
                if len(body) > self._settings.max_bytes:
                    raise Declined(f"over {self._settings.max_bytes:,} bytes")
            return Page(url, bytes(body), _charset(response.headers.get("Content-Type", "")))

    def _pause(self, host: _Host, seconds: float) -> None:
        with self._lock:
            if seconds > MAX_WAIT:
                host.abandoned = f"the host asks for a pause of {seconds:.0f} seconds"
            else:
                host.next_request = max(host.next_request, time.monotonic() + seconds)

    def _wait_for_turn(self, host: _Host) -> None:
        while not (host.abandoned or self._closed.is_set()):
            with self._lock:
                if (wait := host.next_request - time.monotonic()) <= 0:
                    host.next_request = time.monotonic() + host.delay
                    return
            self._closed.wait(wait)
        raise FetchError(host.abandoned or "the crawl was stopped")


def _charset(content_type: str) -> str | None:
    header = Message()
    header["Content-Type"] = content_type
    return header.get_content_charset()


def _is_temporary(status: int) -> bool:
    return status in (408, 429) or status >= 500


def _describe(error: BaseException) -> str:
    """The root cause, without the layers of requests and urllib3 around it."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
