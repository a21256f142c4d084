"""Loopback stand-ins for Xinhua, People's Daily and NetEase, in their layouts, with made-up articles and faults."""

import json
import random
import re
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import date, timedelta
from functools import cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from perturblab.core.json_records import read_json_records
from perturblab.news.crawler.loopback import QuietHandler, serve
from perturblab.news.pages.article import Article

ROOT = Path(__file__).parents[1]
_XINHUA, _PEOPLE, _NETEASE = range(3)
_ARTICLE_HOSTS = ("www.news.cn", "military.people.com.cn", "www.163.com")
_HOSTS = (*_ARTICLE_HOSTS, "www.people.com.cn", "war.163.com", "temp.163.com")
_PER_PAGE = 70
_MENU = "".join(f'<li class="item"><a href="/channel/{n}/" target="_blank">第{n}频道</a></li>' for n in range(400))
_FOOTER = (
    '<div class="foot"><p>版权所有，未经书面授权禁止使用。</p></div><script>var share = "分享";</script></body></html>'
)
_LAYOUTS = (
    '<html><head><meta charset="utf-8"><div id="stats"></div><meta name="publishdate" content="{date}">'
    '<title>{title}-新华网</title></head><body><ul class="nav">{menu}</ul><h1><span class="title">{title}</span></h1>'
    '<div class="mobile"><h1><span class="title">{title}</span></h1></div><div id="detailContent">{body}</div>',
    '<html><head><meta charset="GB2312"><meta name="publishdate" content="{date}"><title>{title}--军事--人民网</title>'
    '</head><body><h1></h1><ul class="nav">{menu}</ul><h1>{title}</h1><div class="rm_txt_con">{body}'
    '<div class="edit">(责编：某某)</div><p class="paper_num">分享让更多人看到</p></div>',
    '<html><head><meta charset="utf-8"><title>{title}_网易订阅</title></head><body><ul class="nav">{menu}{menu}</ul>'
    '<h1 class="post_title">{title}</h1><div class="post_info">{date} 08:00:00 来源: <a href="/dy/">某报</a></div>'
    '<div class="post_body">{body}</div><ul class="side">{menu}</ul>',
)


@cache
def _syllables() -> list[str]:
    """Pairs of characters from the demo's articles, so that made-up text has the statistics of Chinese."""
    text = "".join(record["text"] for _, record in read_json_records(ROOT / "data/demo/articles.jsonl"))
    return re.findall("[一-龥]{2}", text)


