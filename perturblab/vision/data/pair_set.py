"""Adversarial examples, each paired with its image in a clean set."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from perturblab.core.errors import InputError
from perturblab.vision.data.clean_set import CleanSet, load_array
from perturblab.vision.data.storage import read_header

NORMS = {"l1": 1.0, "l2": 2.0, "linf": np.inf}

Rows = Sequence[int] | np.ndarray | slice


def shard_path(folder: Path, number: int) -> Path:
    return folder / f"shard-{number:05}.npy"


def pair_dtype(shape: tuple[int, ...], eight_bit: bool) -> np.dtype:
    """One record of a shard."""
    fields = [("clean_index", "<i8"), ("adversarial_label", "<i8"), *((norm, "<f8") for norm in NORMS)]
    return np.dtype([*fields, ("survives_8bit", "?"), ("pixels", "u1" if eight_bit else "<f4", shape)], align=True)


class PairSet:
    """A finished pair set. Pixels stay on disk until they are asked for.

    `clean_indices` (into `clean`), `labels`, `adversarial_labels`, `survives_8bit` and `norms["l1" | "l2" | "linf"]`
    have one entry a pair. Pairs follow the clean set's order, which is random: the first n are a fair sample.
    """

    def __init__(self, folder: Path) -> None:
        header = read_header(folder, "pairs")
        if "attempted" not in header:
            raise InputError("this pair set is unfinished; run its attack again to resume it", folder)
        self.folder = folder
        self.clean = CleanSet(folder / header["clean"])
        if self.clean.fingerprint != header["clean_fingerprint"]:
            raise InputError("the clean set has changed since these pairs were made; run the attack again", folder)
        self.fingerprint: str = header["fingerprint"]
        self.method: str = header["attack"]["method"]
        self.eight_bit: bool = header["attack"]["eight_bit"]
        self.norm: str = header["norm"]
        self.strength: float = header["strength"]
        self.attempted: int = header["attempted"]
        self.note: str = header["note"]
        shards = [load_array(shard_path(folder, number)) for number in range(header["shards"])]
        self._places = [(number, row) for number, shard in enumerate(shards) for row in range(len(shard))]

        def column(name: str) -> np.ndarray:
            return np.concatenate([shard[name] for shard in shards])

        self.clean_indices = column("clean_index")
        self.labels = self.clean.labels[self.clean_indices]
        self.adversarial_labels = column("adversarial_label")
        self.survives_8bit = column("survives_8bit")
        self.norms = {norm: column(norm) for norm in NORMS}

    def __len__(self) -> int:
        return len(self._places)

    def adversarial(self, rows: Rows = slice(None)) -> np.ndarray:
        """The examples exactly as they were checked: float32 (n, 3, H, W) in [0, 1]."""
        chosen = np.arange(len(self))[rows]
        pixels = np.empty((len(chosen), *self.clean.images.shape[1:]), np.float32)
        for position, (number, row) in enumerate(self._places[pair] for pair in chosen):
            # Mapped afresh each time, so that a pass over a large set does not keep it all in memory.
            pixels[position] = as_floats(load_array(shard_path(self.folder, number))["pixels"][row])
        return pixels

    def originals(self, rows: Rows = slice(None)) -> np.ndarray:
        """The clean twins, in the same form."""
        return as_floats(self.clean.images[self.clean_indices[rows]])


def as_floats(pixels: np.ndarray) -> np.ndarray:
    floats = np.asarray(pixels, dtype=np.float32)
    return floats / 255 if pixels.dtype == np.uint8 else floats


def as_bytes(pixels: np.ndarray) -> np.ndarray:
    return np.rint(pixels * 255).astype(np.uint8)


def perturbation_norms(adversarial: np.ndarray, images: np.ndarray, norm: str) -> np.ndarray:
    rows = (after.astype(np.float64) - before for after, before in zip(adversarial, images, strict=True))
    return np.array([np.linalg.norm(row.ravel(), NORMS[norm]) for row in rows])
