"""The options that attacks share: what the attacker wants, what it may change, and what it knows."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from perturblab.vision.data.pair_set import as_bytes, as_floats
from perturblab.vision.data.pixels import to_image
from perturblab.vision.models.classifier import Classifier, margin

MIN_MARGIN = 1e-3
"""A wrong class must lead by this many logits, so that the example also works in another batch or on another device."""

_BLUR, _SHIFT = 1 / 112, 1 / 28
"""As shares of the shorter side, and never below one pixel: σ = 2 and shifts of up to 8, at 224 pixels."""


@dataclass(frozen=True)
class Threat:
    targeted: bool = False
    confidence: float = 0
    grey: bool = False
    low_frequency: bool = False
    eot: int = 0
    surrogates: Sequence[Classifier] = ()
    jpeg: int | None = None
    eight_bit: bool = False

    def lead(self, logits: Tensor, labels: Tensor) -> Tensor:
        """How many logits are left to gain: below zero, the label has lost, or the target won, by the confidence."""
        return (-1 if self.targeted else 1) * margin(logits, labels) + self.confidence

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Cross-entropy, with the sign that makes it a thing to lower."""
        return (1 if self.targeted else -1) * F.cross_entropy(logits, labels, reduction="none")

    def shaped(self, current: Tensor, images: Tensor) -> Tensor:
        """The example that an attack's iterate stands for. Averaging a change never enlarges its L1, L2 or L∞ norm."""
        if not (self.grey or self.low_frequency):
            return current
        change = (current - images).mean(1, keepdim=True) if self.grey else current - images
        return (images + (_blurred(change) if self.low_frequency else change)).clamp(0, 1)

    def saved(self, examples: Tensor) -> Tensor:
        """As they read back from JPEG files. The gradient passes straight through (Athalye et al. 2018)."""
        if self.jpeg is None:
            return examples
        read = np.stack([_through_jpeg(image, self.jpeg) for image in as_bytes(examples.detach().cpu().numpy())])
        return torch.from_numpy(as_floats(read)).to(examples.device) + (examples - examples.detach())

    def views(self, examples: Tensor) -> Iterator[Tensor]:
        """The examples, and then `eot` copies that are shifted at random and, half of the time, mirrored."""
        yield examples
        height, width = examples.shape[2:]
        reach = max(1, round(_SHIFT * min(height, width)))
        for _ in range(self.eot):
            top, left = torch.randint(2 * reach + 1, (2,)).tolist()
            view = F.pad(examples, [reach] * 4, mode="reflect")[..., top : top + height, left : left + width]
            yield view.flip(3) if torch.rand(()) < 0.5 else view


def _blurred(change: Tensor) -> Tensor:
    sigma = max(1.0, _BLUR * min(change.shape[2:]))
    rows, columns = (_gaussian(side, sigma).to(change) for side in change.shape[2:])
    return rows @ change @ columns


def _gaussian(side: int, sigma: float) -> Tensor:
    """A blur along one axis as a symmetric matrix, none of whose rows sums to more than 1."""
    places = torch.arange(side)
    distances = (places[:, None] - places).abs() / sigma
    weights = (-distances.clamp(max=4).square() / 2).exp() * (distances < 4)  # denormal weights would be slow
    return weights / weights.sum(1).max()


def _through_jpeg(pixels: np.ndarray, quality: int) -> np.ndarray:
    to_image(pixels).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.atleast_3d(np.asarray(Image.open(file))).transpose(2, 0, 1)