def made_up_article(number: int) -> Article:
    """About 1,200 characters, the same for the same number."""
    rng = random.Random(number)

    def clause() -> str:
        return "".join(rng.choices(_syllables(), k=12))

    paragraphs = ("，".join(clause() for _ in range(6)) + "。" for _ in range(rng.randint(4, 12)))
    return Article(clause(), (date(2020, 1, 1) + timedelta(number // 10)).isoformat(), "\n".join(paragraphs))


class MockSites:
    """Article n is on site n % 3; raise `count` to publish more.

    With `stall` set, one article in 20 at first answers 429 or 500, stalls that long or breaks off, and the lists hold
    dead links.
    """

    def __init__(self, count: int, latency: float, stall: float | None) -> None:
        self.count, self._latency, self._stall = count, latency, stall
        self.origins: dict[str, str] = {}
        self.delivered: Counter[int] = Counter()
        self.faults: dict[int, str] = {}
        self._lock = threading.Lock()

    def params(self, **fetch: Any) -> dict[str, Any]:
        """The paper profile's sites with every host replaced by its mock, as the `news` section of params.yaml."""
        text = json.dumps(YAML(typ="safe").load(ROOT / "profiles/paper.yaml")["news"]["sites"])
        sites = json.loads(re.sub(r'https?://([^/"]+)', lambda host: self.origins[host[1]], text))
        for site in sites.values():
            site["hosts"] = [self.origins[host].removeprefix("http://") for host in site.get("hosts", [])]
        return {"sites": sites, "articles_per_crawl": 10**6, "fetch": {"delay": 0} | fetch}

    def start_crawl(self, folder: Path, **fetch: Any) -> subprocess.Popen[bytes]:
        """Run the crawl stage in `folder`; it writes archive/ and crawl/ there."""
        (folder / "params.yaml").write_text(json.dumps({"news": self.params(**fetch)}))
        stage = f"import sys, runpy; sys.path[0] = {str(ROOT)!r}; runpy.run_module('stages.crawl', run_name='__main__')"
        return subprocess.Popen([sys.executable, "-c", stage, "archive", "crawl"], cwd=folder)

    def url(self, number: int) -> str:
        paths = (f"milpro/20200101/{number:032x}/c", f"n1/2020/0101/c1011-{number}", f"dy/article/A{number}")
        return f"{self.origins[_ARTICLE_HOSTS[number % 3]]}/{paths[number % 3]}.html"

    def answer(self, request: QuietHandler, host: str) -> None:
        time.sleep(self._latency)
        if match := re.search(r"/([0-9a-f]{32})/|(?:c1011-|article/A)(\d+)", request.path):
            self._answer_article(request, int(match[1], 16) if match[1] else int(match[2]))
        elif page := self._list_page(host, request.path):
            request.reply(200, page.encode("utf-8" if host == "www.news.cn" else "gbk"))
        else:
            request.reply(404)

    def _answer_article(self, request: QuietHandler, number: int) -> None:
        if number >= self.count:
            request.reply(404)
        elif self._stall and number % 20 == 0 and number not in self.faults:
            fault = self.faults[number] = ("429", "500", "stall", "cut")[number // 20 % 4]
            time.sleep(self._stall if fault == "stall" else 0)
            request.close_connection = not fault.isdigit()
            if fault == "cut":
                request.reply(200, b"<html>", {"Content-Length": "9999"})
            elif fault.isdigit():
                request.reply(int(fault), headers={"Retry-After": "1" if number % 1600 == 800 else "0"})
        else:
            article = made_up_article(number)
            body = "".join(f"<p>\u3000\u3000{paragraph}</p>" for paragraph in article.text.split("\n"))
            page = _LAYOUTS[number % 3].format(title=article.title, date=article.date, body=body, menu=_MENU) + _FOOTER
            request.reply(200, page.encode("gbk" if number % 3 == _PEOPLE else "utf-8"))
            with self._lock:
                self.delivered[number] += 1

    def _list_page(self, host: str, path: str) -> str | None:
        if path == "/robots.txt":
            return None if host.endswith("163.com") else "User-agent: *\nDisallow: /channel/\n"
        if host == "www.news.cn":
            return _html_list(self._links(_XINHUA))
        if host == "www.people.com.cn":
            items = "".join(f"<item><title>新闻</title><link>{url}</link></item>" for url in self._links(_PEOPLE)[:30])
            return f'<?xml version="1.0" encoding="gbk"?><rss version="2.0"><channel>{items}</channel></rss>'
        if host == "war.163.com":
            return _html_list([f"{url}?clickfrom=w_war" for url in self._links(_NETEASE)[:30]])
        page = int(match[1]) if (match := re.search(r"(\d+)\.\w+$", path)) else 1
        is_people = host == "military.people.com.cn"
        if not (links := self._links(_PEOPLE if is_people else _NETEASE)[(page - 1) * _PER_PAGE : page * _PER_PAGE]):
            return None
        entries = [{"title": "新闻", "docurl": url, "time": "01/01/2020 08:00:00"} for url in links]
        return _html_list(links) if is_people else f"data_callback({json.dumps(entries, ensure_ascii=False)})"

    def _links(self, site: int) -> list[str]:
        links = []
        for number in reversed(range(site, self.count, 3)):
            links.append(self.url(number))
            if self._stall and number % 50 == 0:
                links.append(self.url(number + 3_000_000))
        return links


def _html_list(links: list[str]) -> str:
    anchors = "".join(f'<a href="{url}">军事新闻</a>' for url in links)
    return f'<html><body><ul>{_MENU}</ul><div class="hidden">{anchors}</div>{_FOOTER}'


@contextmanager
def mock_sites(count: int, latency: float = 0, stall: float | None = None) -> Iterator[MockSites]:
    sites = MockSites(count, latency, stall)
    with ExitStack() as servers:
        for name in _HOSTS:

            class Handler(QuietHandler):
                def do_GET(self, host: str = name) -> None:
                    sites.answer(self, host)

            sites.origins[name] = servers.enter_context(serve(Handler))
        yield sites
