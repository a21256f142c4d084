"""Score-CAM against pytorch-grad-cam's, and the default map against the exact one."""

from pathlib import Path

import numpy as np
import torch

from benchmarks.attack_subject import load_subject
from benchmarks.measure import record, timed
from benchmarks.plain_cam_table import peer_maps
from perturblab.core.console import run_script
from perturblab.vision.cams.layers import middle_layer
from perturblab.vision.cams.score_cam import ScoreCam


def main(
    images: Path | None = None,
    model: str = "resnet50.a1_in1k",
    count: int = 5,
    peer_count: int = 2,
    name: str = "score_cam",
) -> None:
    """The peer's time does not depend on the image, so it gets only the first `peer_count`."""
    subject = load_subject(model, images, count)
    classifier, layer = subject.classifier, middle_layer(subject.classifier)
    seconds, maps, passes = {}, {}, {}
    for mode in ("default", "exact"):
        cam = ScoreCam(classifier, layer, exact=mode == "exact")
        passes[mode] = cam.passes
        spent, found = timed(lambda cam=cam: [cam(part) for part in subject.images.split(classifier.batch_size)])  # type: ignore[misc]
        seconds[mode], maps[mode] = spent / len(subject.images), torch.cat(found).flatten(1).cpu().numpy()
    for_peer = subject.images[:peer_count]
    seconds["pytorch_grad_cam"] = timed(lambda: peer_maps("score_cam", classifier, layer, for_peer))[0] / len(for_peer)
    correlations = [_correlation(*pair) for pair in zip(maps["default"], maps["exact"], strict=True)]
    figures = {
        "weights": classifier.description,
        "layer": layer,
        "data": subject.data,
        "images": len(correlations),
        "peer_images": len(for_peer),
        "passes": passes,
        "seconds_per_image": seconds,
        "speedup": {mode: seconds["pytorch_grad_cam"] / seconds[mode] for mode in passes},
        "median_correlation": float(np.median(correlations)),
        "lowest_correlation": min(correlations),
    }
    record(name, figures)


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Pearson's. A blank map has none: it counts 1 beside another blank map, and otherwise 0."""
    if first.any() and second.any():
        return float(np.corrcoef(first, second)[0, 1])
    return float(first.any() == second.any())


if __name__ == "__main__":
    run_script(main)
