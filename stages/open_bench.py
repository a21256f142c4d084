"""The opening that the detector stages share."""

from pathlib import Path

from perturblab.core.runtime import choose_device, seed_everything
from perturblab.settings.load import Settings
from perturblab.vision.data.clean_set import CleanSet
from perturblab.vision.evaluation.bench import Bench
from perturblab.vision.models.load import load_classifier


def open_bench(settings: Settings, model: str, clean: Path, clean_scores: Path | None = None) -> Bench:
    seed_everything(settings.seed)
    spec, detect = settings.vision.models[model], settings.detect
    classifier = load_classifier(spec, choose_device(settings.device))
    bench = Bench(classifier, CleanSet(clean), detect, spec.pairs, detect.layers.get(model), settings.seed)
    if clean_scores:
        bench.restore(clean_scores)
    return bench
