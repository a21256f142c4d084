"""Run one detector on a model's clean images and on all its pair sets."""

from pathlib import Path

from perturblab.core.console import run_script
from perturblab.core.files import write_csv
from perturblab.core.results import write_rows
from perturblab.vision.detectors.cache import LOGITS
from perturblab.vision.detectors.cam import CamDetector
from perturblab.vision.evaluation.cam_tables import cam_row
from perturblab.vision.evaluation.leaderboard import SCORE_COLUMNS
from stages.support.open_benchmark import open_evaluation, open_images, read_plan


def main(
    model: str,
    detector: str,
    plans: Path,
    clean: Path,
    pairs: Path,
    maps: Path,
    cache: Path,
    scores: Path,
    results: Path,
) -> None:
    images = open_images(model, plans, clean, pairs)
    evaluation = open_evaluation(images, detector, plans, maps, cache)
    rows = list(evaluation.rows({"model": model}, detector))
    if isinstance(built := evaluation.detector, CamDetector):
        names = {"cam": read_plan(plans, f"detectors/{detector}")["paper_name"], "edit": built.edit}
        rows += (cam_row(built, one, {"model": model, "attack": name} | names) for name, one in images.attacks.items())
    write_rows(results, rows)
    write_csv(scores, SCORE_COLUMNS, evaluation.image_scores(detector))
    evaluation.cache.write(cache, keys=lambda key: not key.startswith(("map ", LOGITS)))


if __name__ == "__main__":
    run_script(main)
