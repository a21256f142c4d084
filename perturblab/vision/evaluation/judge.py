"""Thresholds for the evaluation, set so that no image is judged by a threshold that its photo helped to set."""

import numpy as np
import torch
from torch import Tensor

from perturblab.vision.detectors.calibration import FOLDS, calibrate, folds_of, photos_needed, threshold
from perturblab.vision.evaluation.bench import Bench
from perturblab.vision.evaluation.curves import Bootstrap, Scores

RATES = {"1": 0.01, "5": 0.05, "10": 0.1}
"""The false-alarm rates that are reported, by their name in a table."""


class Judge:
    """One detector, calibrated once for each fold of the test photos on all other photos.

    The clean images are those that the model classifies correctly, or with `misclassified` all of them.
    """

    def __init__(self, bench: Bench, name: str, misclassified: bool = False) -> None:
        self._bench = bench
        self._detector = bench.detectors[name]
        photos, tested = bench.clean.photos, ~bench.clean.tuning
        self._folds = np.full(len(photos), -1)
        self._folds[tested] = folds_of(photos[tested])
        pool, self._test = (rows if misclassified else bench.correct(rows) for rows in (bench.pool, bench.test))
        self._test_signals = bench.measured.signals(name, self._detector, self._test)
        others = [pool[self._folds[pool] != fold] for fold in range(FOLDS)]
        self.calibration_photos = min(len(np.unique(photos[rows])) for rows in others)
        self.rates = {label: fpr for label, fpr in RATES.items() if photos_needed(fpr) <= self.calibration_photos}
        self._calibrations = [
            calibrate(self._detector, bench.measured.signals(name, self._detector, rows), photos[rows])
            for rows in (others if self.can_score else [])
        ]

    @property
    def can_score(self) -> bool:
        return self.calibration_photos >= 2

    def scores(self, signals: Tensor, twins: np.ndarray) -> np.ndarray:
        """The scores of images made from the clean set's rows `twins`."""
        by_fold = torch.stack([self._detector.score(signals, parameters) for parameters, _ in self._calibrations])
        return by_fold.numpy()[self._folds[twins], np.arange(len(twins))]

    def clean_scores(self) -> np.ndarray:
        return self.scores(self._test_signals, self._test)

    def flagged(self, signals: Tensor, twins: np.ndarray, fpr: float) -> float:
        thresholds = np.array([threshold(clean_scores, fpr) for _, clean_scores in self._calibrations])
        return float(np.mean(self.scores(signals, twins) > thresholds[self._folds[twins]]))

    def figures(self, signals: Tensor, twins: np.ndarray) -> dict[str, float]:
        """AUROC, and detection and false alarms at each rate that there are enough photos for."""
        if not self.can_score:
            return {}
        photos = self._bench.clean.photos
        clean = Scores(self.clean_scores(), photos[self._test])
        bootstrap = Bootstrap(clean, Scores(self.scores(signals, twins), photos[twins]), self._bench.seed)
        figures = dict(zip(("auroc", "auroc_low", "auroc_high"), bootstrap.auroc(), strict=True))
        for label, fpr in self.rates.items():
            name = f"detected_{label}"
            figures[name] = self.flagged(signals, twins, fpr)
            figures[f"{name}_low"], figures[f"{name}_high"] = bootstrap.detection_interval(figures[name], fpr)
            figures[f"false_alarms_{label}"] = self.flagged(self._test_signals, self._test, fpr)
        return figures | {"clean_images": len(self._test)}
