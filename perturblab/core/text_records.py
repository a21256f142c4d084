"""Read a user's texts as records, from JSON, from a table with a `text` column, or from plain text."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from perturblab.core.errors import InputError
from perturblab.core.json_records import MAX_CHARACTERS, json_records
from perturblab.core.text import open_text

_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[{\]])')  # not "[环球网报道]", with which an article may start
_MARKUP_START = re.compile(r"\s*<(!doctype|html|\?xml)", re.IGNORECASE)
_COLUMN_NAME = re.compile(r"\w*")
_ONE_COLUMN = "\x1f"  # as a separator, it leaves a line's commas in its one cell
_HEAD_CHARACTERS = 2**15
_HEAD_LINES = 20


class _Header(NamedTuple):
    line: int
    separator: str
    names: list[str]


def read_text_records(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield (line, record).

    JSON is read as `read_json_records` does. A table's cells are strings under lower-case column names, and its empty
    ones are left out, but for `text`. Plain text gives {"text": ...} for each line that is not blank.
    """
    suffix = path.suffix.lower()
    with open_text(path) as file:
        head = file.read(_HEAD_CHARACTERS)
        file.seek(0)
        is_table = suffix in (".csv", ".tsv")
        if suffix in (".json", ".jsonl", ".ndjson") or _JSON_START.match(head):
            yield from json_records(file, path)
        elif _MARKUP_START.match(head):
            raise InputError("a web page or XML; `perturblab article` gives a saved page's text", path)
        elif (header := _find_header(head)) and (is_table or _is_unmistakable(header)):
            yield from _table_records(file, header, path)
        elif is_table and head.strip():
            first = head.strip().split("\n")[0][:80]
            raise InputError(f'no column is named "text"; the file starts with: {first}', path)
        else:
            yield from ((line, {"text": text.rstrip("\n")}) for line, text in enumerate(file, 1) if text.strip())


def _find_header(head: str) -> _Header | None:
    """The widest of the first rows that names a `text` column; a title may stand above it."""
    candidates = [
        _Header(line, separator, [name.strip().lower() for name in next(csv.reader([text], **_dialect(separator)))])
        for line, text in enumerate(head.split("\n")[:_HEAD_LINES], 1)
        for separator in (_ONE_COLUMN, ",", "\t", ";", "|")
    ]
    return max((one for one in candidates if "text" in one.names), key=lambda one: len(one.names), default=None)


def _is_unmistakable(header: _Header) -> bool:
    """Whether this is a header even in a file that is not named as a table, rather than a sentence with commas."""
    return len(header.names) > 1 and all(map(_COLUMN_NAME.fullmatch, header.names))


def _dialect(separator: str) -> dict[str, Any]:
    return {"delimiter": separator, "skipinitialspace": True}


def _table_records(file: TextIO, header: _Header, path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    if twice := [name for name, count in Counter(header.names).items() if name and count > 1]:
        raise InputError(f"two columns are named {twice[0]!r}", path, header.line)
    width = max(column for column, name in enumerate(header.names, 1) if name)
    for line, cells in _rows(file, header, path):
        if any(cell.strip() for cell in cells[width:]):
            raise InputError(f"more cells than the header's {width}; quote a text that holds the separator", path, line)
        if any(cell.strip() for cell in cells) and [cell.strip().lower() for cell in cells] != header.names:
            record = {name: cell for name, cell in zip(header.names, cells, strict=False) if name and cell.strip()}
            yield line, record | {"text": record.get("text", "")}


def _rows(file: TextIO, header: _Header, path: Path) -> Iterator[tuple[int, list[str]]]:
    for _ in range(header.line):
        file.readline()
    reader = csv.reader(file, strict=True, **_dialect(header.separator))
    while True:
        line = header.line + reader.line_num + 1
        usual_limit = csv.field_size_limit(MAX_CHARACTERS)  # process-wide, so it is put back before each row leaves
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise InputError(f"a quotation mark is not closed, or not doubled ({error})", path, line) from None
        finally:
            csv.field_size_limit(usual_limit)
        if cells is None:
            return
        yield line, cells
