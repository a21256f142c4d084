"""Per-image results that are computed once, however many attacks, draws and tuning steps ask for them."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from perturblab.core.console import progress
from perturblab.vision.cams.base import Cam
from perturblab.vision.detectors.base import Batch, Detector
from perturblab.vision.detectors.cam_edit import CamDetector, CamEdit
from perturblab.vision.models.classifier import Classifier


class Measurements:
    """Results for the rows of one set of images. Pixels are read a batch at a time and never kept."""

    def __init__(self, model: Classifier, read: Callable[[np.ndarray], np.ndarray]) -> None:
        self.model = model
        self._read = read
        self._known: dict[str, dict[int, np.ndarray]] = {}

    def pixels(self, rows: np.ndarray) -> Tensor:
        return self.model.pixels(self._read(rows))

    def logits(self, rows: np.ndarray) -> Tensor:
        return self._recall("logits", rows, lambda part: self.model(self.pixels(part)))

    def maps(self, cam: Cam, rows: np.ndarray) -> Tensor:
        return self._recall(cam.name, rows, lambda part: cam(self.pixels(part)))

    def edited_labels(self, edit: CamEdit, strength: float, draws: int, rows: np.ndarray) -> Tensor:
        key = f"{edit.cam.name} {edit.kind} {strength} x{draws}"
        return self._recall(key, rows, lambda part: edit.labels(self._batch(part, edit.cam), strength, draws))

    def signals(self, name: str, detector: Detector, rows: np.ndarray) -> Tensor:
        cams = [detector.edit.cam] if isinstance(detector, CamDetector) else []
        return self._recall(f"detector {name}", rows, lambda part: detector.signals(self._batch(part, *cams)))

    def as_arrays(self) -> dict[str, np.ndarray]:
        arrays = {}
        for key, known in self._known.items():
            arrays[f"rows {key}"], arrays[f"values {key}"] = np.array(list(known)), np.stack(list(known.values()))
        return arrays

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        for key in (name.removeprefix("rows ") for name in arrays if name.startswith("rows ")):
            self._known[key] = dict(zip(arrays[f"rows {key}"].tolist(), arrays[f"values {key}"], strict=True))

    def parts(self, rows: np.ndarray, label: str) -> Iterator[np.ndarray]:
        """The rows, a batch at a time."""
        size = self.model.batch_size
        return (rows[start : start + size] for start in progress(range(0, len(rows), size), label))

    def _batch(self, rows: np.ndarray, *cams: Cam) -> Batch:
        device = self.model.device
        maps = {cam: self.maps(cam, rows).to(device) for cam in cams}
        return Batch(self.pixels(rows), self.logits(rows).to(device), maps)

    @torch.no_grad()
    def _recall(self, key: str, rows: np.ndarray, compute: Callable[[np.ndarray], Tensor]) -> Tensor:
        known = self._known.setdefault(key, {})
        if missing := [row for row in rows.tolist() if row not in known]:
            for part in self.parts(np.array(missing), key):
                known.update(zip(part.tolist(), compute(part).cpu().numpy().copy(), strict=True))
        return torch.from_numpy(np.stack([known[row] for row in rows.tolist()]))
