"""Per-image results that are computed once, however many detectors, attacks and tuning steps ask for them."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path
from sys import modules
from zipfile import BadZipFile

import numpy as np
import torch
from torch import Tensor

from perturblab.core.files import atomic_path
from perturblab.core.fingerprints import code_digest, fingerprint
from perturblab.vision.models.classifier import Classifier

logger = logging.getLogger(__name__)

LOGITS = "logits"
"""The key of the model's answer to an image as it is."""
_VERSION = 2


class ImageCache:
    """Results by a key, which must name all else that they depend on, and by the image's pixels."""

    def __init__(self, identity: str = "") -> None:
        self._identity = identity
        self._known: dict[str, dict[bytes, np.ndarray]] = defaultdict(dict)
        self._used: dict[str, set[bytes]] = defaultdict(set)

    @classmethod
    def for_model(cls, model: Classifier, *files: Path) -> "ImageCache":
        """A cache with what the files hold for this model on this kind of device."""
        made = cls(fingerprint(_VERSION, model.fingerprint, model.device.type, torch.__version__))
        for path in files:
            if path.is_file() and path.stat().st_size:
                made._read(path)
        return made

    def recall(self, key: str, images: Tensor, compute: Callable[[Tensor], Tensor]) -> Tensor:
        """`compute(images)`, without a gradient. Only images that are new to the key are computed."""
        known, digests = self._known[key], pixel_digests(images)
        if missing := [row for row, digest in enumerate(digests) if digest not in known]:
            results = compute(images[missing]).detach().cpu().numpy().copy()
            known.update(zip((digests[row] for row in missing), results, strict=True))
        self._used[key].update(digests)
        return torch.from_numpy(np.stack([known[digest] for digest in digests])).to(images.device)

    def write(self, path: Path, *, unused: bool = False, keys: Callable[[str], bool] = bool) -> None:
        """Store what was asked for, under the keys that pass. Unfinished work keeps the `unused` too."""
        arrays = {}
        for key, wanted in sorted((self._known if unused else self._used).items()):
            if keys(key) and (digests := sorted(wanted)):
                arrays[f"images {key}"] = np.array([list(digest) for digest in digests], np.uint8)
                arrays[f"values {key}"] = np.stack([self._known[key][digest] for digest in digests])
        with atomic_path(path) as draft, draft.open("wb") as file:
            np.savez(file, allow_pickle=False, identity=self._identity, **arrays)

    def _read(self, path: Path) -> None:
        try:
            with np.load(path, allow_pickle=False) as file:
                arrays = dict(file)
        except (ValueError, EOFError, BadZipFile):
            logger.warning("%s is damaged; its results are computed again", path)
            return
        if arrays.get("identity") == self._identity:
            for key in (name.removeprefix("images ") for name in arrays if name.startswith("images ")):
                self._known[key].update(zip(map(bytes, arrays[f"images {key}"]), arrays[f"values {key}"], strict=True))


class NoCache(ImageCache):
    """Outside a benchmark nothing is kept, so that a service does not grow."""

    def recall(self, key: str, images: Tensor, compute: Callable[[Tensor], Tensor]) -> Tensor:
        return compute(images).detach()


def pixel_digests(images: Tensor | np.ndarray) -> list[bytes]:
    pixels = images.detach().cpu().numpy() if isinstance(images, Tensor) else images
    return [hashlib.sha256(np.ascontiguousarray(image).data).digest()[:16] for image in pixels]


@cache
def library_code(kind: type) -> str:
    """For a key: the digest of one of perturblab's classes, with all that it imports."""
    return code_digest(modules[kind.__module__])[:16]
