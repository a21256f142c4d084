"""Detectors that transform the image and compare the model's answers."""

from abc import abstractmethod

import torch
from torch import Tensor

from perturblab.vision.detectors.base import SignalDetector


class ViewDetector(SignalDetector):
    """Define `views` and `compare`. The adaptive attack goes through both, so give each step a gradient if you can."""

    @abstractmethod
    def views(self, images: Tensor) -> list[Tensor]:
        """The transformed images that the model is asked about."""

    @abstractmethod
    def compare(self, images: Tensor, logits: Tensor, view_logits: Tensor) -> Tensor:
        """The signals (N, S), given the logits of the images (N, classes) and of the views (V, N, classes)."""

    def answers(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of the images, and of their views."""
        asked = [images, *self.views(images)]
        parts = torch.cat(asked).split(self.model.batch_size)
        logits = torch.cat([self.model(part) for part in parts]).unflatten(0, (len(asked), -1))
        return logits[0], logits[1:]

    def signals(self, images: Tensor) -> Tensor:
        return self.logits_and_signals(images)[1]

    def logits_and_signals(self, images: Tensor) -> tuple[Tensor, Tensor]:
        logits, view_logits = self.answers(images)
        return logits, self.compare(images, logits, view_logits)
