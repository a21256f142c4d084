"""Parse a page, and read an element as the lines that a browser would show."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import turbohtml
from lxml import etree, html
from lxml.html import HtmlElement
from turbohtml.detect import detect

_BLOCKS = html.defs.block_tags - {"del", "ins", "td", "th"} | {
    *("article", "aside", "body", "br", "details", "figcaption", "figure", "footer", "header", "main", "nav", "section")
}
_UNREAD = ("script", "style", "noscript", "template", "iframe", "svg", "video", "audio", "select", "textarea", "button")
_SPACES = re.compile(r"[ \t\r\n\f\xa0]+")
_INVISIBLE = re.compile(r"[\x00-\x08\x0b\x0e-\x1f\u200b\ufeff\ufffe\uffff]")
_HIDDEN = re.compile(r"display\s*:\s*none")
_ONE_CLASS = etree.ElementDefaultClassLookup(element=HtmlElement)
"""lxml.html's own lookup calls Python for each element, to give forms their classes."""


class NoArticle(Exception):
    """Why a page gives no article."""


class ListPage(NoArticle):
    def __str__(self) -> str:
        return "a list of articles, not an article"


class Line(NamedTuple):
    text: str
    block: HtmlElement
    """The innermost block or table cell that the line starts in."""
    linked: int
    """How many of its characters are inside links."""


def parse(page: bytes, charset: str | None = None) -> HtmlElement:
    """Decode and repair a page as a browser does. `charset` is the one that its server named."""
    markup = turbohtml.parse(page, encoding=_charset(page, charset), detect_encoding=True, positions=False).serialize()
    parser = html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    parser.set_element_class_lookup(_ONE_CLASS)
    return html.document_fromstring(markup.encode(), parser)


def _charset(page: bytes, served: str | None) -> str | None:
    """Tools that save a page convert it between UTF-8 and GBK, and leave its declaration as it was."""
    text = page.decode("utf-8", "replace")
    if len(text) - len(text.encode("ascii", "ignore")) >= 2 * text.count("\ufffd"):
        return "utf-8"
    # As a tag before the page's own, the server's name is looked up, and passed over if it names no encoding.
    declared = detect(f'<meta charset="{served or ""}">'.encode() + page).encoding
    return "gbk" if declared == "UTF-8" else declared if served else None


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
