"""Find the weakest strength that fools a model on a given share of the images kept apart."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from perturblab.core.console import progress
from perturblab.core.errors import InputError
from perturblab.settings.attacks import TuningSettings
from perturblab.vision.attacks.attacker import Attacker
from perturblab.vision.attacks.eight_bit import LEVEL
from perturblab.vision.data.pair_set import as_floats

_VISIBLE = 16 / 255
"""Past this change to every value a perturbation is plain to see. Only robust models are attacked harder."""
_DOUBLINGS_BEYOND = 3
_LOWEST_PLATEAU = 0.4
_PLATEAU = 0.03
"""Success rates this close to the best count as equal to it."""

_RAISING_IMAGES, _RAISING_SHARE = 12, 1 / 3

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
    ladder, beyond = _ladder(attacker)
    count = len(indices)
    # The k-th easiest of n images is on average harder than k / (n + 1) of all others.
    needed = min(count, max(1, round(settings.success_rate * (count + 1))))
    batch_size = attacker.attack.model.batch_size
    batches = np.array_split(np.arange(count), math.ceil(count / (8 * batch_size)))
    if attacker.attack.minimal:
        sizes = [attacker.run(indices[rows], math.inf).sizes for rows in progress(batches, "tuning")]
        return Tuned(*cut_off(np.concatenate(sizes), needed), count)

    # FGSM's direction is the same at every strength, so one gradient an image serves the whole ladder.
    strongest = None
    if attacker.is_one_signed_step:
        strongest = np.concatenate([attacker.perturb(indices[rows], beyond[-1]) for rows in batches])

    def trial(rows: np.ndarray, strength: float) -> np.ndarray:
        bar.update(len(rows))
        if strongest is None:
            return attacker.run(indices[rows], strength).within(strength)
        images = as_floats(clean.images[indices[rows]])
        pixels = strongest[rows].clip(images - np.float32(strength), images + np.float32(strength))
        return attacker.judge(indices[rows], pixels, strength).within(strength)

    with progress(itertools.count(), "tuning") as bar:
        search = Search(trial, count, batch_size, monotone=strongest is None)
        return Tuned(*search.weakest(ladder, needed, beyond), count)


def raised(attacker: Attacker, strength: float) -> float:
    """The strength, doubled until it fools a third of a few images: first those kept apart, then the last ones."""
    clean = attacker.clean
    indices = np.r_[np.flatnonzero(clean.correct & clean.tuning), np.flatnonzero(clean.correct & ~clean.tuning)[::-1]]
    indices = indices[:_RAISING_IMAGES]
    needed, highest = math.ceil(_RAISING_SHARE * len(indices)), _ladder(attacker)[1][-1]

    def suffices() -> bool:
        fooled = 0
        for start in range(0, len(indices), needed):
            if (
                fooled := fooled + attacker.run(indices[start : start + needed], strength).within(strength).sum()
            ) >= needed:
                return True
        return False

    while 2 * strength <= highest * 1.01 and not suffices():
        strength *= 2
    return strength


def cut_off(sizes: np.ndarray, needed: int) -> tuple[float, float]:
    """For a minimising attack: the norm within which `needed` images are fooled, and its success rate."""
    found = np.sort(sizes[np.isfinite(sizes)])
    if not len(found):
        raise InputError(f"the attack fooled the model on none of the {len(sizes)} tuning images")
    strength = float(found[min(needed, len(found)) - 1])
    return strength, float(np.mean(sizes <= strength * (1 + 1e-5)))


class Search:
    """Climbs a ladder of strengths with few trials.

    A rung is left as soon as too many images have withstood it, and far from the target several rungs are skipped.
    With `monotone`, an image that a strength fools is taken as fooled by every greater one, so most are tried once.
    """

    def __init__(self, trial: Trial, count: int, batch_size: int, *, monotone: bool) -> None:
        self._trial, self._batch_size, self._monotone = trial, batch_size, monotone
        self._outcomes: list[dict[float, bool]] = [{} for _ in range(count)]

    def weakest(self, ladder: list[float], needed: int, beyond: Sequence[float] = ()) -> tuple[float, float]:
        """The weakest strength that fools `needed` images, or else the start of the plateau; and its success rate.

        The strengths `beyond` the ladder are tried only if it ends before any plateau.
        """
        passing = self._lowest_passing(ladder, len(self._outcomes) - needed)
        if passing is None:
            rates = {strength: self._rate(strength) for strength in ladder[::-4]}
            passing = min(strength for strength, rate in rates.items() if rate >= max(rates.values()) - _PLATEAU)
            if beyond and (passing == ladder[-1] or rates[passing] < _LOWEST_PLATEAU):
                return self.weakest([*ladder, *beyond], needed)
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


def _ladder(attacker: Attacker) -> tuple[list[float], list[float]]:
    """Strengths four to a doubling: those up to the visible one, and those beyond it."""
    values = attacker.clean.images[0].size
    scale, doublings = {"linf": (1, 9), "l2": (math.sqrt(values), 10), "l1": (values, 14), "l0": (1, 6)}[attacker.norm]
    strengths = _VISIBLE * scale * 2 ** (np.arange(-4 * doublings, 4 * _DOUBLINGS_BEYOND + 1) / 4)
    if attacker.attack.threat.eight_bit and attacker.norm == "linf":
        ladder = (np.unique(np.rint(strengths / LEVEL).clip(min=1)) * LEVEL).tolist()
    else:
        ladder = [float(f"{strength:.3g}") for strength in strengths]
    return ladder[: -4 * _DOUBLINGS_BEYOND], ladder[-4 * _DOUBLINGS_BEYOND :]
