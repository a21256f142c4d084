"""Attack one detector with full knowledge of it, on the models chosen for that."""

import json
from pathlib import Path

from perturblab.core.console import run_script
from perturblab.core.results import Row, write_rows
from perturblab.settings.detect import AdaptiveSettings


def main(
    model: str, detector: str, plans: Path, clean: Path, pairs: Path, cache: Path, out: Path, results: Path
) -> None:
    rows: list[Row] = []
    if plan := json.loads((plans / "adaptive.json").read_bytes()):  # the other models need not wait for torch
        from perturblab.vision.evaluation.adaptive import AdaptiveAttack
        from stages.support.open_benchmark import open_evaluation, open_images

        evaluation = open_evaluation(open_images(model, plans, clean, pairs), detector, plans, cache)
        attack = AdaptiveAttack(evaluation, AdaptiveSettings(**plan))
        rows += attack.rows({"model": model, "detector": detector})
        attack.save(out)
    out.mkdir(parents=True, exist_ok=True)
    write_rows(results, rows)


if __name__ == "__main__":
    run_script(main)
