"""Read a table of image names and labels, or ILSVRC's validation ground truth."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from perturblab.core.errors import InputError
from perturblab.core.text import read_text
from perturblab.vision.data.pixels import SUFFIXES, printable

MAX_BYTES = 2**28
GROUND_TRUTH = "ILSVRC2012_validation_ground_truth.txt"

_USUAL_PLACES = ("labels.csv", "labels.tsv", "LOC_val_solution.csv", "val.txt", GROUND_TRUTH, f"*/data/{GROUND_TRUTH}")
_LABEL_HEADINGS = (
    "label",
    "truelabel",
    "classid",
    "classindex",
    "class",
    "category",
    "wnid",
    "synset",
    "classname",
    "标签",
    "类别",
)
_SAMPLE_LINES, _MOST_WORDS = 2000, 20

Table = list[tuple[int, list[str]]]


class Label(NamedTuple):
    text: str
    line: int | None = None


def find_label_file(folder: Path) -> Path | None:
    for place in _USUAL_PLACES:
        any_case = re.sub("[a-zA-Z]", lambda letter: f"[{letter[0].lower()}{letter[0].upper()}]", place)
        if found := sorted(folder.glob(any_case)):
            return found[0]
    return None


def read_labels(path: Path, names: Sequence[str]) -> tuple[dict[str, Label], dict[str, str]]:
    """The label of each image that the file names, and the rows that name no image, with the reason."""
    images = _ImageNames(names)
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise InputError(f"a labels file may have at most {MAX_BYTES:,} bytes", path)
    text = read_text(path)
    if path.name.casefold() == GROUND_TRUTH.casefold():
        rows, name_column, label_column = _ground_truth(text, path), 0, 1
    else:
        separator, name_column = _layout(text, images, path)
        rows = _parse(text, separator, images, path)
        first = next(index for index, (_, row) in enumerate(rows) if images.is_image(_cell(row, name_column)))
        heading, rows = rows[first - 1][1] if first else [], rows[first:]
        label_column = _label_column(heading, rows, name_column, path)
    labels: dict[str, Label] = {}
    missing = {}
    for line, row in rows:
        cell, label = _cell(row, name_column), _cell(row, label_column)
        matches = images.matching(cell)
        if len(matches) > 1:
            raise InputError(f"{cell!r} could be {matches[0]} or {matches[1]}; give its full path", path, line)
        if not matches:
            missing[cell] = f"on line {line} of {printable(path.name)}, but not in the folder"
        elif label and (earlier := labels.setdefault(matches[0], Label(label, line))).text != label:
            raise InputError(f"{cell} is {label!r} here and {earlier.text!r} on line {earlier.line}", path, line)
    if not labels:
        raise InputError("the file has no labels for the images of the folder", path)
    return labels, missing


class _ImageNames:
    """Finds an image by its path, its file name or its stem, in any letter case."""

    def __init__(self, names: Sequence[str]) -> None:
        self._exact = set(names)
        self._spellings: dict[str, list[str]] = defaultdict(list)
        for name in names:
            parts = _plain(name).split("/")
            for start in range(len(parts)):
                tail = "/".join(parts[start:])
                self._spellings[tail].append(name)
                self._spellings[tail.rpartition(".")[0]].append(name)

    def matching(self, cell: str) -> list[str]:
        cell = cell.replace("\\", "/")
        if cell in self._exact:
            return [cell]
        parts = _plain(cell).split("/")[-20:]
        for start in range(len(parts)):
            tail = "/".join(parts[start:])
            # Leading folders may be dropped only down to an image's whole path: cat/1.png is not dog/1.png.
            if matches := [
                name for name in self._spellings.get(tail, ()) if not start or name.count("/") == tail.count("/")
            ]:
                return matches
        return []

    def is_image(self, cell: str) -> bool:
        return bool(self.matching(cell)) or _has_image_suffix(cell)

    def split(self, row: str) -> list[str]:
        """A name and a label with a space between them. Both may hold spaces, so the cut is where a name ends."""
        cuts = [[row[: gap.start()], row[gap.end() :]] for gap in islice(re.finditer(r"\s+", row), _MOST_WORDS)]
        if len(cuts) < 2:
            return cuts[0] if cuts else [row]
        file_first = (cut for cut in cuts if _has_image_suffix(cut[0]))
        file_last = (cut for cut in cuts if _has_image_suffix(cut[1]) and self.matching(cut[1]))
        stem_first = (cut for cut in reversed(cuts) if self.matching(cut[0]))
        return next(chain(file_first, file_last, stem_first), cuts[-1])


def _parse(text: str, separator: str, images: _ImageNames, path: Path) -> Table:
    if separator == " ":
        return [(line, images.split(row.strip())) for line, row in enumerate(text.split("\n"), 1) if row.strip()]
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"invalid CSV ({error}); is a quotation mark left open?", path, reader.line_num) from None
    return [(line, row) for line, row in rows if any(row)]


def _layout(text: str, images: _ImageNames, path: Path) -> tuple[str, int]:
    """The separator and the column under which the file names the most images."""
    for sample in ("\n".join(text.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]), text):
        named: dict[tuple[str, int], set[str]] = defaultdict(set)
        for separator in ",;\t| ":
            for _, row in _parse(sample, separator, images, path):
                for column, cell in enumerate(row):
                    if len(row) > 1 and images.matching(cell):
                        named[separator, column].add(cell)
        if named:
            # Row numbers and labels can pass for the stems of numbered files, so whole file names come first.
            return max(named, key=lambda layout: (any(map(_has_image_suffix, named[layout])), len(named[layout])))
    raise InputError("no row names an image of the folder; expected rows such as `photo.jpg,305`", path)


def _plain(name: str) -> str:
    """macOS stores an accent apart from its letter, and spreadsheets may hold spaces that do not break."""
    return unicodedata.normalize("NFKC", name).casefold()


def _has_image_suffix(cell: str) -> bool:
    return PurePosixPath(cell).suffix.lower() in SUFFIXES


def _label_column(heading: list[str], rows: Table, name_column: int, path: Path) -> int:
    filled = {column for _, row in rows for column, cell in enumerate(row) if cell} - {name_column}
    headings = {
        re.sub(r"[\W_]", "", cell.casefold()): column for column, cell in enumerate(heading) if column in filled
    }
    if known := [headings[name] for name in _LABEL_HEADINGS if name in headings]:
        return known[0]
    if len(filled) > 1:
        raise InputError("cannot tell which column holds the labels; head it `label`", path, rows[0][0])
    return min(filled, default=name_column + 1)


def _ground_truth(text: str, path: Path) -> Table:
    """The development kit numbers classes in an order of its own, which its meta.mat maps to WordNet ids."""
    from scipy.io import loadmat, matlab

    meta = path.with_name("meta.mat")
    try:
        synsets = loadmat(str(meta), squeeze_me=True)["synsets"]
        wnids = {str(int(synset["ILSVRC2012_ID"])): str(synset["WNID"]) for synset in synsets}
    except (OSError, ValueError, LookupError, matlab.MatReadError):
        raise InputError("needs the development kit's meta.mat beside it, to name its classes", path) from None
    rows: Table = []
    for line, number in ((line, row.strip()) for line, row in enumerate(text.split("\n"), 1) if row.strip()):
        if number not in wnids:
            raise InputError(f"{number!r} is not a class of meta.mat", path, line)
        rows.append((line, [f"ILSVRC2012_val_{len(rows) + 1:08}", wnids[number]]))
    return rows


def _cell(row: list[str], column: int) -> str:
    return row[column] if column < len(row) else ""
