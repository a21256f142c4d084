"""The CAM paper's Tables 1 and 2, on the weights nearest its own. It is recorded attack by attack, and resumes."""

import copy
from pathlib import Path

import perturblab as pl
from benchmarks.measure import record, recorded
from perturblab.core.console import run_script
from perturblab.core.runtime import choose_device
from perturblab.settings.attacks import AttackSettings, TuningSettings
from perturblab.settings.detect import NAMED_DETECTORS, DetectorSettings, SampleSizes
from perturblab.vision.attacks.attacker import Attacker, build_attack
from perturblab.vision.attacks.tuning import tune
from perturblab.vision.data.clean_set import CleanSet
from perturblab.vision.data.cleaning import clean_set
from perturblab.vision.detectors.cache import ImageCache
from perturblab.vision.detectors.cam import CamDetector
from perturblab.vision.detectors.lookup import build_detector
from perturblab.vision.evaluation.cam_tables import outcome
from perturblab.vision.evaluation.samples import BenchmarkImages
from perturblab.vision.models.runtime import seeded, tune_process

ATTACKS = ("fgsm_linf", "bim_linf", "pgd_l1", "pgd_l2", "cw_linf", "cw_l2")
OUT = Path("work/paper_table")


def main(
    images: Path,
    out: Path = OUT,
    model: str = "resnet50.tv_in1k",
    pairs: int = 100,
    draws: int = 10,
    masks: int | None = None,
    strength: list[str] | None = None,
) -> None:
    """As in the paper, the strengths of attacks and of edits are tuned on the photos that they are reported on.

    --strength, such as pgd_l2=0.38, takes an attack's from an earlier tuning. An attack that the record already holds
    for these pairs, draws and masks is passed over, whatever its strength: delete the record to measure anew.
    """
    known = {name: float(value) for name, value in (one.split("=") for one in strength or ())}
    classifier = pl.load_classifier(model, tune_process(choose_device()))
    clean = clean_set(classifier, images, out / "clean", limit=2 * pairs, tuning_share=0)
    settings = {"data": clean.basis(0).data, "pairs": pairs, "draws": draws, "masks": masks}
    earlier = recorded(f"paper_table-{model}")
    columns = earlier["attacks"] if earlier.get("settings") == settings else {}
    cache = ImageCache.for_model(classifier, out / "cache.npz")
    for attack in (name for name in ATTACKS if name not in columns):
        pair_set = _pair_set(classifier, clean, attack, pairs, known.get(attack), out / attack)
        samples = BenchmarkImages(classifier, clean, {attack: pair_set}, SampleSizes(control_pairs=0), pairs).attacks
        column = {"pairs": pair_set.summary()}
        for name in (name for name, options in NAMED_DETECTORS.items() if options["method"] == "cam"):
            options = DetectorSettings(method=name, options={"draws": draws, "masks": masks})
            detector = build_detector(classifier, options)
            assert isinstance(detector, CamDetector)
            detector.image_cache = cache
            column[name] = outcome(detector, samples[attack]) | {"note": detector.note}
            cache.write(out / "cache.npz", unused=True)
        columns[attack] = column
        record(f"paper_table-{model}", {"settings": settings, "attacks": columns})


def _pair_set(
    model: pl.Classifier, clean: CleanSet, name: str, pairs: int, strength: float | None, out: Path
) -> pl.PairSet:
    if (out / "pairs.json").is_file() and "attempted" in (out / "pairs.json").read_text(encoding="utf-8"):
        return pl.PairSet(out, clean)
    strength = strength or _tuned_strength(model, clean, name, pairs)
    return pl.attack(model, clean, name, pairs=pairs, strength=strength, out=out)


def _tuned_strength(model: pl.Classifier, clean: CleanSet, name: str, images: int) -> float:
    tuned_on = copy.copy(clean)
    tuned_on.tuning = ~clean.tuning
    with seeded(0, model.device):
        attacker = Attacker(build_attack(model, AttackSettings(method=name)), tuned_on)
        return tune(attacker, TuningSettings(images=images)).strength


if __name__ == "__main__":
    run_script(main)
