"""The standard suite against the detectors, on three ImageNet models and a digits network. A stopped run resumes."""

from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn import functional as F

import perturblab as pl
from benchmarks.measure import record
from perturblab.core.console import run_script
from perturblab.core.runtime import choose_device
from perturblab.vision.models.runtime import seeded, tune_process

PAIRS = {"mobilenetv2_100.ra_in1k": 100, "resnet50.tv_in1k": 30, "google/vit-base-patch16-224": 30, "digits": 100}
ENSEMBLE = "standard/transfer,surrogates=resnet18.a1_in1k+google/vit-base-patch16-224"
_TRAINED_ON = 1200


def main(
    images: Path | None = None,
    out: Path = Path("work/detector_suite"),
    models: str = " ".join(PAIRS),
    detectors: str = "all",
    pairs: int | None = None,
    adaptive_images: int = 40,
) -> None:
    """`images` are labelled ImageNet photos. The adaptive attack runs on MobileNetV2 and the digits."""
    device = tune_process(choose_device())
    for name in models.split():
        model, clean, labels = digits_subject() if name == "digits" else (pl.load_classifier(name), images, None)
        attacks = ["standard", *[ENSEMBLE] * (name != "digits" and name not in ENSEMBLE)]
        strength = {"mobilenetv2_100.ra_in1k": 8 / 255, "digits": 64 / 255}.get(name)
        adaptive = (
            {"images": adaptive_images, "strength": strength, "steps": 40} if strength and adaptive_images else None
        )
        stem, count = name.rpartition("/")[2], pairs or PAIRS.get(name, 30)
        options: dict = {
            "pairs": count,
            "labels": labels,
            "control_pairs": 0,
            "edit_images": count,
            "adaptive": adaptive,
        }
        board = pl.benchmark(model.to(device), clean, attacks, detectors.split(), out=out / stem, **options)
        kept = ("attack", "detector", "samples", "auroc", "detected_5", "all_detected_5")
        families = [{key: line.get(key) for key in kept} for line in board]
        tables = {"ranking": board.ranking, "families": families, "adaptive": board.adaptive_budgets}
        record(f"detector_suite-{stem}", tables)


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
