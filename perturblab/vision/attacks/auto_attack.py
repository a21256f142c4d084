"""AutoAttack and its parts: Croce and Hein (2020), "Reliable evaluation of adversarial robustness with an ensemble of
diverse parameter-free attacks".

Square is the authors' own code. APGD and FAB are written here so that an image leaves the batch once it is fooled.
"""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from perturblab.vision.attacks.base import Attack, Attempt, GradientAttack, project, sizes, steepest
from perturblab.vision.attacks.threat import MIN_MARGIN
from perturblab.vision.models.classifier import Classifier

Norm = Literal["linf", "l2"]
_MOMENTUM, _STEADY_SHARE = 0.25, 0.75
_FAB_OVERSHOOT, _FAB_PULL, _FAB_RETREAT = 1.05, 0.1, 0.9


class Apgd(GradientAttack):
    """PGD with momentum. Each image's step starts at twice the strength, and is halved when progress stalls."""

    def __init__(
        self,
        model: Classifier,
        norm: Norm = "linf",
        max_iter: PositiveInt = 100,
        loss: Literal["ce", "dlr"] = "ce",
        restarts: PositiveInt = 1,
        stop_early: bool = True,
    ) -> None:
        """Without `stop_early` all steps are taken, which fools the same images, but by a wider margin."""
        super().__init__(model)
        self.norm, self.max_iter, self.loss, self.restarts, self.stop_early = norm, max_iter, loss, restarts, stop_early

    def __call__(self, images: Tensor, labels: Tensor, strength: float) -> Tensor:
        attempt = partial(self.descend, loss=self._dlr if self.loss == "dlr" else None)
        return self.first_success([attempt] * self.restarts, images.flatten(1), labels, strength).view_as(images)

    def towards(self, rank: int, images: Tensor, labels: Tensor, strength: float) -> Tensor:
        """APGD-T: the DLR loss against the class that comes `rank` places after the label."""
        rivals = _rivals(self.model, images, rank)
        return self.descend(images, labels, strength, lambda z, y, rival: _gap(z, y, rival) / _spread(z, 2), rivals)

    def descend(
        self, images: Tensor, labels: Tensor, strength: float, loss: Callable[..., Tensor] | None, *more: Tensor
    ) -> Tensor:
        """One run on flat images. It gives each one's last iterate that fooled, or else that of the lowest loss."""
        # One view or surrogate that is fooled says little of the next.
        stops = self.stop_early and not (self.threat.eot or self.threat.surrogates)
        noise = 2 * torch.rand_like(images) - 1 if self.norm == "linf" else torch.randn_like(images)
        start = (images + strength * noise / sizes(noise, self.norm)).clamp_(0, 1)
        zeros, found = torch.zeros_like(images[:, 0]), images.clone()
        on = _Active(images, labels, more, current=start, previous=start, best=start, best_gradient=start)
        on.add(step=zeros + 2 * strength, best_loss=zeros + torch.inf, last_loss=zeros - torch.inf, falls=zeros)
        on.add(was_halved=zeros == 0, has_fooled=zeros != 0, checked_loss=zeros)
        checkpoints = _checkpoints(self.max_iter)
        for iteration in range(self.max_iter + 1):
            on.lead, on.loss, on.gradient = self.slope(on.current, on.images, on.labels, loss, *on.more)
            fooled = on.lead < -MIN_MARGIN
            if stops and self.threat.eight_bit and fooled.any():
                fooled[fooled.clone()] = self.fools(on.current[fooled], on.images[fooled], on.labels[fooled], strength)
            found[on.rows[fooled]] = on.current[fooled]
            on.has_fooled = on.has_fooled | fooled
            if stops and not on.keep(~fooled):
                return found
            self._track(on, checkpoints.get(iteration))
            moved = self._inside(on.current - on.step[:, None] * steepest(on.gradient, self.norm), on.images, strength)
            if iteration:
                moved = torch.lerp(moved, 2 * on.current - on.previous, _MOMENTUM)
                moved = self._inside(moved, on.images, strength)
            on.previous, on.current = on.current, moved
        found[on.rows[~on.has_fooled]] = on.best[~on.has_fooled]
        return found

    def _track(self, on: "_Active", span: int | None) -> None:
        """Keep the best point. At a checkpoint, `span` steps after the last, go back to it if progress has stalled."""
        better = on.loss < on.best_loss
        on.best = torch.where(better[:, None], on.current, on.best)
        on.best_gradient = torch.where(better[:, None], on.gradient, on.best_gradient)
        on.best_loss = torch.minimum(on.loss, on.best_loss)
        on.falls, on.last_loss = on.falls + (on.loss < on.last_loss), on.loss
        if span:
            stalled = (on.falls <= _STEADY_SHARE * span) | (~on.was_halved & (on.best_loss >= on.checked_loss))
            on.step = torch.where(stalled, on.step / 2, on.step)
            on.current = torch.where(stalled[:, None], on.best, on.current)
            on.gradient = torch.where(stalled[:, None], on.best_gradient, on.gradient)
            on.was_halved, on.checked_loss, on.falls = stalled, on.best_loss, torch.zeros_like(on.falls)

    def _inside(self, current: Tensor, images: Tensor, strength: float) -> Tensor:
        return project(current, images, self.norm, strength).clamp_(0, 1)

    def _dlr(self, logits: Tensor, labels: Tensor) -> Tensor:
        return self.threat.lead(logits, labels) / _spread(logits, 1)


