"""The adaptive attack on each guard's detector: evasion against the budget and the steps."""

from pathlib import Path

import perturblab as pl
from benchmarks.detector_suite import MOBILENET, OUT
from benchmarks.measure import record
from benchmarks.photo_halves import halves
from perturblab.core.console import run_script
from perturblab.core.runtime import choose_device
from perturblab.vision.models.runtime import tune_process


def main(
    images: Path,
    out: Path = OUT,
    count: int = 40,
    cases: str = "8@8 2@8 8@0.5",
    detectors: str = "fusion second_opinion",
) -> None:
    """IMAGES holds images/ and labels.csv. A case is the steps of a descent @ the largest budget in 255ths."""
    model = pl.load_classifier(MOBILENET, tune_process(choose_device()))
    figures = {}
    for length, _, levels in (case.partition("@") for case in cases.split()):
        adaptive = {"images": count, "strength": float(levels) / 255, "steps": int(length), "restarts": 0}
        board = pl.benchmark(
            *(model, halves(images, out)[1], "standard/fgsm", detectors.split()),
            pairs=count,
            control_pairs=0,
            adaptive=adaptive,
            out=out / "adaptive",
        )
        for line in board.adaptive_budgets:
            rates = {key: value for key, value in line.items() if key.startswith(("fooled", "evaded"))}
            figures[f"{line['detector']}, {length} steps a descent, {line['budget']}"] = rates
        record("adaptive_attack", {"weights": model.description, "images": count, "descents": 3} | figures)


if __name__ == "__main__":
    run_script(main)
