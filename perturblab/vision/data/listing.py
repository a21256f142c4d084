"""Which images to use, in which order, with which labels, and which of them are kept apart for tuning."""

import os
import random
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath
from typing import Self

from perturblab.core.errors import InputError
from perturblab.settings.vision import ImageSettings
from perturblab.vision.data.demo_photos import CROPS, demo_labels
from perturblab.vision.data.label_files import Label, find_label_file, read_labels
from perturblab.vision.data.pixels import find_images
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
    if settings.folder is None:
        data, crops = "crops of foolbox's 20 ImageNet photos (demo)", CROPS
        labels = {name: Label(text) for name, text in demo_labels().items()} if settings.labelled else {}
        names, source = list(demo_labels()), "ImageNet's" if labels else PREDICTED
    else:
        data, crops = "/".join(settings.folder.parts[-2:]).lstrip("/") or ".", 1
        names = [path.relative_to(settings.folder).as_posix() for path in find_images(settings.folder)]
        if not names:
            raise InputError("no image files in this folder", settings.folder)
        source, labels, skipped = _labels(settings.folder, names, settings)
    if labels:
        skipped |= {name: "has no label" for name in names if name not in labels}
        names = [name for name in names if name in labels]
    random.Random(seed).shuffle(names)
    share = settings.tuning_share
    entries = [
        Entry(name, crop, photo, int((photo + 1) * share) > int(photo * share), *labels.get(name, (None, None)))
        for crop in range(crops)
        for photo, name in enumerate(names[: settings.limit])
    ]
    return ImageList(data, source, entries, skipped)


def _labels(
    folder: Path, names: Sequence[str], settings: ImageSettings
) -> tuple[str, dict[str, Label], dict[str, str]]:
    if not settings.labelled:
        return PREDICTED, {}, {}
    if path := settings.labels or find_label_file(folder):
        return path.name, *read_labels(path, names)
    # Class folders are the first level at which the paths differ: val/n01440764/images/1.jpg has one.
    parents = [PurePosixPath(name).parent.parts for name in names]
    shared = len(Path(os.path.commonpath([Path(name).parent for name in names])).parts)
    level = shared if any(len(parts) > shared for parts in parents) else max(shared - 1, 0)
    labels = {name: Label(parts[level]) for name, parts in zip(names, parents, strict=True) if len(parts) > level}
    return FOLDER_NAMES if labels else PREDICTED, labels, {}
