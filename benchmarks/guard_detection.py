"""What a guard catches on the photos set aside, when it is fitted on the others. It shares detector_suite's pairs."""

from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor, nn

import perturblab as pl
from benchmarks.detector_suite import MOBILENET, OUT, RESNET, digits_subject
from benchmarks.measure import record
from benchmarks.photo_halves import halves
from perturblab.core.console import run_script
from perturblab.core.runtime import choose_device
from perturblab.settings.attacks import STANDARD
from perturblab.vision.evaluation.benchmark import attacks_by_name, pair_sets_of
from perturblab.vision.guard.testing import clean_lines, share
from perturblab.vision.models.runtime import tune_process

ENSEMBLE = {"transfer_ensemble": "standard/transfer,surrogates=resnet18.a1_in1k+google/vit-base-patch16-224"}
SET_ASIDE = ["auto_pgd", "grey", "eot", "black_box", "transfer_grey", *ENSEMBLE]
_FITTED_ON, _CLEAN, _EDITED, _FEW_PAIRS = 400, 400, 80, 30


def main(
    images: Path,
    out: Path = OUT,
    models: str = f"digits own_classes {MOBILENET} {RESNET}",
    detectors: str = "second_opinion fusion",
) -> None:
    """IMAGES holds images/ and labels.csv."""
    tune_process(choose_device())
    designed_on, aside = halves(images, out)
    files = sorted((designed_on / "images").iterdir())[:_FITTED_ON]
    for name in models.split():
        figures: dict[str, Any] = {}
        for detector in detectors.split():
            if name == "digits":
                figures[detector] = _on_digits(detector)
            elif name == "own_classes":
                figures[detector] = _on_own_classes(detector, files, aside)
            else:
                guard = pl.Guard.fit(name, files, detector=detector, test=False)
                figures[detector] = _on_imagenet(guard, images if name == MOBILENET else aside, aside, out / name)
        record(f"guard_detection-{name}", figures)


def _on_imagenet(guard: pl.Guard, attacked: Path, aside: Path, folder: Path) -> dict[str, Any]:
    model = guard.model
    clean = pl.clean_set(model, attacked, folder / "clean")
    unseen = pl.clean_set(model, aside, folder / "unseen", limit=_CLEAN, tuning_share=0)
    count = _FEW_PAIRS if attacked == aside else 100
    pair_sets = pair_sets_of(model, clean, attacks_by_name("standard"), count, 0, folder / "pairs")
    pair_sets |= pair_sets_of(model, unseen, attacks_by_name(ENSEMBLE), _FEW_PAIRS, 0, folder / "pairs")
    # The guard's own threshold comes from other photos, and flags somewhat more or fewer than 5% of these.
    bar = float(np.quantile([verdict.score for verdict in guard.check(unseen.images)], 0.95, method="higher"))
    families = {family: _caught(guard, pairs, aside, bar) for family, pairs in pair_sets.items()}
    return {
        "set_aside": _summary(families, SET_ASIDE),
        "standard": _summary(families, list(STANDARD)),
        "families": families,
        "clean": list(clean_lines(guard, unseen, _EDITED, 0)),
    }


def _on_digits(detector: str) -> list[dict[str, Any]]:
    """BIM and PGD are tuned to 90% success, as in the CAM paper."""
    model, pixels, labels = digits_subject()
    guard = pl.Guard.fit(model, pixels[::2], detector=detector, test=False)
    tuned = pl.clean_set(model, pixels[1::2], labels=labels[1::2])
    return guard.test(tuned, ["standard", "bim_linf,eight_bit=true", "pgd_linf,eight_bit=true"], pairs=100)


class FourGroups(nn.Module):
    """ImageNet's classes in four runs: fish to sea mammals, dogs and other animals, things, and food and nature."""

    def forward(self, logits: Tensor) -> Tensor:
        return torch.stack([part.logsumexp(1) for part in logits.tensor_split([151, 398, 922], 1)], 1)


def _on_own_classes(detector: str, files: list[Path], aside: Path) -> list[dict[str, Any]]:
    """The second opinion is a pupil's, since no published model has these classes. The model's answers are labels."""
    published = pl.load_classifier(MOBILENET).preprocessing
    network = nn.Sequential(timm.create_model(MOBILENET, pretrained=True), FourGroups())
    model = pl.load_classifier(network, input_size=224, mean=published.mean, std=published.std)
    guard = pl.Guard.fit(model, files, detector=detector, test=False)
    families = [f"standard/{name}" for name in ("fgsm", "pgd", "minimal", "grey", "jpeg", "low_frequency", "eot_jpeg")]
    return guard.test(aside / "images", families, pairs=_FEW_PAIRS, edit_images=40, labelled=False, limit=200)


def _caught(guard: pl.Guard, pairs: pl.PairSet, aside: Path, bar: float) -> dict[str, Any]:
    rows = np.flatnonzero([(aside / "images" / Path(name).name).exists() for name in pairs.names])
    verdicts = guard.check(pairs.adversarial(rows))
    figures = {"strength": pairs.strength, "flagged_by_the_guard": fmean(one.adversarial for one in verdicts)}
    return figures | share("detected", [one.score > bar for one in verdicts])


def _summary(families: dict[str, Any], names: list[str]) -> dict[str, Any]:
    rates = {name: families[name]["detected"] for name in names if name in families}
    worst = min(rates, key=rates.__getitem__)
    return {"mean": fmean(rates.values()), "worst": rates[worst], "worst_family": worst}


if __name__ == "__main__":
    run_script(main)
