from pathlib import Path

from perturblab.core.files import write_json_lines
from perturblab.core.json_records import read_json_records
from perturblab.news.crawler.demo_site import crawl_with_demo
from perturblab.settings.news import NewsSettings

ARTICLES = Path(__file__).parents[3] / "data/demo/articles.jsonl"
SITE = {
    "lists": [{"url": "http://demo.invalid/news/", "more": "http://demo.invalid/news/index_{page}.html"}],
    "articles": r"/news/\w+/\d+\.html$",
    "selectors": {"title": "h1", "date": ".date", "text": ".content p"},
}


def crawl_demo(articles, archive):
    return crawl_with_demo(NewsSettings(demo_articles=articles, sites={"demo": SITE}), archive)


def test_the_crawl_gives_back_the_demo_articles_exactly(tmp_path):
    snapshot = crawl_demo(ARTICLES, tmp_path)
    expected = sorted((r["title"], r["date"], r["text"]) for _, r in read_json_records(ARTICLES))
    assert sorted((d.title, d.date, d.text) for d in snapshot.documents) == expected
    assert snapshot.problems == {}


def test_an_edited_file_gives_what_a_fresh_archive_would(tmp_path):
    path = tmp_path / "articles.jsonl"
    for text in ("旧文。", "<b>新文</b> & 😀\n第二段。"):
        write_json_lines(path, [{"title": "<标题>", "date": "2025-01-01", "text": text}])
        snapshot = crawl_demo(path, tmp_path / "old")
        assert [(d.title, d.text) for d in snapshot.documents] == [("<标题>", text)]
    assert snapshot == crawl_demo(path, tmp_path / "fresh")
