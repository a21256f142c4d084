"""What a guard catches on the photos set aside, when it is fitted on the others. It shares detector_suite's pairs."""

from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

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
    models: str = f"digits {MOBILENET} {RESNET}",
    detectors: str = "second_opinion fusion",
) -> None:
    """IMAGES holds images/ and labels.csv."""
    designed_on, aside = halves(images, out)
    for name in models.split():
        if name == "digits":
            record("guard_detection-digits", {one: _on_digits(one) for one in detectors.split()})
            continue
        model, folder = pl.load_classifier(name, tune_process(choose_device())), out / name
        photos, count = (images, 100) if name == MOBILENET else (aside, _FEW_PAIRS)
        clean = pl.clean_set(model, photos, folder / "clean")
        unseen = pl.clean_set(model, aside, folder / "unseen", limit=_CLEAN, tuning_share=0)
        pair_sets = pair_sets_of(model, clean, attacks_by_name("standard"), count, 0, folder / "pairs")
        pair_sets |= pair_sets_of(model, unseen, attacks_by_name(ENSEMBLE), _FEW_PAIRS, 0, folder / "pairs")
        figures = {}
        for detector in detectors.split():
            files = sorted((designed_on / "images").iterdir())[:_FITTED_ON]
            guard = pl.Guard.fit(model, files, detector=detector, test=False)
            families = {family: _caught(guard, pairs, aside) for family, pairs in pair_sets.items()}
            figures[detector] = {
                "set_aside": _summary(families, SET_ASIDE),
                "standard": _summary(families, list(STANDARD)),
                "families": families,
                "clean": list(clean_lines(guard, unseen, _EDITED, 0)),
            }
        record(f"guard_detection-{name}", {"weights": model.description, "fitted_on": _FITTED_ON} | figures)


def _on_digits(detector: str) -> list[dict[str, Any]]:
    """BIM and PGD are tuned to 90% success, as in the CAM paper."""
    model, pixels, labels = digits_subject()
    guard = pl.Guard.fit(model, pixels[::2], detector=detector, test=False)
    tuned = pl.clean_set(model, pixels[1::2], labels=labels[1::2])
    attacks = ["standard", "bim_linf,eight_bit=true", "pgd_linf,eight_bit=true"]
    return guard.test(tuned, attacks, pairs=100)


def _caught(guard: pl.Guard, pairs: pl.PairSet, aside: Path) -> dict[str, Any]:
    rows = np.flatnonzero([(aside / "images" / Path(name).name).exists() for name in pairs.names])
    flags = [verdict.adversarial for verdict in guard.check(pairs.adversarial(rows))]
    return {"strength": pairs.strength} | share("detected", flags)


def _summary(families: dict[str, Any], names: list[str]) -> dict[str, Any]:
    rates = {name: families[name]["detected"] for name in names if name in families}
    return {
        "mean": fmean(rates.values()),
        "worst": min(rates.values()),
        "worst_family": min(rates, key=rates.__getitem__),
    }


if __name__ == "__main__":
    run_script(main)
