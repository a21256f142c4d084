"""A model's whole Table 2, attacks included, against a plain script on ART and pytorch-grad-cam."""

import tempfile
from collections import defaultdict
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch

from benchmarks import plain_cam_table as plain
from benchmarks.measure import record, timed
from perturblab.core.console import run_script
from perturblab.core.runtime import choose_device, seed_everything
from perturblab.settings.detect import SampleSizes
from perturblab.settings.vision import AttackSettings, ImageSettings
from perturblab.vision.attacks.pairs import make_pair_set
from perturblab.vision.cams.layers import middle_layer
from perturblab.vision.data.cleaning import make_clean_set
from perturblab.vision.data.listing import list_images
from perturblab.vision.data.pair_set import PairSet
from perturblab.vision.detectors.cache import ImageCache
from perturblab.vision.detectors.cam import CamDetector
from perturblab.vision.evaluation.cam_tables import cam_row
from perturblab.vision.evaluation.samples import BenchmarkImages
from perturblab.vision.models.load import load_classifier

STRENGTHS = {
    "fgsm_linf": 2 / 255,
    "bim_linf": 1 / 255,
    "pgd_l1": 200.0,
    "pgd_l2": 0.6,
    "cw_linf": 4 / 255,
    "cw_l2": 2.0,
}
"""Given to both sides, so that neither tunes its attacks."""


def main(
    images: Path | None = None,
    model: str = "mobilenetv2_100.ra_in1k",
    pairs: int = 3,
    draws: int = 10,
    attacks: str = ",".join(STRENGTHS),
    name: str = "cam_table",
) -> None:
    """The plain script attacks `pairs` images and keeps them, fooled or not. perturblab goes on until it has that many
    true pairs, and also gives each cell with tuning kept apart."""
    seed_everything(0)
    classifier = load_classifier(model, choose_device())
    layer, cache = middle_layer(classifier), ImageCache()
    sizes = SampleSizes(tuning_images=max(1, pairs // 5), clean_images=0)

    def table_cells(folder: Path) -> None:
        pair_set = PairSet(folder)
        made = BenchmarkImages(classifier, pair_set.clean, {"": pair_set}, sizes, pairs)
        for cam, edit in product(("score_cam", "grad_cam"), ("wn", "ei")):
            detector = CamDetector(classifier, cam, edit, layer, draws=draws)  # type: ignore[arg-type]
            detector.image_cache = cache
            detector.fit(made.fitting.pixels(), torch.tensor(made.fitting.labels, device=classifier.device))
            cam_row(detector, made.attacks[""], {})

    source = ImageSettings(folder=images, limit=2 * pairs + 20)
    ours: dict[str, float] = defaultdict(float)
    theirs: dict[str, float] = defaultdict(float)
    with tempfile.TemporaryDirectory() as scratch:
        clean = make_clean_set(list_images(source, seed=1), source, classifier, Path(scratch, "clean"))
        rows = np.flatnonzero(clean.correct & ~clean.tuning)[:pairs]
        originals, labels = classifier.pixels(clean.images[rows]), torch.tensor(clean.labels[rows])
        for method in attacks.split(","):
            folder, attack = Path(scratch, method), AttackSettings(method=method, strength=STRENGTHS[method])
            ours["attacks"] += timed(partial(make_pair_set, classifier, clean, attack, pairs, folder))[0]
            ours["detectors"] += timed(partial(table_cells, folder))[0]
            spent, made = timed(partial(plain.attack, classifier, method, STRENGTHS[method], originals, labels))
            theirs["attacks"] += spent
            theirs["detectors"] += timed(partial(plain.table_cells, classifier, layer, originals, made, draws))[0]
    for seconds in (ours, theirs):
        seconds["whole"] = sum(seconds.values())
    figures = {
        "weights": classifier.description,
        "data": clean.basis(pairs).data,
        "pairs": pairs,
        "attacks": attacks,
        "seconds": {"perturblab": ours, "plain_script": theirs},
        "speedup": {part: theirs[part] / ours[part] for part in ours},
    }
    record(name, figures)


if __name__ == "__main__":
    run_script(main)
