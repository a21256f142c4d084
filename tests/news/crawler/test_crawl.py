import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from benchmarks.crawl import survive_faults
from benchmarks.news_mocks import mock_sites
from perturblab.core.errors import InputError
from perturblab.news.crawler.archive import open_archive
from perturblab.news.crawler.articles import MAX_VISITS
from perturblab.news.crawler.crawl import crawl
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
    def run(as_of="one", limit=100, previous=None, archive="存 档", **sites):
        fetch = {"delay": 0, "retries": 0, "timeout": 3}
        settings = NewsSettings(sites=sites, as_of=as_of, articles_per_crawl=limit, fetch=fetch)
        return crawl(settings, tmp_path / archive, previous=previous)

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
    refused("version is 99")
    (tmp_path / "pages.sqlite").write_text("something else" * 100)
    refused("unusable archive")
    assert (tmp_path / "pages.sqlite").read_text() == "something else" * 100


def texts(snapshot):
    return [document.text for document in snapshot.documents]


def part(text, pager="", title="标题1"):
    return f"<h1>{title}</h1><div class=body><p>{text}</p><div>{pager}</div></div>"


@pytest.mark.parametrize(
    "pages",
    [
        {"1": '<a href="1_2">2</a> <a href="1_2">下一页</a>', "1_2": '<a href="1_3">下一页 &gt;</a>', "1_3": ""},
        {"1": '【1】<a href="1-2">【2】</a><a href="1-3">【3】</a>', "1-2": '<a href="1-3"><img></a>', "1-3": ""},
        {"1": '<a href="1?page=2">2</a>', "1?page=2": '<a href="?page=3">3</a>', "1?page=3": '<a href="1">下一页</a>'},
        {"1": '<a href="7">下一页</a>', "7": '<a href="8">下一页</a>', "8": '<a href="2">下一页</a>'},
    ],
    ids=["next", "numbers", "query-and-loop", "own-addresses-and-then-another-article"],
)
def test_an_article_on_several_pages_is_kept_whole(server, run, pages):
    publish(server, [1, 2])
    server.routes |= {
        f"/a/{name}": part(text, pager) for (name, pager), text in zip(pages.items(), "甲乙丙", strict=True)
    }
    assert sorted(texts(run(limit=2, news=site(server)))) == ["正文2。", "甲\n乙\n丙"]
    server.paths.clear()
    assert sorted(texts(run("two", news=site(server)))) == ["正文2。", "甲\n乙\n丙"]
    assert not [path for path in server.paths if path.startswith("/a/")]


def test_a_later_page_that_fails_is_reported_and_added_by_the_next_crawl(server, run):
    publish(server, [1])
    server.routes["/a/1"] = (302, {"Location": "/moved/x.html"})
    server.routes["/moved/x.html"] = part("", '<a href="x_2.html">下一页</a>')
    server.routes["/moved/x_2.html"] = part("甲", '<a href="x_3.html">下一页</a>', "标题1（2）")
    server.routes["/moved/x_3.html"] = [500, "<p>请输入验证码", part("乙")]
    for day, problem in enumerate(["x_3.html: HTTP 500", "x_3.html: no article text"]):
        snapshot = run(str(day), news=site(server))
        assert texts(snapshot) == ["甲"]
        assert problem in snapshot.problems["news"]
    last = run("last", news=site(server))
    assert (texts(last), last.problems) == (["甲\n乙"], {})


def test_a_pager_that_a_script_draws_is_followed(server, run):
    server.routes["/list/1"] = '<a href="/a/t1.html">x</a>'
    for index, (name, text) in enumerate({"t1": "甲", "t1_1": "乙", "t1_2": "丙"}.items()):
        server.routes[f"/a/{name}.html"] = part(text, f'<script>createPageHTML(3, {index}, "t1", "html");</script>')
    snapshot = run(news=site(server) | {"articles": "/a/t"})
    assert (texts(snapshot), snapshot.problems) == (["甲\n乙\n丙"], {})


def test_daily_bulletins_of_one_title_stay_apart(server, run):
    publish(server, [1, 2])
    server.routes["/a/1"] += '<a href="2">下一页</a>'
    server.routes["/a/2"] = server.routes["/a/2"].replace("标题2", "标题1")
    assert texts(run(news=site(server))) == ["正文1。", "正文2。"]


def test_a_withdrawn_page_does_not_mark_its_site_for_ever(server, run):
    publish(server, [1, 2])
    server.routes["/a/2"] = 403
    assert run(news=site(server)).failed == ["news"]
    server.routes["/list/1"] = '<a href="/a/1">x</a>'
    later = run("two", news=site(server))
    assert (later.failed, "/a/2: HTTP 403" in later.problems["news"]) == ([], True)


