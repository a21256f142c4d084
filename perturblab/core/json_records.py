"""Read a user's file of JSON objects, as JSON Lines or one array, keeping line numbers for errors."""

import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from perturblab.core.errors import InputError

MAX_CHARACTERS = 2**29
"""The longest line, and the longest array. JSON Lines files stream, so they may be of any size."""

_SEPARATORS = re.compile(r"[\s,]*")


def read_json_records(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield (line, object). A BOM, CRLF and blank lines make no difference."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            for line, value in _values(file, path):
                if not isinstance(value, dict):
                    raise InputError(f"expected a JSON object, found {json.dumps(value)[:40]}", path, line)
                yield line, value
    except UnicodeDecodeError:
        raise InputError("not UTF-8 text; save the file as UTF-8", path) from None
    except RecursionError:
        raise InputError("JSON is nested too deeply", path) from None
    except (FileNotFoundError, IsADirectoryError):
        raise InputError("no such file", path) from None


def _values(file: TextIO, path: Path) -> Iterator[tuple[int, Any]]:
    for line, text in enumerate(iter(partial(file.readline, MAX_CHARACTERS + 1), ""), 1):
        if text.isspace():
            continue
        is_array = text.lstrip().startswith("[")
        if is_array:
            text += file.read(MAX_CHARACTERS + 1 - len(text))
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"over {MAX_CHARACTERS:,} characters in one piece; use JSON Lines", path, line)
        try:
            yield from _array_items(text, line) if is_array else [(line, json.loads(text.rstrip()))]
        except json.JSONDecodeError as error:
            problem = f"invalid JSON ({error.msg}, column {error.colno}); expected one object a line, or one array"
            raise InputError(problem, path, line + error.lineno - 1) from None


def _array_items(text: str, line: int) -> Iterator[tuple[int, Any]]:
    decoder = json.JSONDecoder()
    counted, position = 0, text.index("[") + 1
    while (separators := _SEPARATORS.match(text, position)) and not text.startswith("]", start := separators.end()):
        value, position = decoder.raw_decode(text, start)
        line, counted = line + text.count("\n", counted, start), start
        yield line, value
    if text[start + 1 :].strip():
        raise json.JSONDecodeError("Extra data after the array", text, start + 1)
