"""A model's clean images, stored once and shared by all its pair sets."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from perturblab.core.errors import InputError
from perturblab.core.results import Basis
from perturblab.vision.data.storage import Scratch, claim, load_array, read_header, replacing

if TYPE_CHECKING:
    from perturblab.vision.models.classifier import Classifier

ARRAYS = ("images.npy", "logits.npy")


class CleanSet:
    """Every image as the model sees it, the misclassified too, in a seeded random order.

    `images` is uint8 (N, C, H, W) and `logits` float32 (N, classes), both memory-mapped. `names`, `labels`,
    `predictions`, `photos` (the source photo's number, which its crops share) and `tuning` (kept apart, never
    in a pair) have one entry an image. A set with a `scratch` folder lasts only as long as the object.
    """

    def __init__(self, folder: str | Path, scratch: Scratch | None = None) -> None:
        self.folder, self.scratch = Path(folder), scratch
        header = read_header(self.folder, "clean")
        if "unfinished" in header:
            raise InputError("this clean set is unfinished; make it again", folder)
        self.fingerprint: str = header["fingerprint"]
        self.model_fingerprint: str = header["model_fingerprint"]
        self.skipped: dict[str, str] = header["skipped"]
        self.class_names: list[str] = header.get("class_names", [])
        self.names: list[str] = header["names"]
        self.labels = np.array(header["labels"])
        self.photos = np.array(header["photos"])
        self.tuning = np.array(header["tuning"], dtype=bool)
        self._source: dict[str, str] = header["source"]
        self.images, self.logits = (load_array(self.folder / name)[: len(self)] for name in ARRAYS)
        self.predictions = np.asarray(self.logits.argmax(1))
        self.correct = self.predictions == self.labels

    def __len__(self) -> int:
        return len(self.names)

    def basis(self, samples: int) -> Basis:
        return Basis(**self._source, samples=samples)

    def check_model(self, model: "Classifier") -> None:
        if not model.matches(self.model_fingerprint):
            raise InputError("this clean set was made with another model or other weights; make it again", self.folder)

    def save(self, folder: str | Path) -> "CleanSet":
        """A copy in that folder."""
        folder = Path(folder)
        with replacing(folder, "clean", ARRAYS if claim(folder, "clean") else ()) as draft:
            for name in (*ARRAYS, "clean.json"):
                shutil.copyfile(self.folder / name, draft / name)
        return CleanSet(folder)
