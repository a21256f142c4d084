"""The L2 and L∞ attacks of Carlini and Wagner (2017), "Towards Evaluating the Robustness of Neural Networks".

Both minimise  size(δ) + c · max(margin(x + δ), -confidence)  inside the pixel range. The paper searches for the
constant by rerunning Adam. Here each step solves for it, image by image: it takes the value at which the step would
just cross the boundary if the margin were linear. A few passes then do the work of thousands.
`OriginalCarliniL2` is the paper's own search.
"""

import math
from abc import abstractmethod
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from perturblab.vision.attacks.base import Attack, GradientAttack
from perturblab.vision.attacks.threat import MIN_MARGIN
from perturblab.vision.models.classifier import Classifier

_OVERSHOOT = 0.03
"""Steps aim past the boundary by this share of the clean margin, since the true margin falls by less than predicted."""
_L2_STEP, _LINF_STEP = 0.3, 0.5
"""Full step sizes, as shares of the perturbation."""
_TINY = 1e-30


class _Carlini(GradientAttack):
    """An image leaves the batch once it is adversarial and at a minimum, or adversarial after `refine_iter` steps.

    One that is not adversarial after `max_iter` steps comes back unchanged.
    """

    minimal = True
    _order: float
    _dual_order: float

    def __init__(
        self,
        model: Classifier,
        confidence: NonNegativeFloat = 2 * MIN_MARGIN,
        refine_iter: PositiveInt = 12,
        alignment: Annotated[float, Field(ge=0, le=1)] = 0.9,
        max_iter: PositiveInt = 60,
    ) -> None:
        """At a minimum δ points straight down the margin's gradient; `alignment` is the cosine that counts as that."""
        super().__init__(model)
        self.confidence, self.alignment, self.max_iter = confidence, alignment, max_iter
        self.refine_iter = min(refine_iter, max_iter)

    def __call__(self, images: Tensor, labels: Tensor, strength: float = math.inf) -> Tensor:
        return self._minimise(images.flatten(1), labels).view_as(images)

    def _minimise(self, images: Tensor, labels: Tensor) -> Tensor:
        best, best_size = images.clone(), torch.full_like(labels, torch.inf, dtype=images.dtype)
        active = torch.arange(len(images), device=images.device)
        current = images
        for step in range(self.max_iter + 1):
            lead, _, gradient = self.slope(current, images, labels[active], self.threat.lead)
            gradient *= torch.where(gradient > 0, current > 0, current < 1)  # values that can still move
            delta = current - images
            size = torch.linalg.vector_norm(delta, self._order, dim=1)
            improved = (lead < -self.confidence) & (size < best_size[active])
            best[active[improved]], best_size[active[improved]] = current[improved], size[improved]
            if not step:
                depth = 2 * self.confidence + _OVERSHOOT * lead.abs()

            slope = torch.linalg.vector_norm(gradient, self._dual_order, dim=1)
            at_boundary = lead > -3 * depth[active]
            at_minimum = (size == 0) | (at_boundary & (-_dot(gradient, delta) >= self.alignment * slope * size))
            out_of_time = best_size[active].isfinite() & (step >= self.refine_iter)
            going = ~((improved & at_minimum) | out_of_time) & (slope > 0)
            if not going.all():
                active, images, delta, lead, gradient = (t[going] for t in (active, images, delta, lead, gradient))
            if not len(active):
                break
            # The pull towards a small δ fades out; after that, the aim goes deeper until the boundary is crossed.
            rate = max(0.0, 1 - (step / self.refine_iter) ** 2)
            drop = lead + depth[active] * 1.3 ** min(max(0, step - self.refine_iter), 50)
            current = (images + self._step(delta, gradient, drop, rate)).clamp_(0, 1)
        return best

    @abstractmethod
    def _step(self, delta: Tensor, gradient: Tensor, drop: Tensor, rate: float) -> Tensor:
        """A step on the objective, at a share `rate` of the full step size, that lowers a linear margin by `drop`."""


class CarliniL2(_Carlini):
    """size(δ) = ‖δ‖₂². A gradient step of size η is  δ ← (1 - 2η) δ - η c ∇margin."""

    norm, _order, _dual_order = "l2", 2.0, 2.0

    def _step(self, delta: Tensor, gradient: Tensor, drop: Tensor, rate: float) -> Tensor:
        decay = _L2_STEP * rate
        constant = (drop - decay * _dot(gradient, delta)) / _dot(gradient, gradient).clamp(min=_TINY)
        return torch.addcmul((1 - decay) * delta, constant.clamp(min=0)[:, None], gradient, value=-1)


class CarliniLinf(_Carlini):
    """size(δ) = Σ max(|δᵢ| - τ, 0), whose proximal step clips δ to ±τ. Here it is the bound τ that is solved for."""

    _order, _dual_order = torch.inf, 1.0

    def _step(self, delta: Tensor, gradient: Tensor, drop: Tensor, rate: float) -> Tensor:
        bound = delta.abs().amax(1, keepdim=True)
        slope = gradient.abs().sum(1, keepdim=True).clamp(min=_TINY)
        constant = _LINF_STEP * rate * bound * delta.shape[1] / slope
        moved = torch.addcmul(delta, constant, gradient, value=-1).clamp_(-bound, bound)
        widening = (drop + _dot(gradient, moved - delta))[:, None] / slope
        narrowing = (1 + widening / bound.clamp(min=_TINY)).clamp(0.7, 1)
        return torch.addcmul(moved * narrowing, widening.clamp(min=0), gradient.sign(), value=-1)


class OriginalCarliniL2(Attack):
    """Adam in tanh space, rerun for each step of a binary search for the constant: foolbox's implementation."""

    norm, minimal = "l2", True
    honours = frozenset({"targeted", "confidence"})

    def __init__(
        self,
        model: Classifier,
        binary_search_steps: PositiveInt = 6,
        max_iter: PositiveInt = 100,
        learning_rate: PositiveFloat = 1e-3,
        initial_const: PositiveFloat = 0.01,
        abort_early: bool = False,
    ) -> None:
        super().__init__(model)
        self._search = (binary_search_steps, max_iter, learning_rate)
        self._initial_const, self._abort_early = initial_const, abort_early

    def __call__(self, images: Tensor, labels: Tensor, strength: float = math.inf) -> Tensor:
        import foolbox

        confidence = self.threat.confidence + 2 * MIN_MARGIN
        search = foolbox.attacks.L2CarliniWagnerAttack(
            *self._search, confidence, self._initial_const, self._abort_early
        )
        aim = foolbox.TargetedMisclassification if self.threat.targeted else foolbox.Misclassification
        found = search.run(foolbox.PyTorchModel(self.model, (0, 1), device=images.device), images, aim(labels))
        return torch.where(found.amax((1, 2, 3), keepdim=True) > 0, found, images)  # a black image means failure


def _dot(left: Tensor, right: Tensor) -> Tensor:
    return torch.linalg.vecdot(left, right)
