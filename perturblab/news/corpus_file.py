"""A user's own articles, as JSON, a table or plain text."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from perturblab.core.dates import normalise_date
from perturblab.core.errors import InputError
from perturblab.core.text_records import read_text_records
from perturblab.news.snapshot import Document, stable_id


def read_corpus_file(path: Path) -> Iterator[Document]:
    """Only `text` is required, and a record with a blank one is skipped. Without an `id`, the text gives one."""
    texts: dict[str, tuple[int, str]] = {}
    for line, record in read_text_records(path):
        try:
            document = _document({key.strip().lower(): value for key, value in record.items()}, path.stem)
        except ValueError as error:
            raise InputError(str(error), path, line) from None
        if document.text.strip():
            first_line, text = texts.setdefault(document.id, (line, document.text))
            if text != document.text:
                raise InputError(f"id {document.id!r} is also that of another text, on line {first_line}", path, line)
            yield document


def _document(record: dict[str, Any], default_site: str) -> Document:
    if "text" not in record:
        raise ValueError(f'no "text" among the fields: {", ".join(record)}')
    text, date = _field(record, "text"), _field(record, "date").strip()
    return Document(
        id=_field(record, "id").strip() or stable_id(text),
        title=_field(record, "title").strip(),
        date=normalise_date(date) or None,
        url=_field(record, "url").strip() or None,
        site=_field(record, "site").strip() or default_site,
        text=text,
    )


def _field(record: dict[str, Any], name: str) -> str:
    value = record.get(name)
    if isinstance(value, bool | list | dict):
        raise ValueError(f'"{name}" must be a string, not a {type(value).__name__}')
    text = "" if value is None else str(value)
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise ValueError(f'"{name}" holds half of a character at offset {error.start}') from None
    return text
