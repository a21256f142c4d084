"""An article's title, date and text: by a site's selectors, and by the general extractor where there are none."""

from dataclasses import dataclass
from pathlib import Path

from turbohtml import Document, Element

from perturblab.core.dates import find_date
from perturblab.core.errors import InputError
from perturblab.news.pages import general
from perturblab.news.pages.markup import ListPage, NoArticle, lines, parse, strip_hidden, strip_unread
from perturblab.news.pages.paging import is_list, is_pager
from perturblab.settings.news import FetchSettings, Selectors

_NO_SELECTORS = Selectors()


@dataclass(frozen=True, slots=True)
class Article:
    title: str
    date: str | None
    text: str
    """Paragraphs, joined by line feeds."""


def read_article(path: Path, selectors: Selectors = _NO_SELECTORS) -> Article:
    """The article in a saved page."""
    limit = FetchSettings().max_bytes
    with path.open("rb") as file:
        page = file.read(limit + 1)
    if len(page) > limit:
        raise InputError(f"over {limit:,} bytes, too large for a news page", path)
    try:
        return extract_article(page, selectors)
    except NoArticle as error:
        raise InputError(str(error), path) from None


def extract_article(page: bytes, selectors: Selectors = _NO_SELECTORS) -> Article:
    """Raises NoArticle if the page holds no text, or is a list of articles."""
    article = find_article(parse(page), selectors)
    if not article.text:
        raise no_text(selectors)
    return article


def no_text(selectors: Selectors) -> NoArticle:
    return NoArticle("no article text" + (f" in {selectors.text!r}; has the layout changed?" if selectors.text else ""))


def find_article(tree: Document, selectors: Selectors) -> Article:
    """As `extract_article`, but the text may be empty. The tree is used up.

    A text selector that matches nothing is not made up for by the general extractor: that would hide a change of
    layout, and turn error pages into articles.
    """
    if (body := tree.select_one("body")) is None:
        return Article("", None, "")
    stamps = (e.attr("content") or e.attr("datetime") or e.text for e in _select(tree, selectors.date))
    date = next(filter(None, map(find_date, stamps)), None) or general.find_date(tree)
    strip_unread(tree)
    if not selectors.text:
        strip_hidden(tree)
    titles = (e.attr("content") or " ".join(line.text for line in lines(e)) for e in _select(tree, selectors.title))
    title = next(filter(None, titles), None) or general.find_title(tree, body)
    for element in _select(tree, selectors.drop):
        element.clear()
    if selectors.text:
        part = [line for element in _outermost(_select(tree, selectors.text)) for line in lines(element)]
        if is_list(part):
            raise ListPage
        paragraphs = [line.text for line in part if not is_pager(line)]
    else:
        paragraphs = general.find_paragraphs(tree, body, title)
    return Article(title, date, "\n".join(paragraphs))


def _select(tree: Document, selector: str | None) -> list[Element]:
    return tree.select(selector) if selector else []


def _outermost(elements: list[Element]) -> list[Element]:
    selected = set(elements)
    return [element for element in elements if selected.isdisjoint(element.ancestors)]
