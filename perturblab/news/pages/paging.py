"""Pagers and lists: the link to an article's next page, and pages that only point to articles."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from turbohtml import Document

from perturblab.news.pages.markup import Line, tidy

_NEXT = re.compile(r"\W*(?:[下后後]一?[页頁]|next(?: page)?)\W*", re.IGNORECASE)
_PAGER = re.compile(
    r"(?:[\W\d]|[上下前后後]一?[页頁]|[首尾末][页頁]|[第共页頁]|(?:阅读|显示|查看|余下)?全文|next|prev(?:ious)?|page)++",
    re.IGNORECASE,
)
# TRS, the publishing system of many Chinese state sites, draws its pager by this call: count, index, name, extension.
_SCRIPT_PAGER = re.compile(r"""createPageHTML\(\s*(\d{1,4})\s*,\s*(\d{1,4})\s*,\s*["'](\w+)["']\s*,\s*["'](\w+)["']""")
_EXTENSION = r"\.[a-z]{3,5}"
_TITLE_COUNTER = re.compile(r"\s*[(（\[【]第?\d+(?:/\d+)?[页頁]?[)）\]】]$")
_FEWEST_ENTRIES = 5
_SHORTEST_HEADLINE = 6
_LONGEST_TEASER = 300
_SENTENCE_END = re.compile(r"。|\.(?:\s|$)")


def pager_links(tree: Document) -> Iterator[tuple[str, bool]]:
    """Each link that may turn the page, and whether it says "next page"; the others are numbers, arrows or pictures."""
    for anchor in tree.select("a[href]"):
        if not (label := anchor.text) or _PAGER.fullmatch(label):
            yield anchor.attr("href") or "", bool(_NEXT.fullmatch(tidy(label)))
    for script in tree.select("script"):
        for count, index, name, extension in _SCRIPT_PAGER.findall(script.text):
            if int(index) + 1 < int(count):
                yield f"{name}_{int(index) + 1}.{extension}", False


def is_page_number(url: str, first: str, number: int) -> bool:
    """Whether `url` is `first` with a page number: a_2.html, a-2.html, a/2 or a.html?page=2 for a.html."""
    path, _, query = first.partition("?")
    stem = re.escape(re.sub(rf"(?:{_EXTENSION}|/)$", "", path))
    # Some sites count from 0, so that a_1.html is the second page.
    in_path = rf"{stem}[_/-](?:{number}|{number - 1})(?:{_EXTENSION}|/)?(?:\?{re.escape(query)})?"
    in_query = rf"{re.escape(first)}[?&](?:p|pn|page\w*)={number}"
    return bool(re.fullmatch(f"{in_path}|{in_query}", url, re.IGNORECASE))


def same_title(first: str, second: str) -> bool:
    return bool(first) and _TITLE_COUNTER.sub("", first) == _TITLE_COUNTER.sub("", second)


def is_pager(line: Line) -> bool:
    return bool(line.linked and _PAGER.fullmatch(line.text))


def is_list(lines: Sequence[Line]) -> bool:
    """Whether these are linked headlines, with no prose but a teaser under most of them."""
    entries = sum(map(_is_entry, lines))
    if entries < _FEWEST_ENTRIES:
        return False
    between = [[line.text for line in run] for is_entry, run in groupby(lines, _is_entry) if not is_entry]
    prose = [text for text in map("".join, between) if _SENTENCE_END.search(text)]
    return not prose or (len(prose) >= 0.8 * entries and max(map(len, prose)) <= _LONGEST_TEASER)


def _is_entry(line: Line) -> bool:
    return line.linked >= max(_SHORTEST_HEADLINE, len(line.text) / 3)