def test_the_servers_charset_is_used_and_archived(server, run):
    publish(server, [1])
    page, headers = part("Да").encode("cp1251", "ignore"), {"Content-Type": "text/html; charset=windows-1251"}
    server.routes["/a/1"] = lambda request: request.reply(200, page, headers)
    assert texts(run(news=site(server))) == texts(run(news=site(server))) == ["Да"]


def test_escapes_in_a_script_list_are_read(server, run):
    server.routes["/list.js"] = (
        r"""f([{"u": "\u002Fa\u002f1?x=1\u0026y=2"}, {h: "<a href=\"\/a\/2?x=1\x26amp;y=2\">"}])"""
    )
    server.routes |= {"/a/1?x=1&y=2": part("甲"), "/a/2?x=1&y=2": part("乙")}
    script = {"lists": [{"url": f"{server.origin}/list.js", "format": "script"}], "articles": "/a/"}
    assert texts(run(news=site(server) | script)) == ["甲", "乙"]


def unpublish(server, numbers):
    for path in [*(f"/a/{n}" for n in numbers), *(path for path in server.routes if path.startswith("/list"))]:
        del server.routes[path]


@pytest.mark.parametrize("archive", ["absent", "behind"])
def test_articles_of_the_previous_output_stay_whatever_the_archive_holds(server, new_server, run, archive):
    publish(server, [4])
    run(archive="behind", news=site(server))
    publish(server, range(1, 6))
    pulled = run(news=site(server))
    unpublish(server, [1, 2, 3])
    publish(server, [6])
    server.paths.clear()
    grown = run("two", previous=pulled, archive=archive, news=site(server))
    assert (grown.documents[:5], numbers(grown)[5:], grown.problems) == (pulled.documents, [6], {})
    assert grown.new == [grown.documents[5].id]
    assert [path for path in server.paths if path.startswith("/a/")] == ["/a/6"]
    emptied = run("two", previous=grown, archive=archive)
    assert emptied.documents == []
    assert sorted(numbers(run("two", previous=emptied, archive=archive, news=site(server)))) == [1, 2, 3, 4, 5, 6]


def test_new_selectors_reach_articles_whose_pages_this_archive_lacks(server, run):
    publish(server, [1, 2, 3])
    pulled = run(news=site(server, "h1"))
    unpublish(server, [1])
    publish(server, [])
    server.routes["/a/2"] = [500, server.routes["/a/2"]]
    first = run("two", previous=pulled, archive="clone", news=site(server))
    assert texts(first) == ["标题1", "标题2", "正文3。"]
    second = run("three", previous=first, archive="clone", news=site(server))
    assert (texts(second), second.new, second.problems) == (["标题1", "正文2。", "正文3。"], [], {})


@pytest.mark.parametrize(
    ("routes", "level"),
    [
        ({"/list/1": 500}, "ERROR"),
        ({"/list/1": 403}, "ERROR"),
        ({"/a/2": 403}, "ERROR"),
        ({"/a/2": lambda request: time.sleep(3.2)}, "ERROR"),
        ({f"/a/{n}": "<p>请输入验证码" for n in (2, 3, 4)}, "ERROR"),
        ({"/a/2": 404, "/a/3": "<video>"}, "WARNING"),
    ],
)
def test_a_site_that_fails_stands_out_from_one_with_a_dead_link(server, run, caplog, routes, level):
    publish(server, [1])
    first = run(news=site(server))
    publish(server, [2, 3, 4])
    server.routes |= routes
    assert run("two", previous=first, news=site(server)).failed == ["news"] * (level == "ERROR")
    assert [record.levelname for record in caplog.records if "site news" in record.message] == [level]


@pytest.mark.parametrize("kept", ["archive", "output"])
def test_what_version_0_1_stored_opens_and_its_cut_article_is_completed(server, tmp_path, kept):
    released = Path(__file__).parents[2] / "released/crawl"
    old = read_snapshot(released / "output")
    assert (numbers(old), list(old.problems)) == ([1, 2, 3], ["news"])
    if kept == "archive":
        shutil.copytree(released / "archive", tmp_path, dirs_exist_ok=True)
    sites = {"news": site(server) | {"lists": [{"url": "http://old.invalid/list"}]}}

    def run(as_of):
        previous = old if kept == "output" else None
        return crawl(NewsSettings(sites=sites, as_of=as_of), tmp_path, {"old.invalid": server.origin}, previous)

    assert run("two").documents == old.documents
    server.routes["/a/3"] = part(old.documents[2].text, '<a href="3_2">下一页</a>', "标题3")
    server.routes["/a/3_2"] = part("续")
    assert texts(run("three")) == [*texts(old)[:2], f"{old.documents[2].text}\n续"]
