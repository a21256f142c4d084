"""One model's detectors and clean images: all that its attacks share."""

import math
from functools import cached_property
from pathlib import Path

import numpy as np

from perturblab.core.errors import InputError
from perturblab.settings.detect import CamDetectorSettings, CamName, DetectorSettings, DetectSettings, FmdSettings
from perturblab.vision.cams.base import Cam, Uniform
from perturblab.vision.cams.grad_cam import GradCam
from perturblab.vision.cams.layers import middle_layer
from perturblab.vision.cams.score_cam import ScoreCam
from perturblab.vision.data.clean_set import CleanSet
from perturblab.vision.detectors.base import Detector
from perturblab.vision.detectors.cam_edit import CamDetector, CamEdit
from perturblab.vision.detectors.fmd import Fmd
from perturblab.vision.detectors.fusion import Fusion
from perturblab.vision.detectors.squeezing import Squeezing
from perturblab.vision.evaluation.arrays import read_arrays, write_arrays
from perturblab.vision.evaluation.measurements import Measurements
from perturblab.vision.evaluation.tuning import find_strength
from perturblab.vision.models.classifier import Classifier

_USUAL_SUCCESS = 0.9


class Bench:
    """`test` and `tuning` are rows of the clean set, misclassified ones included. They share no photo."""

    def __init__(
        self,
        model: Classifier,
        clean: CleanSet,
        settings: DetectSettings,
        pairs: int,
        layer: str | None = None,
        seed: int = 0,
    ) -> None:
        clean.check_model(model.fingerprint)
        self.model, self.clean, self.settings, self.seed = model, clean, settings, seed
        self._layer = layer
        self.measured = Measurements(model, lambda rows: clean.images[rows])
        self.test = self._first(~clean.tuning, max(settings.clean_images, math.ceil(pairs / _USUAL_SUCCESS)))
        self.tuning = self._first(clean.tuning, settings.tuning_images)

    @cached_property
    def layer(self) -> str:
        return self._layer or middle_layer(self.model)

    @cached_property
    def detectors(self) -> dict[str, Detector]:
        return {name: self._build(spec) for name, spec in self.settings.detectors.items()}

    @property
    def pool(self) -> np.ndarray:
        return np.concatenate([self.test, self.tuning])

    def correct(self, rows: np.ndarray) -> np.ndarray:
        return rows[self.clean.correct[rows]]

    def cam(self, name: CamName, layer: str | None = None) -> Cam:
        if name == "score_cam":
            return ScoreCam(self.model, layer or self.layer, exact=self.settings.exact_score_cam)
        return GradCam(self.model, layer or self.layer) if name == "grad_cam" else Uniform(self.model, "")

    def kept(self, edit: CamEdit, strength: float, rows: np.ndarray) -> float:
        """The share of these correctly classified images that keep their label."""
        edited = self.measured.edited_labels(edit, strength, self.settings.draws, rows).numpy()
        return float(np.mean(edited == self.clean.labels[rows, None]))

    def tune(self, edit: CamEdit, rows: np.ndarray, start: float | None = None, ospa: float | None = None) -> float:
        target = ospa or self.settings.ospa
        return find_strength(lambda at: self.kept(edit, at, rows), target, start or edit.typical_strength, len(rows))

    def measure_clean(self) -> None:
        """Tune the edits on the tuning images, and run every detector on the clean images."""
        for name, detector in self.detectors.items():
            self.measured.signals(name, detector, self.pool)
            if isinstance(detector, CamDetector):  # each attack's own tuning will ask for much the same
                self.tune(detector.edit, self.correct(self.test), detector.strength)

    def save(self, path: Path) -> None:
        write_arrays(path, {"fingerprint": self.clean.fingerprint, **self.measured.as_arrays()})

    def restore(self, path: Path) -> None:
        arrays = read_arrays(path)
        if arrays["fingerprint"] != self.clean.fingerprint:
            raise InputError("these scores are of another clean set; run the calibrate stage again", path)
        self.measured.restore(arrays)

    def _first(self, eligible: np.ndarray, correct_count: int) -> np.ndarray:
        rows = np.flatnonzero(eligible)
        return rows[: np.searchsorted(np.cumsum(self.clean.correct[rows]), correct_count) + 1]

    def _build(self, spec: DetectorSettings) -> Detector:
        if isinstance(spec, CamDetectorSettings):
            if not len(rows := self.correct(self.tuning)):
                raise InputError("the CAM detectors have no image to be tuned on; raise vision.images.tuning_share")
            edit = CamEdit(self.cam(spec.cam), spec.edit, self.seed)
            return CamDetector(edit, self.tune(edit, rows))
        if isinstance(spec, FmdSettings):
            return Fmd(self.model, spec.filter, self.settings.wiener_k)
        return {"squeezing": Squeezing, "fusion": Fusion}[spec.method](self.model)
