"""The fusion detector: five signals of an attack, each measured against clean images."""

import torch
from torch import Tensor
from torch.nn import functional as F

from perturblab.vision.detectors.base import Batch, Detector
from perturblab.vision.detectors.colour_noise import faint_colour, noise_floor, unexplained_colour
from perturblab.vision.models.margin import margin

_LEAST_SPREAD = 0.02
"""Keeps a signal that clean images hardly vary in, such as colour on grey images, from magnifying rounding errors."""


class Fusion(Detector):
    """Two *reversed* views subtract an estimate of the perturbation several times over. Five *moved* views shift or
    mirror the image, which puts a perturbation out of step with the model's strides. The signals:

    1. boundary: the label's margin is tiny, as a minimal attack leaves it;
    2. noise: even the calmest part of the image has fine colour noise;
    3. rebound: the logit of some class, which an attack would have pushed down, rises in the views;
    4. trend: the label loses when the change from the image to the moved views is doubled;
    5. reversal: the reversed views' best rival gains on the label.

    The last three measure change, not doubt, which sets an attack apart from a clean image that the model gets wrong.
    """

    REVISION = "fusion-1"
    """Saved guards hold this. Any change to the views, signals or score needs a new one."""
    SIGNALS = 5
    passes = 8

    def views(self, batch: Batch) -> list[Tensor]:
        images = batch.images
        faint = faint_colour(images)
        calmed = images - 2 * faint
        step = 3 if min(images.shape[2:]) >= 128 else 1  # odd, so that it is out of step with every stride
        reversed_views = [images - 4 * faint, images - 5 * unexplained_colour(images)]
        moved = [_shift(calmed, step, -step), _shift(images, -step, step), _shift(calmed, -1, -1)]
        mirrored = [images.flip(3), _shift(calmed, 2 - 2 * step, 2 * step - 1).flip(3)]
        return [view.clamp(0, 1) for view in (*reversed_views, *moved, *mirrored)]

    def compare(self, batch: Batch, view_logits: Tensor) -> Tensor:
        logits, labels = batch.logits, batch.labels
        changes = view_logits - logits
        changes = changes - changes.mean(2, keepdim=True)
        reversed_change, moved_change = changes[:2].mean(0), changes[2:].mean(0)
        rivals = (logits + reversed_change).scatter(1, labels[:, None], -torch.inf).argmax(1, keepdim=True)
        signals = [
            -(margin(logits, labels) + 1e-3).log(),
            noise_floor(batch.images),
            changes.mean(0).amax(1),
            -margin(logits + 2 * moved_change, labels),
            (reversed_change.gather(1, rivals) - reversed_change.gather(1, labels[:, None]))[:, 0],
        ]
        return torch.stack(signals, 1)

    def fit(self, clean_signals: Tensor) -> Tensor:
        """Each signal's median, and the distance from there to its 90th percentile."""
        centre, upper = clean_signals.quantile(clean_signals.new_tensor([0.5, 0.9]), 0)
        return torch.stack([centre, (upper - centre).clamp(min=_LEAST_SPREAD)])

    def score(self, signals: Tensor, parameters: Tensor) -> Tensor:
        """The sum of −log p under logistic tails. Unlike ranks, these go on growing past the last clean image."""
        centre, spread = parameters
        return F.softplus(2 * (signals - centre) / spread).sum(1)


def _shift(images: Tensor, right: int, down: int) -> Tensor:
    reach = max(abs(right), abs(down))
    padded = F.pad(images, (reach,) * 4, mode="replicate")
    return F.pad(padded, (right - reach, -right - reach, down - reach, -down - reach))
