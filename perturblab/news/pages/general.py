"""The title, date and text of a page that has no selectors, on trafilatura and htmldate.

On Chinese portals trafilatura finds the article but often keeps comments and rankings with it, or runs its paragraphs
together. So its text serves as a vote, and paragraphs are read from the part of the page where votes are densest.
"""

import re
from collections import defaultdict
from difflib import SequenceMatcher
from itertools import dropwhile, islice

from lxml import html
from turbohtml import Document, Element, Node

from perturblab.news.pages.markup import Line, ListPage, lines, tidy
from perturblab.news.pages.paging import is_list, is_pager

_NOT_WORDS = re.compile(r"[\W_]+")
_SENTENCE = re.compile(r"[。，；！？]|[.,;!?](?:\s|$)")
_TITLE_BREAK = re.compile(r"[_|｜]|--|\s[-–—]\s|(?:-[^\d\s，-]{2,10})+$")
_SEPARATOR = re.compile(r"\s*(?:[-–—_|｜]|$)")
_PAGE_FURNITURE = re.compile(
    r"""\W*(?:
        (?:责任编辑|责编|编辑|来源|本文来源|发布时间|最后更新|字号|字体|上一篇|下一篇|(?:免责|版权|特别)声明)\s*[:：]
      | (?:纠错|打印|关闭|返回顶部)\W*$
      | 分享[^，。]{0,10}$
      | \d{4}[-/.年]\d\d?[-/.月]\d\d?日?\s*\d\d:\d\d[^，。]*$
    )""",
    re.VERBOSE,
)
_CLUTTER_COST = 5  # in characters of prose, for each line that is not part of the article
_AFTER_LINK = 0.3  # prose under a link is mostly a teaser, or a comment under its author's name
_NARROWNESS = 0.9  # a wider element must add a tenth more prose to be preferred
_TEASER_DEPTH = 4  # of elements, below its list
_LONGEST_TITLE = 300
_LONGEST_LABEL = 3  # of a button


def find_title(tree: Document, body: Element) -> str:
    """The headline as the page shows it; the window's title, less the site's name, says which line that is."""
    window = tidy(title.text if (title := tree.select_one("title")) else "")[:_LONGEST_TITLE]
    stem = _without_site_name(window)
    headings = [" ".join(line.text for line in lines(h1))[:_LONGEST_TITLE] for h1 in tree.select("h1")[:20]]
    for heading in headings:
        if heading and SequenceMatcher(None, heading, stem).ratio() > 0.6:
            return heading
    shown = [
        line.text
        for line in lines(body)
        if window.startswith(line.text) and _SEPARATOR.match(window, len(line.text)) and len(line.text) > 5
    ]
    shared = (tidy(meta.attr("content") or "") for meta in tree.select('meta[property="og:title"]'))
    return max(shown or [stem, *headings, *map(_without_site_name, shared)], key=len)


def _without_site_name(title: str) -> str:
    return max(_TITLE_BREAK.split(title[:_LONGEST_TITLE]), key=len).strip()


def _for_libraries(tree: Document) -> html.HtmlElement:
    parser = html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    return html.document_fromstring(tree.serialize().encode(), parser)


def find_date(tree: Document) -> str | None:
    import htmldate  # slow to load, and a site with selectors needs neither library

    return htmldate.find_date(_for_libraries(tree), original_date=True, extensive_search=False)


def find_paragraphs(tree: Document, body: Element, title: str) -> list[str]:
    import trafilatura

    votes = _letters(trafilatura.extract(_for_libraries(tree), include_comments=False, favor_recall=True) or "")
    page = list(lines(body))
    voted = {line.text for line in page if _letters(line.text) in votes}
    inside = _densest_part(body, page, voted)
    part = [line for line in page if line.block in inside]
    if is_list(part) or _is_teaser(part, page):
        raise ListPage
    texts = [line.text for line in part if not (_is_link(line) or is_pager(line))]

    def is_margin(text: str) -> bool:
        is_label = len(text) <= _LONGEST_LABEL and not _SENTENCE.search(text)
        return is_label or text not in voted or _letters(text) == _letters(title) or bool(_PAGE_FURNITURE.match(text))

    return list(dropwhile(is_margin, reversed(list(dropwhile(is_margin, reversed(texts))))))


def _densest_part(body: Element, page: list[Line], voted: set[str]) -> set[Element]:
    """The element with the most prose and the least clutter, and all within it; nothing if the page has no prose."""
    parts: defaultdict[Node | None, list[float]] = defaultdict(list)
    for previous, line in zip([None, *page], page, strict=False):
        if line.text in voted and not _is_link(line):
            weight = _AFTER_LINK if previous and _is_link(previous) else 1
            parts[line.block].append(weight * len(line.text) if _SENTENCE.search(line.text) else 0)
        else:
            parts[line.block].append(-_CLUTTER_COST - line.linked)
    scores = {body: 0.0}
    for element in reversed([body, *body.select("*")]):
        if own := parts.get(element):
            is_paragraph = len(own) == 1 or element.tag in ("p", "blockquote", "ul", "ol")
            scores[element] = sum(own) * (_NARROWNESS if is_paragraph else 1)
            parts[element.parent].append(sum(own) * (1 if is_paragraph else _NARROWNESS))
    best = max(scores, key=scores.__getitem__)
    return {best, *best.select("*")} if scores[best] > 0 else set()


def _is_teaser(part: list[Line], page: list[Line]) -> bool:
    """Whether the best that a page offers is a line or two under a link, in a list of such."""
    if not 0 < len(part) <= 2 or not _is_link(page[page.index(part[0]) - 1]):
        return False
    for element in islice((one for one in part[0].block.ancestors if isinstance(one, Element)), _TEASER_DEPTH):
        around = list(lines(element))
        if is_list(around) and sum(not _is_link(line) for line in around) > 2 * len(part):
            return True
    return False


def _is_link(line: Line) -> bool:
    return line.linked > 0.7 * len(line.text)


def _letters(text: str) -> str:
    return _NOT_WORDS.sub("", text)
