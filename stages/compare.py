"""What spans a model's detectors and attacks: the ranking, and FMD's classifiers."""

import csv
from pathlib import Path

from perturblab.core.console import run_script
from perturblab.core.results import read_rows, write_rows
from perturblab.settings.detect import attack_names
from perturblab.settings.load import load_settings
from perturblab.vision.evaluation.fmd_table import fmd_rows
from perturblab.vision.evaluation.ranking import ranking_rows


def main(model: str, scores: Path, detected: Path, results: Path) -> None:
    settings = load_settings()
    detect = settings.detect
    found = {name: read_rows(detected / f"{name}.json") for name in detect.detectors}
    rows = list(ranking_rows(row for own in found.values() for row in own))
    attacks = attack_names(detect.fmd_attacks, settings.vision, "fgsm_linf", "bim_linf")
    for name, detector in detect.detectors.items():
        if detector.method in ("fmd", "squeezing") and found[name]:
            with (scores / f"{name}.csv").open(encoding="utf-8", newline="") as file:
                method, basis = detector.paper_name(name), found[name][0].basis
                rows += fmd_rows(csv.DictReader(file), method, attacks, basis, {"model": model}, settings.seed)
    write_rows(results, rows)


if __name__ == "__main__":
    run_script(main)
