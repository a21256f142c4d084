"""What spans a model's attacks: FMD's classifiers and the gallery."""

from pathlib import Path

import numpy as np
from PIL import Image

from perturblab.core.console import run_script
from perturblab.core.files import atomic_path
from perturblab.core.results import write_rows
from perturblab.settings.detect import attack_names
from perturblab.settings.load import load_settings
from perturblab.vision.data.clean_set import CleanSet
from perturblab.vision.evaluation.arrays import findings_path, read_arrays
from perturblab.vision.evaluation.fmd_table import fmd_rows


def main(model: str, clean: Path, scores: Path, gallery: Path, results: Path) -> None:
    settings = load_settings()
    vision, detect = settings.vision, settings.detect
    findings = {attack: read_arrays(findings_path(scores, attack)) for attack in vision.attacks}
    chosen = {attack: findings[attack] for attack in attack_names(detect.fmd_attacks, vision, "fgsm_linf", "bim_linf")}
    write_rows(results, fmd_rows(chosen, detect.detectors, CleanSet(clean), {"model": model}, settings.seed))
    strips = [found["gallery"] for found in findings.values()] or [np.full((1, 1), 255, np.uint8)]
    with atomic_path(gallery) as draft:
        Image.fromarray(np.vstack(strips)).save(draft)


if __name__ == "__main__":
    run_script(main)
