"""Atomic writers: an output is either whole or absent, whatever interrupts its writing."""

import csv
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a scratch path to make a file or folder at; it replaces `target` if the block succeeds.

    A folder at `target` is replaced only by a folder, and is lost: callers check that it is theirs to replace.
    """
    target = target.absolute()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as scratch:
        draft = Path(scratch, "new", target.name)
        draft.parent.mkdir()
        yield draft
        if draft.is_dir() and target.is_dir():
            shutil.move(target, Path(scratch, "old"))
        draft.replace(target)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, ensure_ascii=False, allow_nan=False, indent=2) + "\n")


def write_json_lines(path: Path, values: Iterable[Any]) -> None:
    with atomic_path(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        file.writelines(json.dumps(value, ensure_ascii=False, allow_nan=False) + "\n" for value in values)


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]], *, bom: bool = False) -> None:
    """Write a table; `bom` makes Excel read it as UTF-8."""
    with atomic_path(path) as draft, draft.open("w", encoding="utf-8-sig" if bom else "utf-8", newline="") as file:
        writer = csv.DictWriter(file, columns)
        writer.writerow({column: _inert(column) for column in columns})
        writer.writerows({column: _inert(cell) for column, cell in row.items()} for row in rows)


def _inert(cell: Any) -> Any:
    """Keep spreadsheets from running text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
