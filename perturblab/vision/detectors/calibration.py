"""Set a detector's threshold from clean images alone."""

import math
from fractions import Fraction

import numpy as np
import torch
from torch import Tensor

from perturblab.vision.detectors.base import SignalDetector

FOLDS = 10


def photos_needed(fpr: float) -> int:
    """A new clean image outscores all of n others one time in n + 1, so no lower rate can be held."""
    return max(2, math.ceil(1 / Fraction(str(fpr))) - 1)


def threshold(clean_scores: np.ndarray, fpr: float) -> float:
    """The score that a new clean image exceeds with probability at most `fpr` (split conformal prediction)."""
    allowed = math.floor(Fraction(str(fpr)) * (len(clean_scores) + 1))
    return float(np.sort(clean_scores)[-allowed]) if allowed else math.inf


def folds_of(photos: np.ndarray) -> np.ndarray:
    """A fold number for each image. The crops of one photo share theirs."""
    return np.unique(photos, return_inverse=True)[1] % FOLDS


def calibrate(detector: SignalDetector, signals: Tensor, photos: np.ndarray) -> tuple[Tensor, np.ndarray]:
    """The detector's scale, and each clean image's score on a scale that its photo had no part in."""
    folds = folds_of(photos)
    scores = np.empty(len(signals))
    for fold in np.unique(folds):
        held = torch.from_numpy(folds == fold)
        scores[folds == fold] = detector.combine(signals[held], detector.fit_scale(signals[~held])).numpy()
    return detector.fit_scale(signals), scores
