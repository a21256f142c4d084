"""ROC figures of scores, with intervals that treat the source photo as the unit."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

_RESAMPLES = 400
_TAILS = np.array([0.025, 0.975])
_ROC_RATES = (0, 0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


class Scores(NamedTuple):
    values: np.ndarray
    photos: np.ndarray


class Bootstrap:
    """Clean and adversarial scores under resamplings of their photos. Resample 0 is the sample itself."""

    def __init__(self, clean: Scores, adversarial: Scores, seed: int) -> None:
        order = np.argsort(clean.values)
        self._clean, self._adversarial = clean.values[order], adversarial.values
        photos, index = np.unique(np.concatenate([clean.photos[order], adversarial.photos]), return_inverse=True)
        drawn = np.random.default_rng(seed).multinomial(len(photos), np.full(len(photos), 1 / len(photos)), _RESAMPLES)
        clean_counts, counts = np.split(np.vstack([np.ones(len(photos)), drawn])[:, index], [len(order)], axis=1)
        usable = clean_counts.any(1) & counts.any(1)
        self._weights = counts[usable] / counts[usable].sum(1, keepdims=True)
        below = np.pad(clean_counts[usable].cumsum(1), ((0, 0), (1, 0)))
        self._share_below = below / below[:, -1:]
        self._photo_count = len(np.unique(adversarial.photos))

    def auroc(self) -> tuple[float, float, float]:
        """The area and its 95% interval. A tie counts half."""
        areas = (self._weights * (self._outscored("left") + self._outscored("right")) / 2).sum(1)
        low, high = np.quantile(areas, _TAILS)
        return float(areas[0]), float(low), float(high)

    def detection_interval(self, detected: float, fpr: float) -> tuple[float, float]:
        """A 95% interval that covers the luck of the threshold too.

        It is never narrower than Clopper and Pearson's, because a bootstrap has no width at 0 and 100%.
        """
        low, high = np.quantile((self._weights * (self._outscored("left") >= 1 - fpr)).sum(1), _TAILS)
        hits, misses = detected * self._photo_count, (1 - detected) * self._photo_count
        least = betaincinv(hits, misses + 1, _TAILS[0]) if hits else 0.0
        most = betaincinv(hits + 1, misses, _TAILS[1]) if misses else 1.0
        return float(min(low, least)), float(max(high, most))

    def _outscored(self, side: str) -> np.ndarray:
        """For each resample and adversarial image, the share of clean images below it."""
        return self._share_below[:, self._clean.searchsorted(self._adversarial, side)]


def roc_points(clean: np.ndarray, adversarial: np.ndarray) -> list[tuple[float, float]]:
    """Up to 20 points (false alarms, detected), closest together at low rates."""
    thresholds = [np.inf, *np.quantile(clean, 1 - np.array(_ROC_RATES), method="inverted_cdf"), -np.inf]
    return sorted({(float(np.mean(clean > cut)), float(np.mean(adversarial > cut))) for cut in thresholds})