class Fab(GradientAttack):
    """FAB-T: steps onto the linearised boundary with one rival class, with a pull towards the image.

    It stops at the first example within the strength. After an example beyond it, it backs off along the same
    linearisation, so that a step takes one pass.
    """

    def __init__(self, model: Classifier, norm: Norm = "linf", max_iter: PositiveInt = 100) -> None:
        super().__init__(model)
        self.norm, self.max_iter = norm, max_iter

    def __call__(self, images: Tensor, labels: Tensor, strength: float) -> Tensor:
        return self.towards(1, images.flatten(1), labels, strength).view_as(images)

    def towards(self, rank: int, images: Tensor, labels: Tensor, strength: float) -> Tensor:
        found, on = images.clone(), _Active(images, labels, [_rivals(self.model, images, rank)], current=images)
        for _ in range(self.max_iter + 1):
            lead, gap, on.gradient = self.slope(on.current, on.images, on.labels, _gap, *on.more)
            on.gap, on.fooled = gap + self.threat.confidence + 2 * MIN_MARGIN, lead < -MIN_MARGIN
            done = on.fooled & (sizes(on.current - on.images, self.norm)[:, 0] <= strength)
            found[on.rows[done]] = on.current[done]
            if not on.keep(~done):
                break
            start = torch.where(on.fooled[:, None], torch.lerp(on.images, on.current, _FAB_RETREAT), on.current)
            near, far = (self._to_boundary(point, on) for point in (start, on.images))
            lengths = [sizes(step, self.norm).clamp_(min=1e-8) for step in (near, far)]
            pull = (lengths[0] / (lengths[0] + lengths[1])).clamp_(max=_FAB_PULL)
            on.current = torch.lerp(start + _FAB_OVERSHOOT * near, on.images + _FAB_OVERSHOOT * far, pull).clamp_(0, 1)
        return found

    def _to_boundary(self, point: Tensor, on: "_Active") -> Tensor:
        gap = on.gap + torch.linalg.vecdot(on.gradient, point - on.current)
        return step_to_plane(point, on.gradient, gap[:, None], self.norm)


