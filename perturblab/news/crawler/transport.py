"""A requests session fit for strangers' servers: one deadline a response, no redirects, cookies or credentials."""

import io
import socket
import time
from contextlib import suppress
from functools import cache
from http.client import HTTPResponse
from http.cookiejar import DefaultCookiePolicy
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter

from perturblab.settings.news import FetchSettings


class HostSession(requests.Session):
    """Connections to the host of `url`, shared between threads."""

    def __init__(self, url: str, settings: FetchSettings) -> None:
        super().__init__()
        self.headers["User-Agent"] = settings.user_agent
        self.trust_env = not _is_loopback(urlsplit(url).hostname or "")  # a proxy cannot reach our loopback
        self.auth = lambda request: request  # or requests would send logins from ~/.netrc
        self.cookies.set_policy(DefaultCookiePolicy(allowed_domains=[]))
        for scheme in ("http://", "https://"):
            self.mount(scheme, _DeadlineAdapter(pool_maxsize=settings.connections))

    def get_redirect_target(self, resp: requests.Response) -> None:
        """Leave redirects to the caller: even with `allow_redirects` off, requests reads their bodies without limit."""


def is_private(url: str) -> bool:
    """Whether a host is on this machine or its network. A name that only a proxy can resolve is not."""
    try:
        found = socket.getaddrinfo(urlsplit(url).hostname, None)
    except (OSError, UnicodeError):
        return False
    return not all(ip_address(address[0]).is_global for *_, address in found)


def _is_loopback(hostname: str) -> bool:
    with suppress(ValueError):
        return ip_address(hostname).is_loopback
    return hostname == "localhost"


class _DeadlineAdapter(HTTPAdapter):
    """Makes `timeout` cover a whole response. In requests it covers each read, so a trickle would never end."""

    def get_connection_with_tls_context(self, *args: Any, **kwargs: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **kwargs)
        pool.ConnectionCls = _with_deadline(type(pool).ConnectionCls)
        return pool


@cache
def _with_deadline(connection: type) -> type:
    return type(connection.__name__, (connection,), {"response_class": _DeadlineResponse})


class _DeadlineResponse(HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        self.fp = io.BufferedReader(_DeadlineReader(sock, self.fp.detach()))


class _DeadlineReader(io.RawIOBase):
    def __init__(self, sock: socket.socket, stream: Any) -> None:
        self._socket, self._stream = sock, stream
        self._deadline = time.monotonic() + (sock.gettimeout() or 0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError("timed out")
        self._socket.settimeout(left)
        return self._stream.readinto(buffer)

    def close(self) -> None:
        self._stream.close()
        super().close()
