"""Which images to use, in which order, with which labels, and which of them are kept apart for tuning."""

import os
import random
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath
from typing import Self
from urllib.parse import quote, unquote_to_bytes

from perturblab.core.errors import InputError
from perturblab.settings.vision import ImageSettings
from perturblab.vision.data.demo_photos import CROPS, demo_labels
from perturblab.vision.data.label_files import Label, find_label_file, read_labels
from perturblab.vision.data.pixels import find_images, printable
from perturblab.vision.data.storage import read_header, write_header

PREDICTED = "the model's own predictions"
FOLDER_NAMES = "folder names"


@dataclass(frozen=True)
class Entry:
    name: str
    """The path inside the image folder."""
    crop: int
    photo: int
    tuning: bool
    label: str | None
    """As the user wrote it: only a model can say which class that is."""
    line: int | None
    file: str = ""
    """The path's bytes, percent-encoded, where they are not the name's in UTF-8."""

    def path(self, folder: Path) -> Path:
        return folder / (os.fsdecode(unquote_to_bytes(self.file)) if self.file else self.name)


@dataclass(frozen=True)
class ImageList:
    data: str
    label_source: str
    entries: list[Entry]
    skipped: dict[str, str]

    def save(self, folder: Path) -> None:
        write_header(folder, "images", asdict(self))

    @classmethod
    def load(cls, folder: Path) -> Self:
        header = read_header(folder, "images")
        header["entries"] = [Entry(**entry) for entry in header["entries"]]
        return cls(**header)


def list_images(settings: ImageSettings, seed: int = 0) -> ImageList:
    """A seeded random sample of at most `settings.limit` photos."""
    skipped: dict[str, str] = {}
    files: dict[str, str] = {}
    if settings.folder is None:
        data, crops = "crops of foolbox's 20 ImageNet photos (demo)", CROPS
        labels = {name: Label(text) for name, text in demo_labels().items()} if settings.labelled else {}
        names, source = list(demo_labels()), "ImageNet's" if labels else PREDICTED
    else:
        data, crops = printable("/".join(settings.folder.parts[-2:])).lstrip("/") or ".", 1
        files, broken = _files(settings.folder)
        source, labels, skipped = _labels(settings.folder, names := list(files), settings)
        skipped |= broken
    if labels:
        skipped |= {name: "has no label" for name in names if name not in labels}
        names = [name for name in names if name in labels]
    random.Random(seed).shuffle(names)

    def entry(name: str, crop: int, photo: int) -> Entry:
        label, line = labels.get(name, (None, None))
        return Entry(name, crop, photo, is_kept_apart(photo, settings.tuning_share), label, line, files.get(name, ""))

    entries = [entry(name, crop, photo) for crop in range(crops) for photo, name in enumerate(names[: settings.limit])]
    return ImageList(data, source, entries, skipped)


def is_kept_apart(photo: int, share: float) -> bool:
    return int((photo + 1) * share) > int(photo * share)


def _files(folder: Path) -> tuple[dict[str, str], dict[str, str]]:
    """Each image's name with its `Entry.file`, and the broken links."""
    files: dict[str, str] = {}
    broken = {}
    for path in find_images(folder, outputs=False):
        raw = path.relative_to(folder).as_posix()
        name, encoded = printable(raw), quote(os.fsencode(raw))
        if not path.exists():
            broken[name] = "a link to nothing"
        else:
            files[encoded if name in files else name] = "" if name == raw and name not in files else encoded
    if not files:
        raise InputError(
            "no image files in this folder" + f"; {min(broken, default='')} is a link to nothing" * bool(broken), folder
        )
    return files, broken


def _labels(
    folder: Path, names: Sequence[str], settings: ImageSettings
) -> tuple[str, dict[str, Label], dict[str, str]]:
    if not settings.labelled:
        return PREDICTED, {}, {}
    if path := settings.labels or find_label_file(folder):
        return printable(path.name), *read_labels(path, names)
    # Class folders are the first level at which the paths differ: val/n01440764/images/1.jpg has one.
    parents = [PurePosixPath(name).parent.parts for name in names]
    shared = len(Path(os.path.commonpath([Path(name).parent for name in names])).parts)
    level = shared if any(len(parts) > shared for parts in parents) else max(shared - 1, 0)
    labels = {name: Label(parts[level]) for name, parts in zip(names, parents, strict=True) if len(parts) > level}
    return FOLDER_NAMES if labels else PREDICTED, labels, {}
