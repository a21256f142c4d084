"""What a guard catches on its own model, and what it flags by mistake."""

from collections.abc import Iterator
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.stats import binomtest

from perturblab.settings.detect import SampleSizes
from perturblab.vision.data.clean_set import CleanSet
from perturblab.vision.evaluation.benchmark import attacks_by_name, pair_sets_of
from perturblab.vision.evaluation.samples import BenchmarkImages, Sample

if TYPE_CHECKING:
    from perturblab.vision.guard.guard import Guard, Verdict

Line = dict[str, Any]
SHORT_SUITE = ("standard/fgsm", "standard/pgd", "standard/low_frequency", "standard/jpeg")
SHORT_PAIRS = 12


def attack_lines(guard: "Guard", clean: CleanSet, attacks: Any, pairs: int, seed: int) -> Iterator[Line]:
    pair_sets = pair_sets_of(guard.model, clean, attacks_by_name(attacks), pairs, seed)
    images = BenchmarkImages(guard.model, clean, pair_sets, SampleSizes(), pairs, seed)
    for name, pair_set in pair_sets.items():
        flags = [verdict.adversarial for verdict in _verdicts(guard, images.attacks[name].adversarial)]
        names = {"kind": "adversarial", "attack": name, "norm": pair_set.norm, "strength": pair_set.strength}
        yield names | share("detected", flags)


def clean_lines(guard: "Guard", clean: CleanSet, edit_images: int, seed: int) -> Iterator[Line]:
    """On the images that the guard was not fitted on. An edit counts where it keeps the label."""
    images = BenchmarkImages(guard.model, clean, {}, SampleSizes(), 0, seed)
    seen = [guard.has_seen(pixels) for pixels in clean.images]
    rows = np.flatnonzero(np.logical_not(seen))
    flags = [verdict.adversarial for verdict in _verdicts(guard, images.sample(rows))]
    yield {"kind": "clean", "fitted_on": sum(seen)} | share("false_alarms", flags)
    for name, sample in images.edited(images.correct(rows)[:edit_images]).items():
        judged = zip(_verdicts(guard, sample), sample.labels, strict=True)
        flags = [verdict.adversarial for verdict, label in judged if verdict.label == label]
        yield {"kind": "edit", "edit": name} | share("false_alarms", flags)


def _verdicts(guard: "Guard", sample: Sample) -> Iterator["Verdict"]:
    return (verdict for batch in sample for verdict in guard.check(batch))


def share(name: str, flags: list[bool]) -> Line:
    """With Clopper and Pearson's 95% interval."""
    if not flags:
        return {"images": 0}
    low, high = binomtest(sum(flags), len(flags)).proportion_ci()
    return {"images": len(flags), name: fmean(flags), f"{name}_low": float(low), f"{name}_high": float(high)}
