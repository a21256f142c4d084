"""The fusion detector: several signals of an attack, each measured against clean images."""

import torch
from torch import Tensor
from torch.nn import functional as F

from perturblab.vision.detectors import filters
from perturblab.vision.detectors.base import Batch, Detector, margin


class Fusion(Detector):
    passes = 3

    def views(self, batch: Batch) -> list[Tensor]:
        return [batch.images.flip(3), filters.median_3x3(batch.images).flip(3)]

    def compare(self, batch: Batch, view_logits: Tensor) -> Tensor:
        views = view_logits.mean(0)
        return -torch.stack([margin(z, batch.labels) for z in (batch.logits, views, views - batch.logits)], 1)

    def fit(self, clean_signals: Tensor) -> Tensor:
        centre, upper = clean_signals.quantile(clean_signals.new_tensor([0.5, 0.9]), 0)
        return torch.stack([centre, (upper - centre).clamp(min=1e-6)])

    def score(self, signals: Tensor, parameters: Tensor) -> Tensor:
        return F.softplus((signals - parameters[0]) / parameters[1], beta=2).sum(1)
