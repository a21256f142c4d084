"""Adversarial examples, each paired with its image in a clean set."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from perturblab.core.errors import InputError
from perturblab.core.results import Row
from perturblab.vision.data.clean_set import CleanSet
from perturblab.vision.data.storage import Scratch, claim, load_array, read_header, replacing, write_header

NORMS = {"l1": 1.0, "l2": 2.0, "linf": np.inf}

Rows = Sequence[int] | np.ndarray | slice


def shard_path(folder: Path, number: int) -> Path:
    return folder / f"shard-{number:05}.npy"


def shard_names(folder: Path) -> list[str]:
    return [path.name for path in folder.glob("shard-*.npy") if re.fullmatch(r"shard-\d{5}\.npy", path.name)]


def pair_records(clean: CleanSet, indices: np.ndarray, pixels: np.ndarray, norm: str, eight_bit: bool) -> np.ndarray:
    """The records of a shard for these examples, but for `adversarial_label` and `survives_8bit`."""
    norms = dict.fromkeys([*NORMS, norm])
    fields = [("clean_index", "<i8"), ("adversarial_label", "<i8"), *((name, "<f8") for name in norms)]
    stored = ("pixels", "u1" if eight_bit else "<f4", clean.images.shape[1:])
    records = np.zeros(len(indices), np.dtype([*fields, ("survives_8bit", "?"), stored], align=True))
    records["clean_index"], records["pixels"] = indices, as_bytes(pixels) if eight_bit else pixels
    images = as_floats(clean.images[indices])
    for name in norms:
        records[name] = perturbation_norms(pixels, images, name)
    return records


class PairSet:
    """A finished pair set. Pixels stay on disk until they are asked for.

    `names` (of the source files), `clean_indices` (into `clean`), `labels`, `adversarial_labels`, `survives_8bit` and
    `norms["l1" | "l2" | "linf"]` have one entry a pair. Pairs follow the clean set's order, which is random: the
    first n are a fair sample. A set with a `scratch` folder lasts only as long as the object, unless it is saved.
    """

    def __init__(self, folder: str | Path, clean: CleanSet | None = None, scratch: Scratch | None = None) -> None:
        """`folder` is the set's own, or the one that holds it as pairs/."""
        folder = Path(folder)
        if not (folder / "pairs.json").is_file() and (folder / "pairs" / "pairs.json").is_file():
            folder /= "pairs"
        header = self._header = read_header(folder, "pairs")
        if "attempted" not in header:
            raise InputError("this pair set is unfinished; run its attack again to resume it", folder)
        self.folder, self.scratch = folder, scratch
        self.clean = clean or CleanSet(folder / header["clean"])
        if self.clean.fingerprint != header["clean_fingerprint"]:
            raise InputError("the clean set has changed since these pairs were made; run the attack again", folder)
        self.fingerprint: str = header["fingerprint"]
        self.method: str = header["attack"]["method"]
        self.name: str = header.get("name", self.method)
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
        self.names = [self.clean.names[index] for index in self.clean_indices]
        self.labels = self.clean.labels[self.clean_indices]
        self.adversarial_labels = column("adversarial_label")
        self.survives_8bit = column("survives_8bit")
        self.norms = {norm: column(norm) for norm in dict.fromkeys([*NORMS, self.norm])}

    def __len__(self) -> int:
        return len(self._places)

    def adversarial(self, rows: Rows = slice(None)) -> np.ndarray:
        """The examples exactly as they were checked: float32 (n, C, H, W) in [0, 1]."""
        chosen = np.arange(len(self))[rows]
        pixels = np.empty((len(chosen), *self.clean.images.shape[1:]), np.float32)
        for position, (number, row) in enumerate(self._places[pair] for pair in chosen):
            # Mapped afresh each time, so that a pass over a large set does not keep it all in memory.
            pixels[position] = as_floats(load_array(shard_path(self.folder, number))["pixels"][row])
        return pixels

    def originals(self, rows: Rows = slice(None)) -> np.ndarray:
        """The clean twins, in the same form."""
        return as_floats(self.clean.images[self.clean_indices[rows]])

    def figures(self) -> dict[str, float]:
        """The success rate is over the images that were attacked for pairs, which tuning never saw."""
        medians = {f"median_{norm}": float(np.median(sizes)) for norm, sizes in self.norms.items()}
        return {
            "pairs": len(self),
            "success_rate": len(self) / self.attempted,
            "strength": self.strength,
            "median_norm": medians[f"median_{self.norm}"],
            **medians,
            "survives_8bit": float(self.survives_8bit.mean()),
            "accuracy": float(self.clean.correct.mean()),
        }

    def summary(self) -> dict[str, Any]:
        """The figures and what they stand on, as the commands print them."""
        basis = self.clean.basis(self.attempted)
        facts = {"attempted": self.attempted, "norm": self.norm, "weights": basis.weights, "labels": basis.labels}
        return self.figures() | facts | {"skipped": len(self.clean.skipped), "note": self.note}

    def row(self, model: str, attack: str) -> Row:
        """The set as a row of the paper's Table 1."""
        key = {"model": model, "attack": attack}
        return Row("attacks", key, self.figures(), self.clean.basis(self.attempted), self.note)

    def save(self, out: str | Path) -> "PairSet":
        """A copy in `out`/pairs, with its clean set in `out`/clean."""
        folder = Path(out, "pairs")
        claim(folder, "pairs")
        clean = self.clean.save(Path(out, "clean"))
        with replacing(folder, "pairs", shard_names(folder)) as draft:
            for number in range(self._header["shards"]):
                shutil.copyfile(shard_path(self.folder, number), shard_path(draft, number))
            write_header(draft, "pairs", self._header | {"clean": "../clean"})
        return PairSet(folder, clean)


def as_floats(pixels: np.ndarray) -> np.ndarray:
    floats = np.asarray(pixels, dtype=np.float32)
    return floats / 255 if pixels.dtype == np.uint8 else floats


def as_bytes(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.dtype == np.uint8 else np.rint(pixels * 255).astype(np.uint8)


def perturbation_norms(adversarial: np.ndarray, images: np.ndarray, norm: str) -> np.ndarray:
    """The size of each change. That in `l0` is the share of pixels that changed, in any channel."""
    if norm == "l0":
        return (adversarial != images).any(1).mean((1, 2))
    rows = (after.astype(np.float64) - before for after, before in zip(adversarial, images, strict=True))
    return np.array([np.linalg.norm(row.ravel(), NORMS[norm]) for row in rows])
