"""Atomic writers: an output is either whole or absent, whatever interrupts its writing."""

import csv
import json
import os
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


def files_under(place: Path, *, follow_links: bool = False) -> Iterator[Path]:
    """A file itself, or a folder's files at any depth, without drafts and bytecode."""
    if place.is_file():
        yield place
    for root, folders, names in os.walk(place, followlinks=follow_links):
        above = {folder.resolve() for folder in (Path(root), *Path(root).parents)} if follow_links and folders else ()
        kept = (name for name in folders if not name.startswith((".partial-", "__pycache__")))
        folders[:] = [name for name in kept if Path(root, name).resolve() not in above]  # a link may lead back
        yield from (file for name in names if (file := Path(root, name)).is_file())


def linked_folders(folder: Path) -> list[Path]:
    """The links to folders within a folder, which DVC does not follow."""
    inner = (Path(root, name) for root, names, _ in os.walk(folder) for name in names)
    return sorted(filter(Path.is_symlink, inner))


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
