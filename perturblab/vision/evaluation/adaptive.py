"""An attack by someone who knows the detector, its calibration and its thresholds.

It climbs a ladder of L∞ budgets. On each rung, several descents try each image that still fails to pass, and the best
example so far is kept: a larger budget never does worse, and neither does any of the ordinary attacks' examples.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from perturblab.core.batches import is_out_of_memory
from perturblab.core.files import atomic_path, write_csv
from perturblab.core.results import Row
from perturblab.settings.detect import AdaptiveSettings
from perturblab.vision.attacks.importing import import_pairs
from perturblab.vision.detectors.base import measure, with_signals
from perturblab.vision.detectors.cache import NoCache, pixel_digests
from perturblab.vision.detectors.views import ViewDetector
from perturblab.vision.evaluation.leaderboard import Evaluation
from perturblab.vision.evaluation.samples import Sample
from perturblab.vision.models.classifier import margin

_FIRST_RUNG = 2 / 255
_MAP_LIFETIME = 10
_MOST_VIEWS = 8
_MOMENTUM = 0.75
_LEAST_LEAD = 1e-3
"""Of the wrong class, so that an example fools the model on any device."""
_PATH_LENGTH = 8
"""At a pace of 1, all steps together are about this many times as long as the budget."""


@dataclass(frozen=True)
class Descent:
    """The first half of the steps misleads the model, on the image and on any views of it (EOT, Athalye et al. 2018).

    The second half lowers the score while the image is misclassified, and else misleads again. An `orthogonal` descent
    does only that, each time at right angles to the other aim's gradient (Bryniarski et al. 2022).
    """

    start: Literal["clean", "best", "random"] = "clean"
    rival: int = 1
    """The class to aim at, by its rank on the clean image. 0 aims at any other."""
    signed: bool = False
    pace: float = 1
    orthogonal: bool = False


def descents(restarts: int) -> list[Descent]:
    plain = [Descent(), Descent(rival=0, signed=True), Descent("best", 0, pace=0.25, orthogonal=True)]
    again = [Descent("random", 2 + number, number % 2 == 1, (0.5, 2)[number % 2]) for number in range(restarts)]
    return [*plain, *again, *plain[2:] * bool(restarts)]


def budgets(strength: float) -> list[float]:
    """2/255, 4/255 and so on, up to the strength."""
    rungs = (_FIRST_RUNG * 2**rung for rung in range(7))
    return [*(budget for budget in rungs if budget < strength - 1e-9), strength]


class AdaptiveAttack:
    """Attacks the first correctly classified test images. `examples` holds the best of each, or else the image."""

    def __init__(self, evaluation: Evaluation, settings: AdaptiveSettings) -> None:
        self.evaluation, self.settings = evaluation, settings
        self._model, self._detector, self._thresholds = (
            evaluation.images.model,
            evaluation.detector,
            evaluation.thresholds,
        )
        images = evaluation.images
        self.sample = images.sample(images.correct(images.test_rows)[: settings.images])
        self.originals = self.sample.pixels()
        self.examples = self.originals.clone()
        self._labels = torch.tensor(self.sample.labels, device=self._model.device)
        self._scores = np.full(len(self.sample), math.inf)
        self._signals = evaluation.signals(self.sample)
        # A descent goes on until the image looks like a typical clean one; no other starts once it passes.
        self._typical = float(np.median(self._thresholds.clean.values))
        bars = self._thresholds.bars(self.sample.photos).values()
        self._passing = np.min([*bars], 0) if bars else np.full(len(self.sample), self._typical)
        self._has_gradient = True

    def rows(self, key: dict[str, str]) -> Iterator[Row]:
        """Run the attack. `adaptive_budgets` gets a row for each rung, and `adaptive` one for the last."""
        basis, ordinary = self.evaluation.images.clean.basis(len(self.sample)), list(self._ordinary_examples())
        plans, before = descents(self.settings.restarts), self._detector.image_cache
        share = 1 / min(self._detector.passes or 1, _MOST_VIEWS)  # a gradient is kept for each view
        try:
            for budget in budgets(self.settings.strength):
                self._detector.image_cache = before
                for rows, sample, sizes in ordinary:
                    if (within := sizes <= budget + 1e-6).any():
                        chosen = sample.select(within)
                        self._offer(rows[within], chosen.pixels(), self.evaluation.signals(chosen))
                for number, descent in enumerate(plans):
                    descend = partial(self._descend, budget=budget, descent=descent, number=number)
                    self._model.in_batches(descend, np.flatnonzero(self._scores > self._passing), share)
                values = self._figures()
                shown = {name: value for name, value in values.items() if name.startswith(("fooled", "evaded"))}
                yield Row(
                    "adaptive_budgets", key | {"budget": f"{budget * 255:g}/255"}, shown | {"strength": budget}, basis
                )
        finally:
            self._detector.image_cache = before
        notes = [
            f"L∞ {budget * 255:g}/255, up to {len(plans)} × {self.settings.steps} steps a budget",
            self._detector.note,
        ]
        notes += ["the detector gives no gradient, so this attack is weak"] * (not self._has_gradient)
        yield Row("adaptive", key, values, basis, "; ".join(filter(None, notes)))

    def save(self, folder: Path) -> None:
        """The examples as a pair set, whose images are named by their `row` in examples.csv."""
        flags = self._thresholds.bars(self.sample.photos)
        sizes = (self.examples - self.originals).flatten(1).abs().amax(1).tolist()
        rows = [
            {"row": row, "file": self.sample.files[row], "linf": sizes[row], "score": self._scores[row]}
            | {f"flagged_{rate}": int(self._scores[row] > bars[row]) for rate, bars in flags.items()}
            for row in np.flatnonzero(self.fooled).tolist()
        ]
        with atomic_path(folder) as draft:
            if rows:
                import_pairs(self._model, self.originals, self.examples, draft, labels=self._labels, name="adaptive")
            write_csv(draft / "examples.csv", ["row", "file", "linf", "score", *map("flagged_{}".format, flags)], rows)

    @property
    def fooled(self) -> np.ndarray:
        return np.isfinite(self._scores)

    def _figures(self) -> dict[str, float]:
        """`evaded` is the share of all images that fool the model and pass the detector."""
        fooled, thresholds = self.fooled, self._thresholds
        values = {"fooled": float(fooled.mean())}
        values |= thresholds.figures(self._signals[fooled], self.sample.photos[fooled]) if fooled.any() else {}
        bars = thresholds.bars(self.sample.photos)
        return values | {f"evaded_{rate}": float(np.mean(self._scores <= bar)) for rate, bar in bars.items()}

    def _ordinary_examples(self) -> Iterator[tuple[np.ndarray, Sample, np.ndarray]]:
        """For each attack: which of our images it has examples of, those examples, and their sizes."""
        ours = {digest: row for row, digest in enumerate(pixel_digests(self.originals))}
        for one in self.evaluation.images.attacks.values():
            rows = np.array([ours.get(digest, -1) for batch in one.twins for digest in pixel_digests(batch)])
            yield rows[rows >= 0], one.adversarial.select(rows >= 0), one.linf[rows >= 0]

    def _offer(self, rows: np.ndarray, images: Tensor, signals: Tensor) -> None:
        """Keep those of these misclassified images that score lower than the best so far."""
        scores = self._thresholds.scores(signals, self.sample.photos[rows])
        better = scores < self._scores[rows]
        self._scores[rows[better]], self._signals[rows[better]] = scores[better], signals[better]
        self.examples[rows[better]] = images[better]

    def _descend(self, rows: np.ndarray, budget: float, descent: Descent, number: int) -> None:
        """A class activation map counts as a constant for a few steps, during which scores are only estimates."""
        steps, originals = self.settings.steps, self.originals[rows]
        ranking = self._model.logits(originals).argsort(1, descending=True).to(originals.device)
        targets = ranking[:, 1 + (descent.rival - 1) % (ranking.shape[1] - 1)]
        current = self.examples[rows] if descent.start == "best" else originals
        if descent.start == "random":
            current = (originals + budget / 2 * _noise(originals, [self.evaluation.images.seed, number])).clamp(0, 1)
        velocity, held = torch.zeros_like(current), _HeldResults()
        self._detector.image_cache = held
        for step in range(steps + 1):
            if (steps - step) % _MAP_LIFETIME == 0:
                held.results.clear()
            is_exact, labels = not held.results, self._labels[rows]
            signals, logits = self._answers(current := current.detach().requires_grad_())
            fooled = margin(logits[0].detach(), labels) < -_LEAST_LEAD
            if is_exact and (chosen := fooled.cpu().numpy()).any():
                self._offer(rows[chosen], current.detach()[chosen], signals.detach().cpu()[chosen])
            going = self._scores[rows] > np.minimum(self._typical, self._passing[rows])
            if step == steps or not going.any():
                return
            scores = self._thresholds.score_tensor(signals, self.sample.photos[rows])
            if descent.orthogonal and scores.requires_grad:
                lead = margin(self._model(current), labels)
                gradient = _orthogonal(_gradient(lead, current), _gradient(scores, current), fooled)
            else:
                misleading = sum(_misleading(one, labels, targets, descent.rival) for one in logits)
                hides = fooled & (step >= steps / 2) & scores.requires_grad
                gradient = _gradient(scores.float().where(hides, misleading), current)
            velocity = (0 if descent.orthogonal else _MOMENTUM) * velocity + _unit_rms(gradient)
            size = budget * descent.pace * min(0.5, _PATH_LENGTH / steps) * (1 + math.cos(math.pi * step / steps))
            moved = current.detach() - size * (velocity.sign() if descent.signed else _unit_rms(velocity))
            current = (originals + (moved - originals).clamp(-budget, budget)).clamp(0, 1)
            rows, kept = rows[going], torch.from_numpy(going).to(current.device)
            originals, current, velocity, targets = (one[kept] for one in (originals, current, velocity, targets))
            held.results = {name: result[kept] for name, result in held.results.items()}

    def _answers(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The signals, and the logits of the images and of any views."""
        scorer = with_signals(self._detector)
        if isinstance(scorer, ViewDetector) and self._has_gradient:
            logits, view_logits = scorer.answers(images)
            return scorer.compare(images, logits, view_logits), [logits, *view_logits]
        if self._has_gradient:
            try:
                if (signals := scorer.signals(images)).requires_grad:
                    return signals.to(self._signals.dtype), [self._model(images)]
            except RuntimeError as error:  # it leaves torch
                if is_out_of_memory(error):
                    raise
        self._has_gradient = False
        return measure(self._detector, images.detach()).to(images.device), [self._model(images)]


