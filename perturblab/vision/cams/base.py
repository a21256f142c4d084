"""What all class activation maps share."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from perturblab.core.errors import InputError
from perturblab.vision.models.classifier import Classifier


class Cam(ABC):
    """ReLU(Σₖ weightₖ · Aₖ) over the channels A of one layer, for the predicted class. Subclasses give weights."""

    def __init__(self, model: Classifier, layer: str) -> None:
        self.model = model
        self.layer = layer

    @property
    def name(self) -> str:
        """Two maps of one model that share a name are equal."""
        return f"{type(self).__name__}({self.layer})"

    @property
    @abstractmethod
    def passes(self) -> int:
        """Passes through the model for one map; a backward pass counts as one."""

    @abstractmethod
    def weigh(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The layer's activations (N, C, h, w) and their weights (N, C)."""

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        """The maps (N, 1, h, w), at the layer's resolution and scaled to [0, 1]."""
        activations, weights = self.weigh(images.detach())
        return unit_range((weights[..., None, None] * activations).sum(1, keepdim=True).relu())

    def tap(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The logits and the layer's activations."""
        logits, activations = self.model.tap(images, self.layer)
        if not isinstance(activations, Tensor) or activations.ndim != 4:
            raise InputError(f"layer {self.layer!r} has no map of channels, height and width; choose another")
        return logits, activations


class Uniform(Cam):
    """One everywhere: the control that shows what a map adds to plain noise."""

    passes = 0

    def weigh(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return images.new_ones(len(images), 1, 1, 1), images.new_ones(len(images), 1)

    def __call__(self, images: Tensor) -> Tensor:
        return self.weigh(images)[0]


def unit_range(maps: Tensor) -> Tensor:
    """Scale each map to [0, 1]. A constant map becomes zero."""
    shifted = maps - maps.amin((-2, -1), keepdim=True)
    span = shifted.amax((-2, -1), keepdim=True)
    return shifted / span.where(span > 0, 1)
