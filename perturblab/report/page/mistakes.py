"""The attacks that each detector missed and the clean images that it flagged, with small pictures."""

import csv
import io
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from perturblab.core.errors import InputError
from perturblab.report.tables.table import RATES
from perturblab.vision.data.clean_set import CleanSet
from perturblab.vision.data.pair_set import PairSet, as_bytes

SHOWN = 6
"""Of each attack or edit. The images are in random order, so the first are a fair sample, and detectors share them."""
_SIDE = 112
_KINDS = {"adversarial": "0", "clean": "1", "edit": "1"}  # and the flag that is a mistake


def model_mistakes(vision: Path, model: str, detectors: Sequence[str]) -> dict[str, Any]:
    """`vision` holds scores/, clean/ and pairs/. The groups of each detector refer to `pictures` by index."""
    pictures, found = _Pictures(vision, model), {}
    for detector in detectors:
        if (path := vision / "scores" / model / f"{detector}.csv").is_file():
            with path.open(encoding="utf-8-sig", newline="") as file:
                rows = [row for row in csv.DictReader(file) if row["kind"] in _KINDS]
            # The rates in the tables are over the clean images that the model gets right.
            rows = [row for row in rows if row["kind"] == "adversarial" or row["label"] == row["predicted"]]
            if rate := next((rate for rate in RATES if rows and rows[0].get(f"flagged_{rate}")), None):
                found[detector] = {"rate": rate, "groups": list(_groups(rows, f"flagged_{rate}", pictures))}
    return {"model": model, "detectors": found, "pictures": pictures.encoded}


def _groups(rows: list[dict[str, str]], flag: str, pictures: "_Pictures") -> Iterator[dict[str, Any]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row["kind"], row["attack"]].append(row)
    for (kind, name), members in groups.items():
        wrong = [row for row in members if row[flag] == _KINDS[kind]]
        examples = [
            {
                "file": row["file"],
                "label": pictures.class_name(row["label"]),
                "predicted": pictures.class_name(row["predicted"]),
                "score": float(f"{float(row['score']):.3g}"),
                "picture": pictures.index(name if kind == "adversarial" else "", row["file"]),
            }
            for row in wrong[:SHOWN]
        ]
        yield {"kind": kind, "name": name, "wrong": len(wrong), "of": len(members), "examples": examples}


class _Pictures:
    """A clone may have pulled the scores without the images; then there are no pictures."""

    def __init__(self, vision: Path, model: str) -> None:
        self._vision, self._model = vision, model
        self._pairs: dict[str, PairSet] = {}
        self._indices: dict[tuple[str, str], int | None] = {}
        self.encoded: list[str] = []

    @cached_property
    def _clean(self) -> CleanSet | None:
        try:
            return CleanSet(self._vision / "clean" / self._model)
        except InputError:
            return None

    def class_name(self, label: str) -> str:
        names = self._clean.class_names if self._clean else []
        return names[int(label)] if int(label) < len(names) else f"class {label}"

    def index(self, attack: str, file: str) -> int | None:
        if (attack, file) not in self._indices:
            pixels = self._pixels(attack, file)
            self._indices[attack, file] = None if pixels is None else len(self.encoded)
            self.encoded += [] if pixels is None else [_thumbnail(pixels)]
        return self._indices[attack, file]

    def _pixels(self, attack: str, file: str) -> np.ndarray | None:
        if (clean := self._clean) is None:
            return None
        try:
            if not attack:
                return clean.images[clean.names.index(file)]
            if attack not in self._pairs:
                self._pairs[attack] = PairSet(self._vision / "pairs" / self._model / attack, clean)
            return as_bytes(self._pairs[attack].adversarial([self._pairs[attack].names.index(file)])[0])
        except (InputError, ValueError):
            return None


def _thumbnail(pixels: np.ndarray) -> str:
    image = Image.fromarray(pixels[0] if len(pixels) == 1 else np.moveaxis(pixels[:3], 0, -1))
    image.thumbnail((_SIDE, _SIDE))
    return embedded_image(image, 60)


def embedded_image(image: Image.Image, quality: int) -> str:
    image.save(packed := io.BytesIO(), "JPEG", quality=quality)
    return f"data:image/jpeg;base64,{b64encode(packed.getvalue()).decode()}"