class _HeldResults(NoCache):
    def __init__(self) -> None:
        self.results: dict[str, Tensor] = {}

    def recall(self, key: str, images: Tensor, compute: Callable[[Tensor], Tensor]) -> Tensor:
        if key not in self.results:
            self.results[key] = compute(images).detach()
        return self.results[key]


def _misleading(logits: Tensor, labels: Tensor, targets: Tensor, is_targeted: int) -> Tensor:
    return F.cross_entropy(logits, targets, reduction="none") if is_targeted else F.softplus(margin(logits, labels) + 2)


def _orthogonal(of_lead: Tensor, of_score: Tensor, fooled: Tensor) -> Tensor:
    """The gradient of the aim that is not met, less its part along the other's."""
    flags = fooled[:, None, None, None]
    wanted, other = of_score.where(flags, of_lead), _unit_rms(of_lead.where(flags, of_score))
    return wanted - other * (wanted * other).mean((1, 2, 3), keepdim=True)


def _gradient(losses: Tensor, images: Tensor) -> Tensor:
    return torch.autograd.grad(losses.sum(), images)[0].nan_to_num()


def _noise(images: Tensor, seed: list[int]) -> Tensor:
    """Uniform in [−1, 1], and the same for an image in any batch."""
    drawn = [
        np.random.default_rng([*seed, *digest]).uniform(-1, 1, images.shape[1:]) for digest in pixel_digests(images)
    ]
    return torch.from_numpy(np.stack(drawn)).to(images)


def _unit_rms(change: Tensor) -> Tensor:
    return F.normalize(change.flatten(1), eps=1e-30).view_as(change) * math.sqrt(change[0].numel())
