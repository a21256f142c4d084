"""The layer and OSPA studies of Score-CAM with weighted noise, on the models chosen for them."""

import json
from pathlib import Path

from perturblab.core.console import run_script
from perturblab.core.files import write_text
from perturblab.core.results import Row, write_rows
from perturblab.settings.detect import StudySettings


def main(model: str, plans: Path, clean: Path, pairs: Path, maps: Path, cache: Path, results: Path) -> None:
    rows: list[Row] = []
    if plan := json.loads((plans / "study.json").read_bytes()):  # the other models need not wait for torch
        from perturblab.vision.detectors.cache import ImageCache
        from perturblab.vision.detectors.cam import CamDetector
        from perturblab.vision.evaluation.cam_tables import study_rows
        from stages.support.open_benchmark import open_images

        images = open_images(model, plans, clean, pairs)
        detector = CamDetector(images.model, **plan["options"])
        detector.image_cache = ImageCache.for_model(images.model, maps, cache)
        for attack in plan["attacks"]:
            key = {"model": model, "attack": attack}
            for row in study_rows(detector, images.attacks[attack], key, StudySettings(**plan["study"])):
                rows.append(row)
                detector.image_cache.write(cache, unused=True)  # an interrupted run goes on from here
        detector.image_cache.write(cache)
    else:
        write_text(cache, "")
    write_rows(results, rows)


if __name__ == "__main__":
    run_script(main)
