"""Robust accuracy against the strength, on one fixed sample, in the worst case over several attacks."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import ValidationError

from perturblab.core.console import progress
from perturblab.core.errors import InputError, explain
from perturblab.core.results import Row
from perturblab.settings.attacks import RobustnessSettings
from perturblab.vision.attacks.attacker import Attacker, build_attack
from perturblab.vision.attacks.pairs import SHARD_IMAGES
from perturblab.vision.data.cleaning import Images, Labels, clean_set
from perturblab.vision.models.load import Model, load_classifier
from perturblab.vision.models.runtime import seeded

WORST = "worst case"


def robust_accuracy(
    model: Model,
    images: Images,
    strengths: Sequence[float | str],
    attacks: Sequence[str] = ("autoattack",),
    *,
    norm: str = "linf",
    sample: int = 100,
    labels: Labels | None = None,
    labelled: bool = True,
    seed: int = 0,
    name: str | None = None,
) -> list[Row]:
    """A row for each attack and strength, from 0 on, and for the worst case: an image counts if it withstands them all.

    The sample holds the misclassified images too. An image that falls at one strength has fallen at all greater ones.
    """
    try:
        fields = {"strengths": strengths, "attacks": attacks, "norm": norm, "images": sample}
        settings = RobustnessSettings.model_validate(fields)
    except ValidationError as error:
        raise InputError(explain(error)) from None
    classifier = load_classifier(model)
    built = {text: build_attack(classifier, attack) for text, attack in settings.named.items()}
    clean = clean_set(classifier, images, labels=labels, labelled=labelled, limit=sample, tuning_share=0, seed=seed)
    ladder, correct = [0.0, *sorted(set(settings.strengths))], clean.correct[:sample]
    standing = {}
    for text, attack in built.items():
        with seeded(seed, classifier.device):
            standing[text] = _standing(Attacker(attack, clean, seed), correct, ladder, text)
    standing[WORST] = np.logical_and.reduce(list(standing.values()))
    basis = clean.basis(len(correct))
    return [
        Row(
            "robustness",
            {"model": name or classifier.description, "attack": text, "strength": _label(strength, norm)},
            {"epsilon": strength, "robust_accuracy": float(stands.mean())},
            basis,
        )
        for text, curve in standing.items()
        for strength, stands in zip(ladder, curve, strict=True)
    ]


def _standing(attacker: Attacker, correct: np.ndarray, ladder: list[float], label: str) -> np.ndarray:
    """Which images are still classified rightly, at each strength. A minimal attack runs only once."""
    standing = np.tile(correct, (len(ladder), 1))
    for rung in progress([1] if attacker.attack.minimal and ladder[1:] else range(1, len(ladder)), label):
        left = np.flatnonzero(standing[rung])
        for rows in np.array_split(left, math.ceil(len(left) / SHARD_IMAGES)) if len(left) else ():
            examples = attacker.run(rows, ladder[rung])
            for higher in range(rung, len(ladder)):
                standing[higher, rows] &= ~examples.within(ladder[higher])
    return standing


def _label(strength: float, norm: str) -> str:
    return f"{strength * 255:.4g}/255" if strength and norm == "linf" else f"{strength:.4g}"
