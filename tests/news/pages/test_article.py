import json
import re
from contextlib import suppress
from difflib import SequenceMatcher

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perturblab.core.errors import InputError
from perturblab.news.pages.article import Article, extract_article, read_article
from perturblab.news.pages.markup import NoArticle
from perturblab.settings.news import Selectors

TITLE = "“海燕-2025”联合演习在银鸥湾举行"
PARAGRAPHS = [
    "岚西亚与卡维亚的海军1月6日在银鸥湾举行联合演习，双方共派出两艘护卫舰和一架巡逻机。",
    "演习分为三个阶段",
    "据介绍，课目包括编队机动、临检拿捕和夜间补给。指挥官赵旻喆说，两国将共同维护航道安全。",
    "这是两国第五次举行这项演习。去年的演习因为风暴提前结束，今年增加了海上搜救的内容。",
]
TEXT = "\n".join(PARAGRAPHS)
MENU = "".join(f'<li><a href="/{n}">第{n}频道今日要闻，点击查看</a></li>' for n in range(30))
COMMENTS = '<div class="comments">' + '<p><a href="/u">网友</a></p><p>写得很好，支持一下，希望和平。</p>' * 9 + "</div>"
BODIES = {
    "paragraphs": "".join(f"<p>\u3000\u3000{p[:3]}<b>{p[3:5]}</b>{p[5:]}</p>" for p in PARAGRAPHS),
    "breaks": "<br><br>&nbsp;&nbsp;".join(PARAGRAPHS),
    "divs": "".join(f"<div>{p}</div>" for p in PARAGRAPHS),
    "sections": "".join(f"<section><section><p><span>{p}</span></p></section></section>" for p in PARAGRAPHS),
    "halves": "<div><p>{}</p><p>{}</p></div><div><img src=a.jpg></div><div><p>{}</p><p>{}</p></div>".format(
        *PARAGRAPHS
    ),
    "table": f"<table><tr><td><font>{'<p>'.join(PARAGRAPHS)}</font></td></tr></table>",
}


def page(body=BODIES["paragraphs"], charset="utf-8", window=f"{TITLE}_军事频道_某某网", heading=f"<h1>{TITLE}</h1>"):
    return f"""<html><head><meta charset="{charset}"><title>{window}</title>
    <meta name="publishdate" content="2025-01-06"></head><body><ul>{MENU}</ul>
    <div>{heading}<div class="info">2025年01月06日 10:30 来源：某某网</div>
    <div class="text">{body}<p class="editor">（责任编辑：某某）</p><script>var note = "脚本，不是正文。"</script></div>
    {COMMENTS}</div><ul>{MENU}</ul><div class="footer">版权所有，未经许可，不得转载。</div></body></html>"""


@pytest.mark.parametrize("layout", BODIES)
def test_the_general_extractor_gives_the_body_alone(layout):
    assert extract_article(page(BODIES[layout]).encode()) == Article(TITLE, "2025-01-06", TEXT)


def test_teasers_do_not_outweigh_a_short_article():
    teaser = '<h3><a href="/{0}">新闻标题{0}</a></h3><p>这是第{0}条新闻的摘要，与正文无关，只是推荐。</p>'
    markup = page().replace(COMMENTS, f"</div><div>{''.join(map(teaser.format, range(12)))}")
    assert extract_article(markup.encode()).text == TEXT


@pytest.mark.parametrize(
    ("window", "heading"),
    [
        (f"{TITLE}-新闻中心-某某网", f"<h1>某某网</h1><div>{TITLE}</div>"),
        (f"{TITLE}--军事--某某网", f"<h1></h1><h1>{TITLE}</h1>"),
        (f"某某网 | {TITLE}", f"<h2>{TITLE}</h2>"),
        (f"{TITLE}-某某网", f'<div style="display: none">{TITLE}-某某网</div>'),
        ("某某网", f"<h1>{TITLE}</h1>"),
    ],
)
def test_the_title_comes_without_the_sites_name(window, heading):
    assert extract_article(page(window=window, heading=heading).encode()).title == TITLE


