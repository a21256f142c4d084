"""Users' text files, however they were saved: UTF-8, UTF-16, GBK or Windows-1252, with any line ending."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO, TextIO

import chardet

from perturblab.core.errors import InputError

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252"]
_NOT_ASCII = re.compile(rb"[^\t-\x7f]")
_BLOCK, _CONTEXT = 2**17, 64


def read_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read()


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """A seekable stream without a BOM, whose lines end in \\n. What is not text raises InputError."""
    if not path.exists() or path.is_dir():
        raise InputError("a folder, where a file is needed" if path.is_dir() else "no such file", path)
    with path.open("rb") as opened:
        raw: BinaryIO = opened if opened.seekable() else io.BytesIO(opened.read())
        sample = _sample(raw)
        encoding = chardet.detect(sample, include_encodings=_ENCODINGS, no_match_encoding="utf-8")["encoding"]
        if encoding is None:
            raise InputError("not a text file; save it as text (such as CSV) in UTF-8", path)
        with io.TextIOWrapper(raw, encoding) as file:
            try:
                yield file
            except UnicodeDecodeError:
                raise InputError("damaged, or not text in UTF-8, UTF-16 or GBK", path, _damaged_line(file)) from None


def _sample(raw: BinaryIO) -> bytes:
    """The bytes from just before the first that is not plain ASCII, which may come after megabytes."""
    found = next(filter(None, map(_NOT_ASCII.search, iter(partial(raw.read, _BLOCK), b""))), None)
    sample = found.string[max(0, found.start() - _CONTEXT) :] + raw.read(_BLOCK) if found else b""
    raw.seek(0)
    return sample


def _damaged_line(file: io.TextIOWrapper) -> int | None:
    file.seek(0)
    file.reconfigure(errors="replace")
    return next((number for number, line in enumerate(file, 1) if "\ufffd" in line), None)
