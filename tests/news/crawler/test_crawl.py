import sqlite3
from contextlib import closing

import pytest

from benchmarks.crawl import survive_faults
from benchmarks.news_mocks import mock_sites
from perturblab.core.errors import InputError
from perturblab.news.crawler.archive import open_archive
from perturblab.news.crawler.crawl import MAX_VISITS, crawl
from perturblab.news.snapshot import read_snapshot
from perturblab.settings.news import NewsSettings


def publish(server, numbers, layout="body"):
    """Articles /a/N, dated by N, listed newest first and two a page."""
    for n in numbers:
        server.routes[f"/a/{n}"] = (
            f"<h1>标题{n}</h1><time>2025年1月{n}日</time><div class={layout}><p>正文{n}。</p></div>"
        )
    listed = sorted((int(path[3:]) for path in server.routes if path.startswith("/a/")), reverse=True)
    for page, start in enumerate(range(0, len(listed), 2), 1):
        server.routes[f"/list/{page}"] = "".join(f'<a href="../a/{n}?from=list">x</a>' for n in listed[start:][:2])


def site(server, text=".body"):
    return {
        "lists": [{"url": f"{server.origin}/list/1", "more": f"{server.origin}/list/{{page}}"}],
        "articles": r"/a/\d+$",
        "selectors": {"title": "h1", "date": "time", "text": text},
    }


@pytest.fixture
def run(tmp_path):
    def run(as_of="one", limit=100, **sites):
        fetch = {"delay": 0, "retries": 0}
        return crawl(NewsSettings(sites=sites, as_of=as_of, articles_per_crawl=limit, fetch=fetch), tmp_path / "存 档")

    return run


def numbers(snapshot):
    return [int(document.title[2:]) for document in snapshot.documents]


def test_a_later_crawl_fetches_only_what_is_new_and_appends_it(server, run):
    publish(server, range(3, 15))
    first = run(news=site(server))
    assert numbers(first) == list(range(3, 15))
    assert (first.documents[0].date, first.documents[0].text, first.problems) == ("2025-01-03", "正文3。", {})
    publish(server, [15, 16])
    server.routes["/a/16"] = server.routes["/a/16"].replace("2025", "2019")
    server.paths.clear()
    second = run("two", news=site(server))
    assert second.documents[:12] == first.documents
    assert numbers(second)[12:] == [16, 15]
    assert sorted(server.paths) == ["/a/15", "/a/16", "/list/1", "/list/2", "/list/3", "/robots.txt"]


def test_the_limit_counts_pages_for_one_as_of_and_the_rest_waits(server, run):
    publish(server, range(1, 11))
    server.routes["/a/9"] = 404
    assert numbers(run(limit=3, news=site(server))) == [7, 8, 10]
    assert numbers(run(limit=3, news=site(server))) == [7, 8, 10]
    assert numbers(run("two", news=site(server))) == [7, 8, 10, 1, 2, 3, 4, 5, 6]


def test_what_failed_is_reported_and_comes_with_the_next_crawl(server, run):
    publish(server, range(1, 13))
    server.routes |= {"/list/5": 500, "/a/12": 503, "/a/11": 404, "/a/10": "<p>请输入验证码</p>"}
    first = run(news=site(server))
    assert numbers(first) == [1, 2, 5, 6, 7, 8, 9]
    for part in ("/list/5: HTTP 500", "/a/12: HTTP 503", "/a/11: not found", "/a/10: no article text"):
        assert part in first.problems["news"]
    publish(server, range(1, 13))
    second = run("two", news=site(server))
    assert (numbers(second)[7:], second.problems) == ([3, 4, 10, 11, 12], {})


def test_a_dead_link_is_not_tried_for_ever(server, run):
    publish(server, [1, 2])
    server.routes["/a/2"] = 404
    for day in range(MAX_VISITS + 2):
        run(str(day), news=site(server))
    assert server.paths.count("/a/2") == MAX_VISITS


@pytest.mark.parametrize(
    ("routes", "reason"),
    [
        ({"/robots.txt": 500}, "HTTP 500"),
        ({"/list/1": "<p>改版了</p>"}, "no article links"),
        ({"/a/1": "<p>x"}, "layout"),
    ],
)
def test_a_site_without_articles_is_an_error_that_names_it(server, new_server, run, routes, reason):
    broken = new_server()
    publish(server, [2])
    publish(broken, [1])
    broken.routes |= routes
    with pytest.raises(InputError, match=f"broken: .*{reason}") as error:
        run(good=site(server), broken=site(broken))
    assert "good" not in str(error.value)
    assert numbers(run(good=site(server))) == [2]
    assert server.paths.count("/a/2") == 1


def test_a_new_layout_is_reported_and_new_selectors_lose_and_refetch_nothing(server, run):
    publish(server, [1, 2])
    run(news=site(server))
    publish(server, [3], layout="story")
    stale = run("two", news=site(server))
    assert numbers(stale) == [1, 2]
    assert "has the layout changed?" in stale.problems["news"]
    fixed = run("two", news=site(server, ".story"))
    assert ([d.text for d in fixed.documents], fixed.problems) == (["正文1。", "正文2。", "正文3。"], {})
    assert server.paths.count("/a/3") == 1


def test_only_configured_sites_are_returned_and_the_others_stay_archived(server, new_server, run):
    other = new_server()
    publish(server, [1])
    publish(other, [2])
    assert numbers(run(news=site(server))) == [1]
    assert numbers(run(news=site(other))) == [2]
    assert run().documents == []
    server.routes = {"/robots.txt": 500}
    back = run(renamed=site(server))
    assert [(document.site, document.text) for document in back.documents] == [("renamed", "正文1。")]
    assert "HTTP 500" in back.problems["renamed"]


def test_links_to_other_hosts_are_not_followed(server, new_server, run):
    other = new_server()
    publish(server, [1])
    server.routes["/list/1"] += f'<a href="{other.origin}/a/2">x</a>'
    assert numbers(run(news=site(server))) == [1]
    assert not other.paths


def test_the_three_sites_survive_faults_and_a_kill_and_give_the_same_order(tmp_path):
    figures = survive_faults(240, tmp_path, timeout=0.5)
    assert (figures["lost_or_misread"], figures["doubled"]) == (0, 0)
    assert figures["before_kill"] < 240
    assert set(figures["faults"]) == {"429", "500", "stall", "cut"}
    assert figures["fetched_twice"] < 30
    with mock_sites(240) as sites:
        calm = crawl(NewsSettings(**sites.params()), tmp_path / "calm")
    assert calm.problems == {}
    for name in ("xinhua", "people", "netease"):  # between sites, ties go by address, and the mocks' ports differ
        texts = [[d.text for d in s.documents if d.site == name] for s in (calm, read_snapshot(tmp_path / "crawl"))]
        assert texts[0] == texts[1]


def test_an_archive_that_is_in_use_newer_or_damaged_is_refused(tmp_path):
    def refused(reason):
        with pytest.raises(InputError, match=reason), open_archive(tmp_path):
            pass

    for _ in range(2):
        with open_archive(tmp_path):
            refused("another crawl")
    with closing(sqlite3.connect(tmp_path / "pages.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    refused("version 99")
    (tmp_path / "pages.sqlite").write_text("something else" * 100)
    refused("unusable archive")
    assert (tmp_path / "pages.sqlite").read_text() == "something else" * 100
