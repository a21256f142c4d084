"""A model's clean images, stored once and shared by all its pair sets."""

from pathlib import Path

import numpy as np

from perturblab.core.errors import InputError
from perturblab.core.results import Basis
from perturblab.vision.data.storage import read_header


class CleanSet:
    """Every image as the model sees it, the misclassified too, in a seeded random order.

    `images` is uint8 (N, 3, H, W) and `logits` float32 (N, classes), both memory-mapped. `names`, `labels`,
    `predictions`, `photos` (the source photo's number, which its crops share) and `tuning` (kept apart, never
    in a pair) have one entry an image.
    """

    def __init__(self, folder: Path) -> None:
        header = read_header(folder, "clean")
        self.folder = folder
        self.fingerprint: str = header["fingerprint"]
        self.model_fingerprint: str = header["model_fingerprint"]
        self.skipped: dict[str, str] = header["skipped"]
        self.names: list[str] = header["names"]
        self.labels = np.array(header["labels"])
        self.photos = np.array(header["photos"])
        self.tuning = np.array(header["tuning"], dtype=bool)
        self._source: dict[str, str] = header["source"]
        self.images = load_array(folder / "images.npy")[: len(self)]
        self.logits = load_array(folder / "logits.npy")
        self.predictions = np.asarray(self.logits.argmax(1))
        self.correct = self.predictions == self.labels

    def __len__(self) -> int:
        return len(self.names)

    def basis(self, samples: int) -> Basis:
        return Basis(**self._source, samples=samples)

    def check_model(self, fingerprint: str) -> None:
        if fingerprint != self.model_fingerprint:
            raise InputError("this clean set was made with another model or other weights; make it again", self.folder)


def load_array(path: Path) -> np.ndarray:
    try:
        return np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError, FileNotFoundError):
        raise InputError("missing or damaged; delete the set's folder and make it again", path) from None
