"""What the stages that run a classifier share."""

from perturblab.core.runtime import choose_device, seed_everything
from perturblab.settings.load import Settings
from perturblab.vision.models.classifier import Classifier
from perturblab.vision.models.load import load_classifier
from perturblab.vision.models.runtime import tune_process


def open_model(settings: Settings, name: str) -> Classifier:
    """A model of params.yaml, in a process that is seeded and tuned for it."""
    seed_everything(settings.seed)
    return load_classifier(settings.vision.models[name], tune_process(choose_device(settings.device)))
