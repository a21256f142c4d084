"""Read a file of JSON objects, keeping line numbers for errors: JSON Lines, one array, or objects on several lines."""

import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from perturblab.core.errors import InputError
from perturblab.core.text import open_text

MAX_CHARACTERS = 2**29
"""The longest line, and the longest file that is not JSON Lines. Those stream, so they may be of any size."""

_SEPARATORS = re.compile(r"[\s,]*")
# pandas writes an empty cell as NaN.
_DECODER = json.JSONDecoder(parse_constant=lambda name: None if name == "NaN" else float(name))


def read_json_records(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield (line, object). NaN reads as null; the encoding, CRLF and blank lines make no difference."""
    with open_text(path) as file:
        yield from json_records(file, path)


def json_records(file: TextIO, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    try:
        for line, value in _values(file, path):
            if not isinstance(value, dict):
                raise InputError(f"expected a JSON object, found {json.dumps(value)[:40]}", path, line)
            yield line, value
    except RecursionError:
        raise InputError("JSON is nested too deeply", path) from None


def _values(file: TextIO, path: Path) -> Iterator[tuple[int, Any]]:
    for line, text in enumerate(iter(partial(file.readline, MAX_CHARACTERS + 1), ""), 1):
        text = text.rstrip("\n")
        if text.lstrip().startswith("[") or text.rstrip().endswith(("{", "[", '",')):  # goes on below
            text += "\n" + file.read(max(0, MAX_CHARACTERS - len(text))).rstrip()
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"over {MAX_CHARACTERS:,} characters in one piece; use JSON Lines", path, line)
        try:
            yield from _items(text.rstrip(), line)
        except json.JSONDecodeError as error:
            problem = f"invalid JSON ({error.msg}, column {error.colno}); expected one object a line, or one array"
            raise InputError(problem, path, line + error.lineno - 1) from None


def _items(text: str, line: int) -> Iterator[tuple[int, Any]]:
    """The items of an array, or values that simply follow each other."""
    is_array = text.lstrip().startswith("[")
    counted, position = 0, text.index("[") + 1 if is_array else 0
    while separators := _SEPARATORS.match(text, position):
        start = separators.end()
        if text.startswith("]", start) if is_array else start == len(text):
            break
        value, position = _DECODER.raw_decode(text, start)
        line, counted = line + text.count("\n", counted, start), start
        yield line, value
    if text[start + 1 :].strip():
        raise json.JSONDecodeError("Extra data after the array", text, start + 1)
