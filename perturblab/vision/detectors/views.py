"""Detectors that transform the image and compare the model's answers."""

from abc import abstractmethod

import torch
from torch import Tensor
from torch.nn import functional as F

from perturblab.vision.detectors.base import SignalDetector
from perturblab.vision.detectors.cache import LOGITS, NoCache

_LEAST_SPREAD = 0.02
"""Keeps a signal that clean images hardly vary in, such as colour on grey images, from magnifying rounding errors."""


class ViewDetector(SignalDetector):
    """Define `views` and `compare`. The adaptive attack goes through both, so give each step a gradient if you can."""

    @abstractmethod
    def views(self, images: Tensor) -> list[Tensor]:
        """The transformed images that the model is asked about."""

    @abstractmethod
    def compare(self, images: Tensor, logits: Tensor, view_logits: Tensor) -> Tensor:
        """The signals (N, S), given the logits of the images (N, classes) and of the views (V, N, classes)."""

    def answers(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of the images, and of their views. A benchmark's detectors share the first."""
        views = self.views(images)
        if images.requires_grad or isinstance(self.image_cache, NoCache) or not views:
            logits = self._logits([images, *views])
            return logits[0], logits[1:]
        return self.image_cache.recall(LOGITS, images, self.model), self._logits(views)

    def signals(self, images: Tensor) -> Tensor:
        return self.logits_and_signals(images)[1]

    def logits_and_signals(self, images: Tensor) -> tuple[Tensor, Tensor]:
        logits, view_logits = self.answers(images)
        return logits, self.compare(images, logits, view_logits)

    def _logits(self, asked: list[Tensor]) -> Tensor:
        parts = torch.cat(asked).split(self.model.batch_size)
        return torch.cat([self.model(part) for part in parts]).unflatten(0, (len(asked), -1))


class TailSum(ViewDetector):
    """Σ weight · softplus(2 (signal − median) / spread): −log p under logistic tails, which outgrow any clean image.

    A signal's spread is the distance from its median to its 90th percentile, on clean images.
    """

    weights: tuple[float, ...] = (1,)

    def fit_scale(self, clean_signals: Tensor) -> Tensor:
        centre, upper = clean_signals.quantile(clean_signals.new_tensor([0.5, 0.9]), 0)
        return torch.stack([centre, (upper - centre).clamp(min=_LEAST_SPREAD)])

    def combine(self, signals: Tensor, scale: Tensor) -> Tensor:
        centre, spread = scale
        return (F.softplus(2 * (signals - centre) / spread) * signals.new_tensor(self.weights)).sum(1)
