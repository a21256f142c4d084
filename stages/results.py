"""Which results the params call for. A matrix that shrinks leaves old files behind, so no folder is ever listed."""

from itertools import product
from pathlib import Path

from perturblab.core.errors import InputError
from perturblab.settings.base import PARAMS
from perturblab.settings.load import Settings

MODELS = Path("work/events/models")
GATHERED = [
    Path("work", folder)
    for folder in ("events/data", "events/predictions", "vision", "results/events/evaluate", "results/vision")
]
"""Folders that a stage depends on whole. DVC wants them to exist even where the params put nothing into them."""


def trained_models(settings: Settings) -> dict[str, str]:
    """The data set of each model, by the model's name."""
    events = settings.events
    runs = product(settings.labels.datasets, events.systems, events.seeds)
    trained = {f"{system}-{dataset}-{seed}": dataset for dataset, system, seed in runs}
    return trained | {name: transfer.dataset for name, transfer in events.transfers.items()}


def require_trained(settings: Settings) -> None:
    """Dropping a system or a data set can leave an extraction or a transfer without its model."""
    named = {f"extractions.{name}.model": one.model for name, one in settings.events.extractions.items()}
    named |= {f"transfers.{name}.start": one.start for name, one in settings.events.transfers.items()}
    trained = trained_models(settings)
    for key, path in named.items():
        if path and path.parent == MODELS and path.name not in trained:
            choices = f"name one of {', '.join(trained)} there, or delete" if trained else "delete"
            raise InputError(f"events.{key}: no stage trains {path}; {choices} the entry", PARAMS)


def result_files(settings: Settings, track: str) -> list[str]:
    if track == "events":
        names = ["corpus", "significance", *(f"split/{dataset}" for dataset in settings.labels.datasets)]
        for model in trained_models(settings):
            stages = ("transfer", "evaluate_transfer") if model in settings.events.transfers else ("train", "evaluate")
            names += [f"{stage}/{model}" for stage in stages]
    else:
        models = settings.vision.models
        names = [f"attack/{model}-{attack}" for model, attack in product(models, settings.vision.attacks)]
        names += map("/".join, product(("detect", "adaptive"), models, settings.detect.detectors))
        names += map("/".join, product(("robustness", "compare", "study"), models))
    return [f"{name}.json" for name in names]
