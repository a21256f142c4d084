"""What all class activation maps share."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from perturblab.vision.cams.layers import as_feature_maps
from perturblab.vision.models.classifier import Classifier


class Cam(ABC):
    """ReLU(Σₖ weightₖ · Aₖ) over the channels A of one layer, for one class. Subclasses give the weights."""

    label: int | None = None
    """The class that is mapped. None is each image's predicted class."""
    sampled = False
    """Whether some weights are estimated rather than measured."""

    def __init__(self, model: Classifier, layer: str) -> None:
        self.model = model
        self.layer = layer

    @property
    def name(self) -> str:
        """Two maps of one model and class that share a name are equal."""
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
        return torch.cat(self.model.in_batches(self._maps, images.detach()))

    def _maps(self, images: Tensor) -> Tensor:
        activations, weights = self.weigh(images)
        return unit_range((weights[..., None, None] * activations).sum(1, keepdim=True).relu())

    def tap(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The logits and the layer's activations as (N, C, h, w)."""
        logits, output = self.model.tap(images, self.layer)
        return logits, as_feature_maps(self.model, self.layer, output, len(images))

    def labels(self, logits: Tensor) -> Tensor:
        predicted = logits.argmax(1)
        return predicted if self.label is None else torch.full_like(predicted, self.label)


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