@pytest.mark.parametrize("damage", [b"", b"\xff", b"\xe6\xbc", b"\xd6"])
@pytest.mark.parametrize("declared", ["utf-8", "gb2312"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk"])
def test_a_wrong_declaration_or_a_bad_byte_makes_no_difference(encoding, declared, damage):
    markup = page(charset=declared).encode(encoding).replace(b"<body>", b"<!-- " + damage + b" --><body>")
    assert extract_article(markup, Selectors(text=".text p", drop=".editor")) == Article(TITLE, "2025-01-06", TEXT)


@pytest.mark.parametrize(
    ("text", "encoding", "declaration"),
    [
        ("兩國海軍今天在海灣舉行聯合演習，雙方共派出兩艘護衛艦和一架巡邏機。", "big5", ""),
        ("两国海军今天在海湾举行联合演习，双方共派出两艘护卫舰。", "gbk", ""),
        ("演习", "gbk", "<meta charset=gb2312>"),
        ("演习", "utf-16", "<meta charset=gb2312>"),
        ("两国海军", "utf-8", "<meta charset=iso-8859-1>"),
        ("The fleet’s Admiral Schröder", "cp1252", "<meta charset=iso-8859-1>"),
        ("Учения флота", "cp1251", "<meta charset=windows-1251>"),
    ],
)
def test_other_encodings_and_short_pages(text, encoding, declaration):
    assert extract_article(f"{declaration}<p>{text}</p>".encode(encoding), Selectors(text="p")).text == text


def test_text_under_thousands_of_unclosed_tags_is_read():
    assert extract_article(f"{'<div>' * 3000}正文。".encode(), Selectors(text="body")).text == "正文。"


@pytest.mark.parametrize("selectors", [Selectors(), Selectors(text=".text")], ids=["general", "selectors"])
@pytest.mark.parametrize(
    "entry",
    [
        '<li>(2025-01-06 10:{0:02})[国际] <a href="/{0}">第{0}场演习开幕，两国派出舰艇</a></li>',
        '<h3><a href="/{0}">第{0}场联合演习开幕</a></h3><p>两国海军在第{0}号海区举行演习，共派出两艘护卫舰。</p>',
    ],
    ids=["headlines", "teasers"],
)
def test_a_list_of_articles_is_no_article(entry, selectors):
    with pytest.raises(NoArticle):
        extract_article(page("".join(map(entry.format, range(12)))).replace(COMMENTS, "").encode(), selectors)


def test_a_short_article_with_many_links_under_it_is_one():
    markup = page(f"<p>{PARAGRAPHS[0]}</p><ul>{MENU}</ul>").encode()
    assert extract_article(markup, Selectors(text=".text")).text.startswith(PARAGRAPHS[0])


def test_selectors_read_nested_matches_once_and_drop_what_they_are_told():
    selectors = Selectors(title="h1", date=".info", text=".text, .text p", drop=".editor")
    broken = page().replace("<div>", "</body></html><div>", 1)
    assert extract_article(broken.encode(), selectors) == Article(TITLE, "2025-01-06", TEXT)
    with pytest.raises(NoArticle, match="layout"):
        extract_article(page().encode(), Selectors(text=".story"))


PIECES = [
    "<p>",
    "</p>",
    "<a href=x>",
    "<td>",
    "<h1>",
    "<title>",
    "</html>",
    "<frameset>",
    "<!--",
    "正文，很长。",
    "&#0;",
    "\x01",
]


@given(st.binary(max_size=50) | st.lists(st.sampled_from(PIECES)).map(lambda pieces: "".join(pieces).encode()))
def test_any_bytes_give_an_article_or_a_reason(markup):
    with suppress(NoArticle):
        assert extract_article(markup).text.strip()


def test_the_command_prints_json(cli, tmp_path):
    (tmp_path / "新 闻.html").write_bytes(page().encode("gbk"))
    result = cli("article", tmp_path / "新 闻.html")
    assert (json.loads(result.stdout), result.stderr) == ({"title": TITLE, "date": "2025-01-06", "text": TEXT}, "")


@pytest.mark.parametrize(("size", "message"), [(0, "no article text"), (10_000_001, "too large")])
def test_an_empty_or_huge_file_is_refused(tmp_path, size, message):
    (tmp_path / "page.html").write_bytes(b" " * size)
    with pytest.raises(InputError, match=message):
        read_article(tmp_path / "page.html")


def letters(text):
    return re.sub(r"[\W_]+", "", text)


def test_saved_pages_match_their_sources_answers(real_data):
    answers = sorted((real_data / "pages").glob("*.expected.json"))
    assert answers
    for path in answers:
        expected = json.loads(path.read_bytes())
        article = read_article(path.with_name(path.name.replace("expected.json", "html")))
        if fundus := expected.get("V1"):
            paragraphs = [p for section in fundus["body"]["sections"] for p in section["paragraphs"]]
            expected = {"title": fundus["title"].partition("--")[0], "text": "".join(paragraphs)}
        assert article.title == expected.get("title", article.title).strip(), path
        assert article.date == expected.get("date", expected.get("publish_time", article.date))[:10], path
        if text := expected.get("text", expected.get("content")):
            # Some answers are another extractor's output, and include a recommended story.
            assert SequenceMatcher(None, letters(text), letters(article.text), autojunk=False).ratio() > 0.9, path
        assert all(part in article.text for part in expected.get("with", [])), path
        assert not any(part in article.text for part in expected.get("without", [])), path


def test_saved_pages_survive_a_bad_byte_and_saved_lists_are_refused(real_data):
    for path in sorted((real_data / "pages").glob("*.html")):
        if path.name.startswith("list_"):
            with pytest.raises(InputError):
                read_article(path)
        else:
            damaged = path.read_bytes().replace(b"</title>", b"</title><!-- \xff -->", 1)
            assert extract_article(damaged) == read_article(path), path
