"""Feature Map Denoising: how far a filter moves the five highest probabilities."""

from collections.abc import Callable
from functools import partial

import torch
from pydantic import PositiveFloat
from torch import Tensor

from perturblab.settings.detect import FilterName
from perturblab.vision.detectors import filters
from perturblab.vision.detectors.views import ViewDetector
from perturblab.vision.models.classifier import Classifier


class Fmd(ViewDetector):
    """The mean of |p − p′| over the labels in either top 5, where a label missing from a top 5 counts 0."""

    passes = 2

    def __init__(self, model: Classifier, filter: FilterName = "median", wiener_k: PositiveFloat = 1.0) -> None:
        super().__init__(model)
        known: dict[str, Callable[[Tensor], Tensor]] = {
            "median": filters.median_3x3,
            "wiener": partial(filters.grey_wiener, k=wiener_k),
            "wiener_colour": partial(filters.wiener, k=wiener_k),
        }
        self.filter = known[filter]

    def views(self, images: Tensor) -> list[Tensor]:
        return [self.filter(images)]

    def compare(self, images: Tensor, logits: Tensor, view_logits: Tensor) -> Tensor:
        logits = torch.stack([logits, view_logits[0]])
        top = logits.topk(min(5, logits.shape[2])).indices
        listed = torch.zeros_like(logits).scatter(2, top, 1.0)
        before, after = logits.softmax(2) * listed
        return (before - after).abs().sum(1, keepdim=True) / listed.amax(0).sum(1, keepdim=True)
