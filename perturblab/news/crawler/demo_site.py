"""The demo's fictional news site: rendered from a corpus file, served on loopback, and crawled like any other."""

import re
from collections.abc import Sequence
from html import escape
from pathlib import Path

from perturblab.news.corpus_file import read_corpus_file
from perturblab.news.crawler.crawl import crawl
from perturblab.news.crawler.loopback import QuietHandler, serve
from perturblab.news.snapshot import Document, Snapshot, stable_id
from perturblab.settings.news import DEMO_HOST, NewsSettings

_PER_PAGE = 20
_LAYOUT = """<!DOCTYPE html>
<html lang="zh-CN"><head><meta charset="utf-8"><title>{title}_虚构防务网</title></head><body>
<div class="menu"><a href="/">首页</a> <a href="/news/">军事</a> <a href="/private/login.html">登录</a></div>
<div class="main">{main}</div>
<div class="footer"><p>本站所有文章均由模型撰写，国家、人物和事件纯属虚构。</p><a href="/about.html">关于我们</a></div>
</body></html>"""
_ARTICLE = """<h1>{title}</h1><div class="info"><span class="date">{date}</span> 来源：虚构防务网</div>
<div class="content">{paragraphs}<div class="share">分享到：<a href="/share">微博</a></div></div>"""


def crawl_with_demo(settings: NewsSettings, archive_folder: Path, previous: Snapshot | None = None) -> Snapshot:
    """Crawl, serving the demo site meanwhile if it is among the sites."""
    demo_sites = {name: site for name, site in settings.sites.items() if DEMO_HOST in site.all_hosts}
    if not (demo_sites and settings.demo_articles):
        return crawl(settings, archive_folder, previous=previous)
    documents = list(read_corpus_file(settings.demo_articles))
    # The archive never fetches an article twice, so an edited file is published at new addresses, and only they count.
    edition = stable_id(repr(documents))[:8]
    pages = render_site(documents, edition)
    current = {
        name: site.model_copy(update={"articles": re.compile(f"^(?=.*/{edition}/).*(?:{site.articles.pattern})")})
        for name, site in demo_sites.items()
    }

    class Handler(QuietHandler):
        def do_GET(self) -> None:
            kind = "text/plain" if self.path.endswith(".txt") else "text/html"
            self.reply(200 if self.path in pages else 404, pages.get(self.path, "").encode(), {"Content-Type": kind})

    with serve(Handler) as origin:
        return crawl(
            settings.model_copy(update={"sites": settings.sites | current}),
            archive_folder,
            {DEMO_HOST: origin},
            previous,
        )


def render_site(documents: Sequence[Document], edition: str) -> dict[str, str]:
    """The site's pages by path: robots.txt, the articles, and their list, newest first."""
    pages = {"/robots.txt": "User-agent: *\nDisallow: /private/\n"}
    items = []
    for number, document in enumerate(documents, 1):
        path, title = f"/news/{edition}/{number:04}.html", escape(document.title)
        paragraphs = "".join(f"<p>\u3000\u3000{escape(line)}</p>\n" for line in document.text.split("\n"))
        article = _ARTICLE.format(title=title, date=escape(document.date or ""), paragraphs=paragraphs)
        pages[path] = _LAYOUT.format(title=title, main=article)
        items.append(f'<li><a href="{path}">{title}</a></li>')
    items.reverse()
    for number, start in enumerate(range(0, len(items), _PER_PAGE), 1):
        pager = f'<a href="index_{number + 1}.html">下一页</a>' if start + _PER_PAGE < len(items) else ""
        listing = f"<ul>{''.join(items[start : start + _PER_PAGE])}</ul>{pager}"
        pages["/news/" if number == 1 else f"/news/index_{number}.html"] = _LAYOUT.format(title="军事", main=listing)
    return pages
