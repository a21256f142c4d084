"""The standard suite against the detectors, on three ImageNet models and a digits network. A stopped run resumes."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn import functional as F

import perturblab as pl
from benchmarks.measure import record
from benchmarks.photo_halves import halves
from perturblab.core.console import run_script
from perturblab.core.runtime import choose_device
from perturblab.settings.detect import NAMED_DETECTORS
from perturblab.vision.models.runtime import seeded, tune_process

MOBILENET, RESNET, VIT = "mobilenetv2_100.ra_in1k", "resnet50.tv_in1k", "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
OUT = Path("work/detector_suite")
_LARGE = {"pairs": 100, "edit_images": 100}
_SMALL = {"pairs": 30, "edit_images": 10, "clean_images": 80, "tuning_images": 20}
_TRAINED_ON = 1200


def main(
    images: Path, out: Path = OUT, models: str = f"digits {MOBILENET} {VIT} {RESNET}", masks: int | None = None
) -> None:
    """IMAGES holds images/ and labels.csv. Models that no detector was designed on get the photos set aside."""
    device = tune_process(choose_device())
    detectors = {name: f"{name},masks={masks}" if masks and "score_cam" in name else name for name in NAMED_DETECTORS}
    for name in models.split():
        started, cpu_started = time.monotonic(), time.process_time()
        sizes: dict[str, Any] = _LARGE if name in (MOBILENET, "digits") else _SMALL
        photos = images if name == MOBILENET else halves(images, out)[1]
        model, clean, labels = digits_subject() if name == "digits" else (pl.load_classifier(name), photos, None)
        board = pl.benchmark(
            model.to(device),
            clean,
            "standard",
            detectors,
            labels=labels,
            control_pairs=0,
            out=out / name,
            **sizes,
        )
        tables = {
            "ranking": board.ranking,
            "families": _by_detector(board, "attack", ("samples", "auroc", "detected_5", "all_detected_5")),
            "edits": _by_detector(board.edits, "edit", ("samples", "flagged_5")),
        }
        times = {
            "minutes_of_last_sitting": (time.monotonic() - started) / 60,
            "cpu_minutes_of_last_sitting": (time.process_time() - cpu_started) / 60,
        }
        record(f"detector_suite-{name}", times | {"score_cam_masks": masks} | tables)


def _by_detector(lines: list[dict[str, Any]], column: str, figures: tuple[str, ...]) -> dict[str, Any]:
    table: dict[str, Any] = {"figures": ", ".join(figures)}
    for line in lines:
        cells = (f"{line[figure]:.3g}" if figure in line else "-" for figure in figures)
        table.setdefault(line["detector"], {})[line[column]] = " ".join(cells)
    return table


def digits_subject() -> tuple[pl.Classifier, np.ndarray, np.ndarray]:
    """A small network for scikit-learn's digits, enlarged to 28 × 28, with the 597 that it was not trained on."""
    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    enlarged = F.interpolate(torch.tensor(digits.images[order, None] / 16).float(), 28, mode="bicubic")
    pixels, labels = (enlarged.clamp(0, 1) * 255).round().byte(), torch.tensor(digits.target[order])
    with seeded(0):
        features = [nn.Conv2d(1, 16, 3, 2, 1), nn.ReLU(), nn.Conv2d(16, 32, 3, 2, 1), nn.ReLU()]
        network = nn.Sequential(*features, nn.Flatten(), nn.Linear(32 * 7 * 7, 10))
        optimiser = torch.optim.Adam(network.parameters(), 3e-3)
        for _ in range(500):
            rows = torch.randint(_TRAINED_ON, (32,))
            optimiser.zero_grad()
            F.cross_entropy(network((pixels[rows] / 255 - 0.3) / 0.4), labels[rows]).backward()
            optimiser.step()
    model = pl.load_classifier(network, input_size=28, mean=[0.3], std=[0.4])
    return model, pixels[_TRAINED_ON:].numpy(), labels[_TRAINED_ON:].numpy()


if __name__ == "__main__":
    run_script(main)
