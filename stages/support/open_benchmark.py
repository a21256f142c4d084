"""The opening that the detector stages share."""

import json
from pathlib import Path
from typing import Any

from perturblab.settings.detect import DetectorSettings, SampleSizes
from perturblab.settings.load import load_settings
from perturblab.vision.data.clean_set import CleanSet
from perturblab.vision.data.pair_set import PairSet
from perturblab.vision.detectors.cache import ImageCache
from perturblab.vision.detectors.lookup import build_detector
from perturblab.vision.evaluation.leaderboard import Evaluation
from perturblab.vision.evaluation.samples import BenchmarkImages
from stages.support.open_model import open_model


def read_plan(plans: Path, name: str) -> Any:
    return json.loads((plans / f"{name}.json").read_bytes())


def open_images(model: str, plans: Path, clean: Path, pairs: Path) -> BenchmarkImages:
    classifier, clean_set, plan = open_model(load_settings(), model), CleanSet(clean), read_plan(plans, "images")
    pair_sets = {attack: PairSet(pairs / attack, clean_set) for attack in plan["attacks"]}
    return BenchmarkImages(classifier, clean_set, pair_sets, SampleSizes(**plan["sizes"]), plan["pairs"], plan["seed"])


def open_evaluation(images: BenchmarkImages, detector: str, plans: Path, *caches: Path) -> Evaluation:
    built = build_detector(images.model, DetectorSettings(**read_plan(plans, f"detectors/{detector}")["detector"]))
    return Evaluation(built, images, ImageCache.for_model(images.model, *caches))
