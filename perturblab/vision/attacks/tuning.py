"""Find the weakest strength that fools a model on a given share of the images kept apart."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from perturblab.core.console import progress
from perturblab.core.errors import InputError
from perturblab.settings.vision import TuningSettings
from perturblab.vision.attacks.attacker import Attacker
from perturblab.vision.attacks.eight_bit import LEVEL
from perturblab.vision.data.pair_set import as_floats

_CEILING = 16 / 255
"""Past this change to every pixel a perturbation is plain to see, so tuning stops there."""
_FINE_STEP = 2**0.25
_PLATEAU = 0.03
"""Success rates this close to the best count as equal to it."""

Trial = Callable[[np.ndarray, float], np.ndarray]
"""Given positions among the tuning images and a strength, tells which of them the attack fools."""


@dataclass(frozen=True)
class Tuned:
    strength: float
    success_rate: float
    images: int


def tune(attacker: Attacker, settings: TuningSettings) -> Tuned:
    clean = attacker.clean
    indices = np.flatnonzero(clean.tuning & clean.correct)[: settings.images]
    if not len(indices):
        raise InputError(
            f"too few images to tune on: of {len(clean)}, {clean.tuning.sum()} are kept apart, and the model gets "
            "none of those right. Add images, or set the attack's strength"
        )
    ladder = _ladder(attacker)
    count = len(indices)
    batches = np.array_split(np.arange(count), math.ceil(count / (8 * attacker.batch_size)))
    if not attacker.has_budget:
        sizes = [attacker.run(indices[rows], math.inf).sizes for rows in progress(batches, "tuning")]
        return Tuned(*cut_off(np.concatenate(sizes), settings.success_rate), count)

    # FGSM's direction is the same at every strength, so one gradient an image serves the whole ladder.
    strongest = None
    if attacker.is_one_signed_step:
        strongest = np.concatenate([attacker.perturb(indices[rows], ladder[-1]) for rows in batches])

    def trial(rows: np.ndarray, strength: float) -> np.ndarray:
        bar.update(len(rows))
        if strongest is None:
            return attacker.run(indices[rows], strength).within(strength)
        images = as_floats(clean.images[indices[rows]])
        pixels = strongest[rows].clip(images - np.float32(strength), images + np.float32(strength))
        return attacker.judge(indices[rows], pixels, strength).within(strength)

    with progress(itertools.count(), "tuning") as bar:
        search = Search(trial, count, attacker.batch_size, monotone=strongest is None)
        return Tuned(*search.weakest(ladder, settings.success_rate), count)


def cut_off(sizes: np.ndarray, target: float) -> tuple[float, float]:
    """For a minimising attack: the norm within which the target share is fooled, and that share."""
    found = np.sort(sizes[np.isfinite(sizes)])
    if not len(found):
        raise InputError(f"the attack fooled the model on none of the {len(sizes)} tuning images")
    strength = float(found[min(_needed(target, len(sizes)), len(found)) - 1])
    return strength, float(np.mean(sizes <= strength * (1 + 1e-5)))


class Search:
    """Climbs a ladder of strengths with few trials.

    A rung is left as soon as too many images have withstood it, and far from the target several rungs are skipped.
    With `monotone`, an image that a strength fools is taken as fooled by every greater one, so most are tried once.
    """

    def __init__(self, trial: Trial, count: int, batch_size: int, *, monotone: bool) -> None:
        self._trial, self._batch_size, self._monotone = trial, batch_size, monotone
        self._outcomes: list[dict[float, bool]] = [{} for _ in range(count)]

    def weakest(self, ladder: list[float], target: float) -> tuple[float, float]:
        """The weakest strength that reaches the target, or else the start of the plateau; and its success rate."""
        count = len(self._outcomes)
        spare = count - _needed(target, count)
        passing = self._lowest_passing(ladder, spare)
        if passing is None:
            rates = {strength: self._rate(strength) for strength in ladder[::-4]}
            passing = min(strength for strength, rate in rates.items() if rate >= max(rates.values()) - _PLATEAU)
        return passing, self._rate(passing)

    def _lowest_passing(self, ladder: list[float], spare: int) -> float | None:
        failing, rung = -1, len(ladder) // 4
        while (failures := self._failures(ladder[rung], spare)) > spare:
            if rung == len(ladder) - 1:
                return None
            known = sum(self._known(row, ladder[rung]) is not None for row in range(len(self._outcomes)))
            share, allowed = failures / known, (spare + 0.5) / len(self._outcomes)
            skip = round(2 * math.log2(share / allowed))
            failing, rung = rung, min(rung + min(max(skip, 1), 4), len(ladder) - 1)
        while rung - failing > 1:
            middle = (failing + rung) // 2
            failing, rung = (middle, rung) if self._failures(ladder[middle], spare) > spare else (failing, middle)
        return ladder[rung]

    def _rate(self, strength: float) -> float:
        count = len(self._outcomes)
        return 1 - self._failures(strength, count) / count

    def _failures(self, strength: float, spare: int) -> int:
        """How many images withstand a strength, counted only until there are more than `spare`."""
        known = [self._known(row, strength) for row in range(len(self._outcomes))]
        failures = known.count(False)
        queue = [row for row, outcome in enumerate(known) if outcome is None]
        queue.sort(key=lambda row: len(self._outcomes[row]))
        while queue and failures <= spare:
            rows, queue = queue[: self._batch_size], queue[self._batch_size :]
            for row, fooled in zip(rows, self._trial(np.array(rows), strength), strict=True):
                self._outcomes[row][strength] = bool(fooled)
                failures += not fooled
        return failures

    def _known(self, row: int, strength: float) -> bool | None:
        outcomes = self._outcomes[row]
        if strength in outcomes or not self._monotone:
            return outcomes.get(strength)
        return next((fooled for tried, fooled in outcomes.items() if fooled == (tried < strength)), None)


def _ladder(attacker: Attacker) -> list[float]:
    """Strengths four to a doubling, up to the norm of a change of 16/255 to every value."""
    values = attacker.clean.images[0].size
    top = _CEILING * {"linf": 1, "l2": math.sqrt(values), "l1": values}[attacker.norm]
    doublings = {"linf": 9, "l2": 10, "l1": 14}[attacker.norm]
    ladder = top / _FINE_STEP ** np.arange(4 * doublings, -1, -1)
    if attacker.eight_bit and attacker.norm == "linf":
        return [level * LEVEL for level in range(1, round(top / LEVEL) + 1)]
    return [float(f"{strength:.3g}") for strength in ladder]


def _needed(target: float, count: int) -> int:
    return max(1, round(target * count))
