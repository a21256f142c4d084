"""The L1 norm that 90% success needs: our sparse L1 descent against foolbox's, ten steps each."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import foolbox
import numpy as np

from benchmarks.attack_subject import Attack, Subject, load_subject
from benchmarks.measure import record
from perturblab.core.console import run_script
from perturblab.vision.attacks.pgd import SparseL1Descent
from perturblab.vision.attacks.tuning import Search

LADDER = (8 * 2 ** np.arange(0, 7, 1 / 8)).round(1).tolist()
# Of the step sizes 0.2 (the default), 0.5 and 0.8, the middle one needs the smallest norm.
FOOLBOX = {"foolbox, defaults": {}, "foolbox, tuned": {"rel_stepsize": 0.5}}


def main(images: Path | None = None, model: str = "mobilenetv2_100.ra_in1k", count: int = 50) -> None:
    subject = load_subject(model, images, count)
    classifier = subject.classifier
    wrapped = foolbox.PyTorchModel(classifier, (0, 1), device=classifier.device)

    def ours(strength: float) -> Attack:
        return partial(SparseL1Descent(classifier), strength=strength)

    def theirs(options: dict[str, Any], strength: float) -> Attack:
        return partial(foolbox.attacks.SparseL1DescentAttack(**options).run, wrapped, epsilon=strength)

    attacks = {"ours": ours} | {name: partial(theirs, options) for name, options in FOOLBOX.items()}
    figures = {name: _weakest(subject, attack) for name, attack in attacks.items()}
    record("l1_strength", {"model": model, "data": subject.data, "images": len(subject.images), **figures})


def _weakest(subject: Subject, attack_at: Callable[[float], Attack]) -> dict[str, float]:
    def trial(rows: np.ndarray, strength: float) -> np.ndarray:
        labels = subject.labels[rows]
        return subject.fooled(attack_at(strength)(subject.images[rows], labels), labels)

    search = Search(trial, len(subject.images), subject.classifier.batch_size, monotone=True)
    return dict(
        zip(("strength", "success_rate"), search.weakest(LADDER, math.ceil(0.9 * len(subject.images))), strict=True)
    )


if __name__ == "__main__":
    run_script(main)
