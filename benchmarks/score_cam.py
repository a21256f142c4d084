"""Sampled and exact Score-CAM against pytorch-grad-cam's, which is exact, and against each other."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.attack_subject import load_subject
from benchmarks.measure import record, timed
from benchmarks.plain_cam_table import peer_maps
from perturblab.core.console import run_script
from perturblab.vision.cams.layers import middle_layer
from perturblab.vision.cams.score_cam import ScoreCam


def main(images: Path | None = None, model: str = "resnet50.a1_in1k", count: int = 5) -> None:
    subject = load_subject(model, images, count)
    classifier, layer = subject.classifier, middle_layer(subject.classifier)
    seconds, maps, passes = {}, {}, {}
    modes: dict[str, dict[str, Any]] = {"sampled": {}, "32_masks": {"masks": 32}, "exact": {"exact": True}}
    for mode, options in modes.items():
        cam = ScoreCam(classifier, layer, **options)
        passes[mode] = cam.passes
        spent, found = timed(lambda cam=cam: [cam(part) for part in subject.images.split(classifier.batch_size)])  # type: ignore[misc]
        seconds[mode], maps[mode] = spent / len(subject.images), torch.cat(found).flatten(1).cpu().numpy()
    spent, _ = timed(lambda: peer_maps("score_cam", classifier, layer, subject.images))
    seconds["pytorch_grad_cam"] = spent / len(subject.images)
    exact = maps.pop("exact")
    correlations = {mode: [_correlation(*pair) for pair in zip(maps[mode], exact, strict=True)] for mode in maps}
    figures = {
        "weights": classifier.description,
        "layer": layer,
        "data": subject.data,
        "images": len(exact),
        "passes": passes,
        "seconds_per_image": seconds,
        "speedup": {mode: seconds["pytorch_grad_cam"] / seconds[mode] for mode in passes},
        "correlations_with_exact": correlations,
    }
    record(f"score_cam-{classifier.device.type}", figures)


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Pearson's. A blank map has none: it counts 1 beside another blank map, and otherwise 0."""
    if first.any() and second.any():
        return float(np.corrcoef(first, second)[0, 1])
    return float(first.any() == second.any())


if __name__ == "__main__":
    run_script(main)
