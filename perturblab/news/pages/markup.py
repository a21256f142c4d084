"""Parse a page, and read an element as the lines that a browser would show."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from charset_normalizer import from_bytes
from lxml import etree, html
from lxml.html import HtmlElement

_ENCODINGS = ["utf_8", "gb18030", "cp950", "utf_16"]
_BLOCKS = html.defs.block_tags - {"del", "ins", "td", "th"} | {
    *("article", "aside", "body", "br", "details", "figcaption", "figure", "footer", "header", "main", "nav", "section")
}
_UNREAD = ("script", "style", "noscript", "template", "iframe", "svg", "video", "audio", "select", "textarea", "button")
_SPACES = re.compile(r"[ \t\r\n\f\xa0]+")
_INVISIBLE = re.compile(r"[\x00-\x08\x0b\x0e-\x1f\u200b\ufeff\ufffe\uffff]")
_HIDDEN = re.compile(r"display\s*:\s*none")
# A browser reads on after these, where libxml2 stops.
_EARLY_END = re.compile(r"</(?:body|html)\s*>", re.IGNORECASE)


class NoArticle(Exception):
    """Why a page gives no article."""


class Line(NamedTuple):
    text: str
    block: HtmlElement
    """The innermost block or table cell that the line starts in."""
    linked: int
    """How many of its characters are inside links."""


def parse(page: bytes) -> HtmlElement:
    """The bytes decide the encoding, because pages often declare one that they are not in."""
    decoded = from_bytes(page, cp_isolation=_ENCODINGS, preemptive_behaviour=False, threshold=1).best()
    if decoded is None:
        raise NoArticle("damaged, or not text in UTF-8, UTF-16, GBK or Big5")
    markup = "<html>" + _EARLY_END.sub("", str(decoded))
    parser = html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    return html.document_fromstring(markup.encode(), parser)


def strip_unread(tree: HtmlElement) -> None:
    """Remove scripts, players and controls, whose text is not for reading."""
    etree.strip_elements(tree, *_UNREAD, with_tail=False)


def strip_hidden(tree: HtmlElement) -> None:
    """Empty hidden boxes, such as pop-ups. A long one stays: it may be the article, waiting for a script to show it."""
    for element in tree.xpath("//body//*[contains(@style, 'none')][string-length(normalize-space()) < 200]"):
        if _HIDDEN.search(element.get("style", "")):
            element.clear(keep_tail=True)


def tidy(text: str) -> str:
    return _SPACES.sub(" ", _INVISIBLE.sub("", text)).strip()


def lines(root: HtmlElement) -> Iterator[Line]:
    """The non-empty lines under `root`. Inline markup breaks no line, and a table row is one line."""
    pieces: list[str] = []
    blocks, open_links, linked, start = [root], 0, 0, None
    for event, element in etree.iterwalk(root, events=("start", "end")):
        opening, is_cell = event == "start", element.tag in ("td", "th")
        is_block = element.tag in _BLOCKS or element is root
        if is_block:
            if start is not None and (line := tidy("".join(pieces))):
                yield Line(line, start, linked)
            pieces, linked, start = [], 0, None
        elif is_cell:
            pieces.append(" ")
        elif element.tag == "a" and element.get("href") is not None:
            open_links += 1 if opening else -1
        if is_block or is_cell:
            blocks.append(element) if opening else blocks.pop()
        if text := element.text if opening else element.tail:
            pieces.append(text)
            linked += len(text.strip()) if open_links else 0
            if start is None and not text.isspace():
                start = blocks[-1]
