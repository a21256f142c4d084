"""The bases of all attacks: `Attack`, and `GradientAttack` for those that follow a gradient."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from perturblab.core.errors import InputError
from perturblab.vision.attacks.eight_bit import quantise
from perturblab.vision.attacks.threat import MIN_MARGIN, Threat
from perturblab.vision.models.classifier import Classifier

Attempt = Callable[[Tensor, Tensor, float], Tensor]


class Attack(ABC):
    """Define `__call__`. The parameters of `__init__` after `model` are the attack's options.

    perturblab tunes the strength, checks every example that comes back, and keeps those that fool the model.
    """

    norm: str = "linf"
    """What the strength bounds: linf, l2, l1, or l0 for the share of pixels that change."""
    minimal: bool = False
    """Whether the attack ignores the strength and seeks the smallest change. It runs once, and is judged by size."""
    threat: Threat = Threat()
    """The shared options, which perturblab sets. Only those in `honours` may be set."""
    honours: ClassVar[frozenset[str]] = frozenset()
    batches_at_once: ClassVar[int] = 1
    """A call gets up to this many times the model's batch size."""

    def __init__(self, model: Classifier) -> None:
        self.model = model

    @abstractmethod
    def __call__(self, images: Tensor, labels: Tensor, strength: float) -> Tensor:
        """An example for each image (N, C, H, W) in [0, 1]. In a targeted attack, `labels` are the targets."""

    def fools(self, found: Tensor, images: Tensor, labels: Tensor, strength: float) -> Tensor:
        """Which of these would count as successes, once they are shaped, rounded and saved as the options ask."""
        found, images = (batch.view(-1, *self.model.input_shape) for batch in (found, images))
        pixels = self.threat.shaped(found, images)
        if self.threat.eight_bit:
            rounded = quantise(images.cpu().numpy(), (pixels - images).cpu().numpy(), self.norm, strength)
            pixels = torch.from_numpy(rounded)
        return self.threat.lead(self.model.logits(self.threat.saved(pixels)).to(labels.device), labels) < -MIN_MARGIN

    def first_success(self, attempts: Sequence[Attempt], images: Tensor, labels: Tensor, strength: float) -> Tensor:
        """Run each attempt on the images that have withstood those before it."""
        found, rows = images.clone(), torch.arange(len(images), device=images.device)
        for number, attempt in enumerate(attempts, 1):
            found[rows] = attempt(images[rows], labels[rows], strength)
            if number == len(attempts) or not len(
                rows := rows[~self.fools(found[rows], images[rows], labels[rows], strength)]
            ):
                break
        return found


class Slope(NamedTuple):
    lead: Tensor
    """Below zero where the attack's aim is met."""
    loss: Tensor
    gradient: Tensor
    """Of the loss, which the attack lowers."""


class GradientAttack(Attack):
    """An attack that steps against `self.slope(...).gradient`, and so takes all the shared options."""

    honours = frozenset({"targeted", "confidence", "grey", "low_frequency", "eot", "surrogates"})
    batches_at_once = 8  # so that batches stay full while finished images drop out

    def slope(
        self, current: Tensor, images: Tensor, labels: Tensor, loss: Callable[..., Tensor] | None = None, *more: Tensor
    ) -> Slope:
        """At the `current` changes of `images`, which may be flat. `loss(logits, labels, *more)` has a value an image.

        Each figure is the mean over the surrogates and the views, if there are any.
        """
        batches = zip(*(rows.split(self.model.batch_size) for rows in (current, images, labels, *more)), strict=True)
        parts = [self._slope(loss or self.threat.loss, *batch) for batch in batches]
        return Slope(*map(torch.cat, zip(*parts, strict=True)))

    @torch.enable_grad()
    def _slope(
        self, loss: Callable[..., Tensor], current: Tensor, images: Tensor, labels: Tensor, *more: Tensor
    ) -> Slope:
        threat, shape = self.threat, (-1, *self.model.input_shape)
        current = current.detach().requires_grad_()
        example = threat.saved(threat.shaped(current.view(shape), images.view(shape)))
        seen = example.detach().requires_grad_()
        passes = []
        for model in threat.surrogates or [self.model]:
            for view in threat.views(seen):
                logits = model(_fitted(view, model))
                if not logits.requires_grad:
                    raise InputError(f"{model.description} gives no gradient; use the attack square, or surrogates")
                value = loss(logits, labels, *more)
                (gradient,) = torch.autograd.grad(value.sum(), seen)
                passes.append((threat.lead(logits.detach(), labels), value.detach(), gradient))
        lead, value, gradient = (
            sum(part[1:], part[0]) / len(part) if part[1:] else part[0] for part in zip(*passes, strict=True)
        )
        return Slope(lead, value, torch.autograd.grad(example, current, gradient)[0].nan_to_num_())


def sizes(changes: Tensor, norm: str) -> Tensor:
    """The L∞ or L2 norm of each flat row, as a column."""
    return changes.abs().amax(1, keepdim=True) if norm == "linf" else changes.norm(dim=1, keepdim=True)


def steepest(gradient: Tensor, norm: str) -> Tensor:
    """For each flat row, the step of norm 1 that goes furthest along it."""
    return gradient.sign() if norm == "linf" else F.normalize(gradient, eps=1e-30)


def project(current: Tensor, images: Tensor, norm: str, strength: float) -> Tensor:
    """Back within the strength of the flat images."""
    change = current - images
    if norm == "linf":
        return change.clamp_(-strength, strength).add_(images)
    return change.mul_((strength / sizes(change, norm)).clamp_(max=1)).add_(images)


def _fitted(images: Tensor, model: Classifier) -> Tensor:
    """A surrogate may take another size, or colour."""
    if images.shape[2:] != model.preprocessing.size:
        images = F.interpolate(images, model.preprocessing.size, mode="bilinear")
    return images.expand(-1, 3, -1, -1) if images.shape[1] < model.channels else images
