import gzip
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from email.utils import formatdate

import pytest

from perturblab.news.crawler.fetch import MAX_FAILURES, Fetcher, FetchError, resolve
from perturblab.news.crawler.transport import is_private
from perturblab.settings.news import FetchSettings, host_of


def new_fetcher(**settings):
    return closing(Fetcher(FetchSettings(**{"delay": 0, "backoff": 0} | settings)))


def fetch(server, path, **settings):
    with new_fetcher(**settings) as fetcher:
        return fetcher.fetch(server.origin + path, {server.host}).body


def test_names_itself_and_takes_no_proxy_or_login_from_the_environment(server, new_server, monkeypatch, tmp_path):
    proxy = new_server()
    (tmp_path / "netrc").write_text("default login me password secret")
    for name, value in {
        "http_proxy": proxy.origin,
        "no_proxy": "",
        "NO_PROXY": "",
        "NETRC": tmp_path / "netrc",
    }.items():
        monkeypatch.setenv(name, str(value))
    server.routes["/a"] = "page"
    assert fetch(server, "/a") == b"page"
    assert not proxy.paths
    assert all(h["User-Agent"].startswith("perturblab/") and "Authorization" not in h for h in server.headers)


@pytest.mark.parametrize("path", ["/private/a.html", "/to-private"])
def test_obeys_robots_txt_also_after_a_redirect(server, path):
    server.routes["/robots.txt"] = "\ufeffUser-agent: perturblab\nDisallow: /private/*.html\n\nUser-agent: *\nAllow: /"
    server.routes["/to-private"] = (302, {"Location": "/private/a.html"})
    with pytest.raises(FetchError, match="forbidden by robots"):
        fetch(server, path)
    assert "/private/a.html" not in server.paths


def test_an_unreachable_robots_txt_allows_nothing(server):
    server.routes |= {"/robots.txt": 503, "/a": "page"}
    with new_fetcher(retries=1) as fetcher:
        for _ in range(2):
            with pytest.raises(FetchError, match=r"robots\.txt: HTTP 503"):
                fetcher.fetch(server.origin + "/a", {server.host})
    assert server.paths == ["/robots.txt"] * 2


@pytest.mark.parametrize(("delay", "robots"), [(0.05, ""), (0, "User-agent: *\nCrawl-delay: 0.05")])
def test_the_delay_holds_across_threads(server, delay, robots):
    server.routes |= {"/robots.txt": robots, "/a": "page"}
    start = time.monotonic()
    with new_fetcher(delay=delay) as fetcher, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: fetcher.fetch(server.origin + "/a", {server.host}), range(4)))
    assert len(server.times) == 5
    assert all(moment - start >= 0.05 * turn for turn, moment in enumerate(server.times))


def test_waits_as_long_as_retry_after_says(server):
    server.routes["/a"] = [(429, {"Retry-After": "1"}), "page"]
    assert fetch(server, "/a") == b"page"
    assert server.times[2] - server.times[1] >= 1


def test_leaves_a_host_that_asks_for_a_long_pause(server):
    server.routes["/a"] = (503, {"Retry-After": formatdate(time.time() + 7200, usegmt=True)})
    with pytest.raises(FetchError, match="asks for a pause"):
        fetch(server, "/a")
    assert server.paths.count("/a") == 1


def test_backs_off_on_server_errors_but_does_not_retry_a_refusal(server):
    server.routes |= {"/a": [500, (503, {"Retry-After": "soon"}), "page"], "/b": 403}
    assert fetch(server, "/a", backoff=0.05) == b"page"
    assert server.times[2] - server.times[1] >= 0.05
    assert server.times[3] - server.times[2] >= 0.1
    with pytest.raises(FetchError, match="403"):
        fetch(server, "/b")
    assert server.paths.count("/b") == 1


def test_gives_up_on_a_host_that_keeps_failing(server):
    server.routes["/a"] = 500
    with new_fetcher(retries=0) as fetcher:
        for attempt in range(MAX_FAILURES + 2):
            with pytest.raises(FetchError, match="500" if attempt < MAX_FAILURES else "is down"):
                fetcher.fetch(server.origin + "/a", {server.host})
    assert server.paths.count("/a") == MAX_FAILURES


