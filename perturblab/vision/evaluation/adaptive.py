"""An attack by someone who knows the detector: BPDA with EOT (Athalye et al. 2018), then descent on the score."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

from perturblab.core.results import Row
from perturblab.settings.detect import AdaptiveSettings
from perturblab.vision.detectors.base import Detector, measure, with_signals
from perturblab.vision.detectors.cache import NoCache
from perturblab.vision.detectors.views import ViewDetector
from perturblab.vision.evaluation.leaderboard import Evaluation

_MAP_LIFETIME = 10
_MOMENTUM = 0.75
_PATH_LENGTH = 8
"""All steps together are about this many times as long as the strength."""


def evade(detector: Detector, scale: Tensor, images: Tensor, strength: float, steps: int) -> Tensor:
    """Within an L∞ ball, the misclassified image of lowest score that was met; the image itself if none was.

    One descent takes signed steps, which use the whole ball. Another follows the gradient, and leaves less noise.
    """
    (loud, loud_scores), (quiet, quiet_scores) = (
        _descend(detector, scale, images, strength, steps, direction) for direction in (torch.sign, _unit_rms)
    )
    return loud.where(_per_image(loud_scores < quiet_scores), quiet)


def _descend(
    detector: Detector,
    scale: Tensor,
    images: Tensor,
    strength: float,
    steps: int,
    direction: Callable[[Tensor], Tensor],
) -> tuple[Tensor, Tensor]:
    """The best images and their scores.

    The first half of the steps makes the image and all its views show the runner-up class. The second half lowers
    the detector's own score whenever the image is misclassified. Random edits are drawn anew at each step. A class
    activation map counts as a constant, and is renewed every few steps.
    """
    model = detector.model
    with torch.no_grad():
        labels, targets = model(images).topk(2).indices.T
    low, high = (images - strength).clamp(min=0), (images + strength).clamp(max=1)
    current, best, velocity = images.clone(), images.clone(), torch.zeros_like(images)
    best_scores = images.new_full((len(images),), math.inf)
    detector.image_cache = held = _Held()
    for step in range(steps + 1):
        if (steps - step) % _MAP_LIFETIME == 0:
            held.results = {}
        score_is_exact = not held.results
        scores, logits = _answers(detector, scale, current.requires_grad_())
        fooled = logits[0].argmax(1) != labels
        better = fooled & (scores < best_scores) & score_is_exact
        best, best_scores = current.detach().where(_per_image(better), best), scores.detach().where(better, best_scores)
        if step == steps:
            break
        loss = sum(F.cross_entropy(one, targets, reduction="none") for one in logits)
        (gradient,) = torch.autograd.grad(
            scores.where(fooled & (step >= steps / 2) & scores.requires_grad, loss).sum(), current
        )
        velocity = _MOMENTUM * velocity + _unit_rms(gradient.nan_to_num())
        size = strength * min(0.5, _PATH_LENGTH / steps) * (1 + math.cos(math.pi * step / steps))
        current = (current.detach() - size * direction(velocity)).clamp(low, high)
    return best, best_scores


class _Held(NoCache):
    def __init__(self) -> None:
        self.results: dict[str, Tensor] = {}

    def recall(self, key: str, images: Tensor, compute: Callable[[Tensor], Tensor]) -> Tensor:
        if key not in self.results:
            self.results[key] = compute(images).detach()
        return self.results[key]


def _answers(detector: Detector, scale: Tensor, images: Tensor) -> tuple[Tensor, list[Tensor]]:
    """The scores, and the logits of the images and of any views."""
    if isinstance(detector, ViewDetector):
        logits, view_logits = detector.answers(images)
        return detector.combine(detector.compare(images, logits, view_logits), scale), [logits, *view_logits]
    scorer = with_signals(detector)
    try:
        signals = scorer.signals(images)
    except RuntimeError:  # it leaves torch, so it has no gradient
        signals = scorer.signals(images.detach())
    return scorer.combine(signals, scale).float(), [detector.model(images)]


def adaptive_rows(evaluation: Evaluation, settings: AdaptiveSettings, key: dict[str, str]) -> Iterator[Row]:
    """`evaded` is the share of all images that fool the model and pass the detector."""
    images, detector, thresholds = evaluation.images, evaluation.detector, evaluation.thresholds
    sample = images.sample(images.correct(images.test_rows)[: settings.images])
    labels, signals = [], []
    for batch in sample:
        made = evade(detector, thresholds.scale.to(batch.device), batch, settings.strength, settings.steps)
        detector.image_cache = NoCache()
        labels.append(images.model.logits(made).argmax(1))
        signals.append(measure(detector, made))
    fooled = torch.cat(labels).numpy() != sample.labels
    values = {"fooled": float(fooled.mean())}
    if fooled.any():
        values |= thresholds.figures(torch.cat(signals)[fooled], sample.photos[fooled])
        values |= {f"evaded_{at}": values["fooled"] * (1 - values[f"detected_{at}"]) for at in thresholds.rates}
    note = f"L∞ {settings.strength * 255:g}/255, 2 × {settings.steps} steps"
    yield Row("adaptive", key, values, images.clean.basis(len(sample)), note)


def _per_image(values: Tensor) -> Tensor:
    return values[:, None, None, None]


def _unit_rms(change: Tensor) -> Tensor:
    return F.normalize(change.flatten(1), eps=1e-30).view_as(change) * math.sqrt(change[0].numel())