class Square(Attack):
    """A random search over squares, which needs only the logits (Andriushchenko et al. 2020)."""

    honours = frozenset({"targeted", "confidence"})
    batches_at_once = 8

    def __init__(
        self,
        model: Classifier,
        norm: Norm = "linf",
        queries: PositiveInt = 5000,
        p_init: Annotated[float, Field(gt=0, le=1)] = 0.8,
    ) -> None:
        """`p_init` is the first square's share of the image."""
        super().__init__(model)
        self.norm, self.queries, self.p_init = norm, queries, p_init

    def __call__(self, images: Tensor, labels: Tensor, strength: float) -> Tensor:
        from pyautoattack.square import SquareAttack

        def lead_and_loss(tried: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
            lead = self.threat.lead(self.model.logits(self.threat.saved(tried)).to(labels.device), labels)
            return lead + 2 * MIN_MARGIN, lead

        search = SquareAttack(None, self.norm.capitalize(), self.queries, strength, self.p_init, resc_schedule=False)
        search.margin_and_loss = lead_and_loss
        search.init_hyperparam(shaped := images.view(-1, *self.model.input_shape))
        return search.attack_single_run(shaped, labels)[1].reshape(images.shape)


class AutoAttack(Attack):
    """The standard version: APGD-CE, then APGD-T and FAB-T towards each of the nearest classes, then Square."""

    honours = frozenset({"confidence"})
    batches_at_once = 8

    def __init__(
        self,
        model: Classifier,
        norm: Norm = "linf",
        max_iter: PositiveInt = 100,
        targets: PositiveInt = 9,
        queries: PositiveInt = 5000,
    ) -> None:
        super().__init__(model)
        self.norm, self._ranks = norm, range(1, min(targets + 1, model.class_count))
        self._parts = Apgd(model, norm, max_iter), Fab(model, norm, max_iter), Square(model, norm, queries)

    def __call__(self, images: Tensor, labels: Tensor, strength: float) -> Tensor:
        apgd, fab, square = self._parts
        apgd.threat = fab.threat = square.threat = self.threat
        aimed = [partial(part.towards, rank) for part in (apgd, fab) for rank in self._ranks]
        attempts: list[Attempt] = [partial(apgd.descend, loss=None), *aimed, square]
        return self.first_success(attempts, images.flatten(1), labels, strength).view_as(images)


def step_to_plane(point: Tensor, gradient: Tensor, gap: Tensor, norm: str) -> Tensor:
    """The shortest step d inside [0, 1] with gap + gradient · d = 0, or as near to that as the range allows.

    Each value moves by min(λ · pace, room). What that gains is concave in λ, so Newton's method needs a few passes.
    """
    direction, weights = -gap.sign() * gradient.sign(), gradient.abs()
    room = torch.where(direction > 0, 1 - point, point)
    pace = weights if norm == "l2" else weights.sign()
    rate, scale, moved = weights * pace, torch.zeros_like(gap), torch.zeros_like(point)
    for _ in range(30):
        missing = gap.abs() - torch.linalg.vecdot(weights, moved)[:, None]
        speed = (rate * (moved < room)).sum(1, keepdim=True)
        if ((missing <= 1e-3 * gap.abs()) | (speed == 0)).all():
            break
        scale += torch.where(speed > 0, missing / speed, 0)
        moved = torch.minimum(scale * pace, room)
    return direction * moved


class _Active(SimpleNamespace):
    """The state of the images that are still under attack: tensors with a row for each."""

    def __init__(self, images: Tensor, labels: Tensor, more: Any, **state: Tensor) -> None:
        rows = torch.arange(len(images), device=images.device)
        super().__init__(images=images, labels=labels, more=list(more), rows=rows, **state)

    def add(self, **state: Tensor) -> None:
        vars(self).update(state)

    def keep(self, going: Tensor) -> bool:
        """Drop the other rows, and tell whether any are left."""
        if not going.all():
            more = [rows[going] for rows in vars(self).pop("more")]
            vars(self).update({name: rows[going] for name, rows in vars(self).items()}, more=more)
        return bool(len(self.rows))


def _checkpoints(steps: int) -> dict[int, int]:
    """The iterations at which the step may be halved, each with the span since the last."""
    span, shrink, least = (max(int(share * steps), 1) for share in (0.22, 0.03, 0.06))
    found, iteration = {}, 0
    while (iteration := iteration + span) <= steps:
        found[iteration], span = span, max(span - shrink, least)
    return found


def _rivals(model: Classifier, images: Tensor, rank: int) -> Tensor:
    return model.logits(images.view(-1, *model.input_shape)).topk(rank + 1).indices[:, rank].to(images.device)


def _gap(logits: Tensor, labels: Tensor, rivals: Tensor) -> Tensor:
    return (logits.gather(1, labels[:, None]) - logits.gather(1, rivals[:, None]))[:, 0]


def _spread(logits: Tensor, count: int) -> Tensor | float:
    """DLR's scale: the top logit less the mean of `count` from the third on. With too few classes there is none."""
    if logits.shape[1] < 2 + count:
        return 1.0
    top = logits.topk(2 + count).values
    return top[:, 0] - top[:, 2:].mean(1) + 1e-12
