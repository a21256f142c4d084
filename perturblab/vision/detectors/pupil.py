"""A small classifier that learns a model's answers from features of clean images: kernel ridge regression."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

_RIDGE = 0.01
_TEMPERATURES = [2 ** (step / 2) for step in range(12)]


@dataclass
class Pupil:
    """logits(x) = Σᵢ exp(−‖x − exampleᵢ‖² / width) · weightsᵢ. It is smooth where the model that taught it is not."""

    examples: Tensor
    width: float
    weights: Tensor
    agreement: float
    """The share of the examples on which it gives the model's label, each left out of its teaching in turn."""

    @classmethod
    def taught(cls, features: Tensor, answers: Tensor) -> tuple[Self, Tensor]:
        """The pupil, and its logits for each example as if that had been left out. Those also set its confidence."""
        distances, labels = _squared_distances(features, features), answers.argmax(1)
        width = max(float(distances.median()), 1e-6)
        precision = torch.linalg.inv((-distances / width).exp() + _RIDGE * torch.eye(len(features)).to(features))
        targets = F.one_hot(labels, answers.shape[1]).to(features)
        weights = precision @ targets
        left_out = targets - weights / precision.diag()[:, None]
        temperature = min(_TEMPERATURES, key=lambda factor: float(F.cross_entropy(factor * left_out, labels)))
        agreement = float((left_out.argmax(1) == labels).float().mean())
        return cls(features, width, temperature * weights, agreement), temperature * left_out

    def __call__(self, features: Tensor) -> Tensor:
        return (-_squared_distances(features, self.examples) / self.width).exp() @ self.weights


def _squared_distances(rows: Tensor, others: Tensor) -> Tensor:
    return rows.square().sum(1, keepdim=True) - 2 * rows @ others.T + others.square().sum(1)
