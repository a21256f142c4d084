"""Attacks that take a fixed number of steps within a budget: FGSM, BIM, PGD in three norms, and a patch."""

import math
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from perturblab.settings.attacks import Strength
from perturblab.vision.attacks.base import GradientAttack, project, steepest
from perturblab.vision.models.classifier import Classifier

_L1_STEPS, _PATCH_STEPS = (1.0, 0.3), (0.4, 0.05)
"""The first and the last step, as shares of the strength and of the pixel range."""


class Pgd(GradientAttack):
    """x ← project(x - eps_step · sign ∇loss), from a random start (Madry et al. 2018). The steps are ART's."""

    def __init__(
        self,
        model: Classifier,
        max_iter: PositiveInt = 10,
        eps_step: Strength | None = None,
        num_random_init: NonNegativeInt = 1,
        decay: NonNegativeFloat | None = None,
    ) -> None:
        """`decay` adds momentum, which helps examples to transfer (Dong et al. 2018)."""
        super().__init__(model)
        self.max_iter, self.eps_step, self.starts, self.decay = max_iter, eps_step, num_random_init, decay

    def __call__(self, images: Tensor, labels: Tensor, strength: float) -> Tensor:
        attempts = [self._descend] * max(1, self.starts)
        return self.first_success(attempts, images.flatten(1), labels, strength).view_as(images)

    def _descend(self, images: Tensor, labels: Tensor, strength: float) -> Tensor:
        step = self.eps_step or step_size(strength, self.max_iter)
        current = (images + strength * self._start(images)).clamp_(0, 1) if self.starts else images
        momentum = torch.zeros_like(images[:, :1])
        for _ in range(self.max_iter):
            gradient = self.slope(current, images, labels).gradient
            if self.decay is not None:
                gradient = momentum = self.decay * momentum + F.normalize(gradient, p=1, eps=1e-30)
            current = (current - step * steepest(gradient, self.norm)).clamp_(0, 1)
            current = project(current, images, self.norm, strength)
        return current

    def _start(self, images: Tensor) -> Tensor:
        """Uniform in the unit ball."""
        if self.norm == "linf":
            return 2 * torch.rand_like(images) - 1
        return F.normalize(torch.randn_like(images)) * torch.rand_like(images[:, :1]) ** (1 / images.shape[1])


class PgdL2(Pgd):
    norm = "l2"


class Bim(Pgd):
    """PGD from the image itself (Kurakin et al. 2017)."""

    def __init__(
        self,
        model: Classifier,
        max_iter: PositiveInt = 10,
        eps_step: Strength | None = None,
        decay: NonNegativeFloat | None = None,
    ) -> None:
        super().__init__(model, max_iter, eps_step, 0, decay)


class Fgsm(Pgd):
    """One step of the whole strength (Goodfellow et al. 2015)."""

    def __init__(self, model: Classifier, num_random_init: NonNegativeInt = 0) -> None:
        super().__init__(model, 1, None, num_random_init)


class SparseL1Descent(GradientAttack):
    """L1 PGD after Tramèr and Boneh (2019): each step spreads its length over the values of steepest gradient."""

    norm = "l1"

    def __init__(
        self, model: Classifier, max_iter: PositiveInt = 10, sparsity: Annotated[float, Field(gt=0, le=1)] = 0.01
    ) -> None:
        """`sparsity` is the share of an image's values that one step moves."""
        super().__init__(model)
        self.max_iter, self.sparsity = max_iter, sparsity

    def __call__(self, images: Tensor, labels: Tensor, strength: float) -> Tensor:
        current = flat = images.flatten(1)
        moved = max(1, round(self.sparsity * flat.shape[1]))
        for length in torch.linspace(*_L1_STEPS, self.max_iter).tolist():
            descent = -self.slope(current, flat, labels).gradient
            descent *= torch.where(descent > 0, current < 1, current > 0)  # values that can still move
            chosen = descent.abs().topk(moved, sorted=False).indices
            step = descent.gather(1, chosen).sign() * (length * strength / moved)
            current = current.scatter_add(1, chosen, step).clamp_(0, 1)
            current = (flat + project_l1(current - flat, strength)).clamp_(0, 1)
        return current.view_as(images)


class Patch(GradientAttack):
    """One square at a random place, inside which pixels take any value (Karmon et al. 2018).

    The strength is its share of the image. Each image gets a patch of its own.
    """

    norm = "l0"
    honours = GradientAttack.honours - {"low_frequency"}  # a blur would spread beyond the square

    def __init__(self, model: Classifier, max_iter: PositiveInt = 20) -> None:
        super().__init__(model)
        self.max_iter = max_iter

    def __call__(self, images: Tensor, labels: Tensor, strength: float) -> Tensor:
        height, width = images.shape[2:]
        side = min(math.isqrt(int(strength * height * width)), height, width)
        inside = torch.zeros_like(images[:, :1])
        for mask in inside:
            top, left = (int(torch.randint(length - side + 1, ())) for length in (height, width))
            mask[:, top : top + side, left : left + side] = 1
        current = images
        for length in torch.linspace(*_PATCH_STEPS, self.max_iter).tolist():
            current = (current - length * inside * self.slope(current, images, labels).gradient.sign()).clamp_(0, 1)
        return current


def step_size(strength: float, steps: int) -> float:
    """The steps add up to 2.5 times the strength, as in Madry et al. 2018."""
    return strength * min(1, 2.5 / steps)


def project_l1(rows: Tensor, radius: float) -> Tensor:
    """The nearest point of the L1 ball to each row, by Michelot's algorithm: a few passes, and no sorting."""
    sizes = rows.abs()
    threshold = sizes.new_zeros(len(rows), 1)
    for _ in range(100):
        above = (sizes - threshold).clamp_(min=0)
        excess = above.sum(1, keepdim=True) - radius
        if (excess <= 1e-6 * radius).all():
            break
        threshold += excess.clamp(min=0) / above.sign().sum(1, keepdim=True).clamp(min=1)
    return above.copysign(rows)
