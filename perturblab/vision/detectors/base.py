"""The interface of every detector: transform the image, compare the model's answers, score the difference."""

import zlib
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from perturblab.vision.cams.base import Cam
from perturblab.vision.models.classifier import Classifier


@dataclass
class Batch:
    """Images with what is known of them, so that detectors share that work."""

    images: Tensor
    logits: Tensor
    maps: dict[Cam, Tensor] = field(default_factory=dict)

    def map(self, cam: Cam) -> Tensor:
        if cam not in self.maps:
            self.maps[cam] = cam(self.images)
        return self.maps[cam]

    @cached_property
    def labels(self) -> Tensor:
        return self.logits.argmax(1)

    @cached_property
    def checksums(self) -> list[int]:
        """Seeds that follow the pixels, so that an image draws the same noise in any batch and order."""
        return [zlib.crc32(image.tobytes()) for image in self.images.detach().cpu().numpy()]


class Detector(ABC):
    """A higher score is more suspect. Every step has a gradient, exact or approximate, for the adaptive attack."""

    def __init__(self, model: Classifier) -> None:
        self.model = model

    @property
    @abstractmethod
    def passes(self) -> int:
        """Passes through the model for one image, the one that classifies it included."""

    @abstractmethod
    def views(self, batch: Batch) -> list[Tensor]:
        """The transformed images that the model is asked about."""

    @abstractmethod
    def compare(self, batch: Batch, view_logits: Tensor) -> Tensor:
        """The signals (N, S), given the logits of the views (V, N, classes)."""

    def fit(self, clean_signals: Tensor) -> Tensor:
        """The parameters that `score` needs, from the signals of clean images."""
        return clean_signals.new_empty(0)

    def score(self, signals: Tensor, parameters: Tensor) -> Tensor:
        return signals[:, 0]

    def view_logits(self, batch: Batch) -> Tensor:
        views = self.views(batch)
        parts = torch.cat(views).split(self.model.batch_size)
        return torch.cat([self.model(part) for part in parts]).unflatten(0, (len(views), -1))

    @torch.no_grad()
    def signals(self, batch: Batch) -> Tensor:
        return self.compare(batch, self.view_logits(batch)).cpu()
