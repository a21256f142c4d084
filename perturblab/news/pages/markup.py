"""Parse a page, and read an element as the lines that a browser would show."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import turbohtml
from lxml.html import defs
from turbohtml import Document, Element, Text
from turbohtml.detect import detect

_BLOCKS = defs.block_tags - {"del", "ins", "td", "th"} | {
    *("article", "aside", "body", "br", "details", "figcaption", "figure", "footer", "header", "main", "nav", "section")
}
_UNREAD = "script, style, noscript, template, iframe, svg, video, audio, select, textarea, button"
_SPACES = re.compile(r"[ \t\r\n\f\xa0]+")
_INVISIBLE = re.compile(r"[\x00-\x08\x0b\x0e-\x1f\u200b\ufeff\ufffe\uffff]")
_HIDDEN = re.compile(r"display\s*:\s*none")
_LONGEST_POP_UP = 200


class NoArticle(Exception):
    """Why a page gives no article."""


class ListPage(NoArticle):
    def __str__(self) -> str:
        return "a list of articles, not an article"


class Line(NamedTuple):
    text: str
    block: Element
    """The innermost block or table cell that the line starts in."""
    linked: int
    """How many of its characters are inside links."""


def parse(page: bytes, charset: str | None = None) -> Document:
    """Decode and repair a page as a browser does. `charset` is the one that its server named."""
    encoding = _charset(page, charset)
    return turbohtml.parse(
        page, encoding=encoding, detect_encoding=True, positions=False, allow_declarative_shadow_roots=False
    )


def _charset(page: bytes, served: str | None) -> str | None:
    """Tools that save a page convert it between UTF-8 and GBK, and leave its declaration as it was."""
    text = page.decode("utf-8", "replace")
    if len(text) - len(text.encode("ascii", "ignore")) >= 2 * text.count("\ufffd"):
        return "utf-8"
    # As a tag before the page's own, the server's name is looked up, and passed over if it names no encoding.
    declared = detect(f'<meta charset="{served or ""}">'.encode() + page).encoding
    return "gbk" if declared == "UTF-8" else declared if served else None


def strip_unread(tree: Document) -> None:
    """Remove scripts, players and controls, whose text is not for reading."""
    tree.remove(_UNREAD)


def strip_hidden(tree: Document) -> None:
    """Empty hidden boxes, such as pop-ups. A long one stays: it may be the article, waiting for a script to show it."""
    for element in tree.select("body [style*=none]"):
        if _HIDDEN.search(element.attr("style") or "") and len(tidy(element.text)) < _LONGEST_POP_UP:
            element.clear()


def tidy(text: str) -> str:
    return _SPACES.sub(" ", _INVISIBLE.sub("", text)).strip()


def lines(root: Element) -> Iterator[Line]:
    """The non-empty lines under `root`. Inline markup breaks no line, and a table row is one line."""
    pieces: list[str] = []
    blocks, open_links, linked, start = [root], 0, 0, None
    for node, opening in _walk(root):
        if isinstance(node, Text):
            pieces.append(text := node.data)
            linked += len(text.strip()) if open_links else 0
            if start is None and not text.isspace():
                start = blocks[-1]
            continue
        is_block, is_cell = node.tag in _BLOCKS or node == root, node.tag in ("td", "th")
        if is_block:
            if start is not None and (line := tidy("".join(pieces))):
                yield Line(line, start, linked)
            pieces, linked, start = [], 0, None
        elif is_cell:
            pieces.append(" ")
        elif node.tag == "a" and node.attr("href") is not None:
            open_links += 1 if opening else -1
        if is_block or is_cell:
            blocks.append(node) if opening else blocks.pop()


def _walk(root: Element) -> Iterator[tuple[Element | Text, bool]]:
    """Each text, and each element as it opens and as it closes."""
    pending: list[tuple[Element | Text, bool]] = [(root, True)]
    while pending:
        node, opening = step = pending.pop()
        yield step
        if opening and isinstance(node, Element):
            pending.append((node, False))
            pending += [(child, True) for child in reversed(node.children) if isinstance(child, (Element, Text))]
