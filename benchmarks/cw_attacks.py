"""Our CW attacks against ART's, foolbox's and torchattacks', all on the same folded model and the same images."""

from functools import partial
from pathlib import Path
from typing import Any

import foolbox
import torchattacks
from art.attacks.evasion import CarliniL2Method, CarliniLInfMethod
from art.estimators.classification import PyTorchClassifier
from torch import nn

from benchmarks.attack_subject import Attack, Subject, from_art, load_subject
from benchmarks.measure import record
from perturblab.core.console import run_script
from perturblab.vision.attacks.carlini import CarliniL2, CarliniLinf

CONFIDENCE = 0.002
# The best of a search over step size, constant and steps, from quick to thorough.
FOOLBOX = ((1, 20, 1e-3, 0.05), (2, 20, 7e-4, 0.03), (3, 25, 7e-4, 0.03))
TORCHATTACKS = ((20, 5e-4, 0.1), (60, 5e-4, 0.1))


def main(
    images: Path | None = None,
    models: str = "mobilenetv2_100.ra_in1k,resnet50.a1_in1k",
    counts: str = "16,4",
    art_counts: str = "2,1",
) -> None:
    """`counts` gives the images for each model; ART is slow, and gets the first `art_counts` of them."""
    figures = {}
    for model, count, art_count in zip(models.split(","), counts.split(","), art_counts.split(","), strict=True):
        subject = load_subject(model, images, int(count))
        figures[model] = {"data": subject.data, "tuned_peers": _against_tuned_peers(subject)}
        if int(art_count):
            figures[model]["art"] = _against_art(subject.first(int(art_count)))
    record("cw_attacks", figures)


def _against_tuned_peers(subject: Subject) -> dict[str, Any]:
    classifier = subject.classifier
    wrapped = foolbox.PyTorchModel(classifier, (0, 1), device=classifier.device)
    attacks: dict[str, Attack] = {}
    for searches, steps, rate, constant in FOOLBOX:
        attack = foolbox.attacks.L2CarliniWagnerAttack(searches, steps, rate, CONFIDENCE, constant, abort_early=False)
        attacks[f"foolbox {searches}x{steps} steps, lr {rate}, c {constant}"] = partial(attack.run, wrapped)
    for steps, rate, constant in TORCHATTACKS:
        name = f"torchattacks {steps} steps, lr {rate}, c {constant}"
        attacks[name] = torchattacks.CW(classifier, constant, CONFIDENCE, steps, rate)
    ours = subject.measure(_ours(subject, CarliniL2), "l2")
    peers = {name: subject.measure(subject.in_batches(attack), "l2") for name, attack in attacks.items()}
    seconds = {name: peer["seconds_per_image"] / ours["seconds_per_image"] for name, peer in peers.items()}
    as_good = [
        seconds[name]
        for name, peer in peers.items()
        if peer["success_rate"] >= ours["success_rate"] > 0 and peer["median_norm"] <= 1.1 * ours["median_norm"]
    ]
    return {
        "ours": ours,
        **peers,
        "speedup_over_fastest_setting": min(seconds.values()),
        "speedup_over_fastest_equally_good_setting": min(as_good, default=None),
    }


def _against_art(subject: Subject) -> dict[str, Any]:
    classifier = subject.classifier
    shape = subject.images.shape[1:]
    plain = PyTorchClassifier(classifier, nn.CrossEntropyLoss(), shape, classifier.class_count, clip_values=(0, 1))
    figures = {}
    for norm, our_class, art_class in (
        ("l2", CarliniL2, CarliniL2Method),
        ("linf", CarliniLinf, CarliniLInfMethod),
    ):
        ours = subject.measure(_ours(subject, our_class), norm)
        art = subject.measure(from_art(art_class(plain, verbose=False)), norm)
        figures[norm] = {"ours": ours, "art": art, "speedup": art["seconds_per_image"] / ours["seconds_per_image"]}
    return figures


def _ours(subject: Subject, attack_class: Any) -> Attack:
    return attack_class(subject.classifier)


if __name__ == "__main__":
    run_script(main)
