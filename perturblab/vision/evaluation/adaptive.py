"""An attack by someone who knows the detector: BPDA with EOT (Athalye et al. 2018), then descent on the score."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

from perturblab.core.results import Row
from perturblab.vision.detectors.base import Batch, Detector
from perturblab.vision.evaluation.bench import Bench
from perturblab.vision.evaluation.judge import Judge

_MAP_LIFETIME = 10
_MOMENTUM = 0.75
_PATH_LENGTH = 8
"""All steps together are about this many times as long as the strength."""


def evade(detector: Detector, parameters: Tensor, images: Tensor, strength: float, steps: int) -> Tensor:
    """Within an L∞ ball, the misclassified image of lowest score that was met; the image itself if none was.

    One descent takes signed steps, which use the whole ball. Another follows the gradient, and leaves less noise.
    """
    (loud, loud_scores), (quiet, quiet_scores) = (
        _descend(detector, parameters, images, strength, steps, direction) for direction in (torch.sign, _unit_rms)
    )
    return loud.where(_per_image(loud_scores < quiet_scores), quiet)


def _descend(
    detector: Detector,
    parameters: Tensor,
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
    maps: dict = {}
    for step in range(steps + 1):
        if (steps - step) % _MAP_LIFETIME == 0:
            maps = {}
        score_is_exact = not maps
        batch = Batch(current.requires_grad_(), model(current), maps)
        view_logits = detector.view_logits(batch)
        scores = detector.score(detector.compare(batch, view_logits), parameters)
        fooled = batch.labels != labels
        better = fooled & (scores < best_scores) & score_is_exact
        best, best_scores = current.detach().where(_per_image(better), best), scores.detach().where(better, best_scores)
        if step == steps:
            break
        loss = sum(F.cross_entropy(logits, targets, reduction="none") for logits in (batch.logits, *view_logits))
        (gradient,) = torch.autograd.grad(scores.where(fooled & (step >= steps / 2), loss).sum(), current)
        velocity = _MOMENTUM * velocity + _unit_rms(gradient.nan_to_num())
        size = strength * min(0.5, _PATH_LENGTH / steps) * (1 + math.cos(math.pi * step / steps))
        current = (current.detach() - size * direction(velocity)).clamp(low, high)
    return best, best_scores


def adaptive_rows(bench: Bench, key: dict[str, str]) -> Iterator[Row]:
    """Attack each detector in turn. `evaded` is the share of all images that fool the model and pass the detector."""
    settings, model = bench.settings.adaptive, bench.model
    rows = bench.correct(bench.test)[: settings.images]
    for name, detector in bench.detectors.items():
        parameters = detector.fit(bench.measured.signals(name, detector, bench.correct(bench.pool))).to(model.device)
        labels, signals = [], []
        for part in bench.measured.parts(rows, f"adaptive attack on {name}"):
            images = evade(detector, parameters, bench.measured.pixels(part), settings.strength, settings.steps)
            batch = Batch(images, model(images))
            labels.append(batch.labels.cpu())
            signals.append(detector.signals(batch))
        fooled = torch.cat(labels).numpy() != bench.clean.labels[rows]
        values = {"fooled": float(fooled.mean())}
        if fooled.any():
            judge = Judge(bench, name)
            values |= judge.figures(torch.cat(signals)[fooled], rows[fooled])
            values |= {f"evaded_{at}": values["fooled"] * (1 - values[f"detected_{at}"]) for at in judge.rates}
        note = f"L∞ {settings.strength * 255:g}/255, 2 × {settings.steps} steps"
        yield Row("adaptive", key | {"detector": name}, values, bench.clean.basis(len(rows)), note)


def _per_image(values: Tensor) -> Tensor:
    return values[:, None, None, None]


def _unit_rms(change: Tensor) -> Tensor:
    return F.normalize(change.flatten(1), eps=1e-30).view_as(change) * math.sqrt(change[0].numel())