@pytest.mark.parametrize("target", ["http://{other}/x", "//{other}/x", "http://{own}@{other}/x", "ftp://{other}/x"])
def test_redirects_never_leave_the_sites_hosts(server, new_server, target):
    other = new_server()
    server.routes["/a"] = (302, {"Location": target.format(own=server.host, other=other.host)})
    with pytest.raises(FetchError, match=r"not among the site's hosts|not a web address"):
        fetch(server, "/a")
    assert not other.paths


def test_follows_redirects_between_the_sites_hosts_but_not_in_circles(server, new_server):
    other = new_server()
    other.routes["/%E5%86%9B"] = "page"
    server.routes["/a"] = (301, {"Location": f"{other.origin}/军".encode().decode("latin-1")})
    server.routes["/loop"] = (302, {"Location": "/loop"})
    with new_fetcher() as fetcher:
        assert fetcher.fetch(server.origin + "/a", {server.host, other.host}).body == b"page"
    with pytest.raises(FetchError, match="too many redirects"):
        fetch(server, "/loop")


def test_the_size_limit_counts_decompressed_bytes(server):
    server.routes["/a"] = lambda request: request.reply(200, gzip.compress(bytes(10**6)), {"Content-Encoding": "gzip"})
    with pytest.raises(FetchError, match="over 10,000 bytes"):
        fetch(server, "/a", max_bytes=10_000)
    assert len(fetch(server, "/a")) == 10**6


@pytest.mark.parametrize("opening", [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\n"])
def test_the_time_limit_covers_a_trickle(server, opening):
    def trickle(request):
        request.close_connection = True
        request.wfile.write(opening)
        for _ in range(100):
            request.wfile.write(b"x")
            time.sleep(0.03)

    server.routes["/a"] = trickle
    with pytest.raises(FetchError, match="timed out"):
        fetch(server, "/a", timeout=0.4, retries=0)


@pytest.mark.parametrize(
    ("link", "url"),
    [
        (" ../b.html#top", "http://site.invalid/b.html"),
        ("//SITE.invalid", "http://site.invalid/"),
        ("军 事?a=1", "http://site.invalid/list/%E5%86%9B%20%E4%BA%8B?a=1"),
        ("javascript:void(0)", None),
        ("http://[broken/", None),
    ],
)
def test_resolve(link, url):
    assert resolve("http://site.invalid/list/index.html", link) == url


@pytest.mark.parametrize(
    ("name", "is_ours"),
    [("News", False), ("perturb", False), ("crawler", False), ("PerturbLab", True), ("perturblab/2 # us", True)],
)
def test_only_a_group_for_our_product_token_is_ours(server, name, is_ours):
    server.routes |= {"/robots.txt": f"User-agent: *\rDisallow: /\r\rUser-agent: {name}\rAllow: /", "/a": "page"}
    with suppress(FetchError):
        fetch(server, "/a")
    assert ("/a" in server.paths) == is_ours


def test_any_2xx_robots_txt_counts_also_on_another_host(server, new_server):
    other = new_server()
    other.routes["/rules"] = lambda request: request.reply(203, b"User-agent: *\nDisallow: /b")
    server.routes |= {"/robots.txt": (301, {"Location": f"{other.origin}/rules"}), "/a": "page"}
    assert fetch(server, "/a") == b"page"
    with pytest.raises(FetchError, match="forbidden by robots"):
        fetch(server, "/b")


def test_a_public_sites_robots_txt_cannot_lead_into_our_network(server, new_server, monkeypatch):
    other = new_server()
    monkeypatch.setattr("perturblab.news.crawler.fetch.is_private", lambda url: host_of(url) != server.host)
    server.routes["/robots.txt"] = (301, {"Location": f"{other.origin}/rules"})
    with pytest.raises(FetchError, match="private address"):
        fetch(server, "/a")
    assert is_private(other.origin)
    assert not other.paths


@pytest.mark.parametrize("robots", [204, 403, (302, {"Location": "/robots.txt"})])
def test_an_empty_or_unavailable_robots_txt_allows_everything(server, robots):
    server.routes |= {"/robots.txt": robots, "/a": "page"}
    assert fetch(server, "/a") == b"page"
