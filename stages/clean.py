"""Resize and classify the images for one model."""

from pathlib import Path

from perturblab.core.console import run_script
from perturblab.core.runtime import choose_device, seed_everything
from perturblab.settings.load import load_settings
from perturblab.vision.data.cleaning import make_clean_set
from perturblab.vision.data.listing import ImageList
from perturblab.vision.models.load import load_classifier


def main(model: str, images: Path, out: Path) -> None:
    settings = load_settings()
    seed_everything(settings.seed)
    classifier = load_classifier(settings.vision.models[model], choose_device(settings.device))
    make_clean_set(ImageList.load(images), settings.vision.images, classifier, out)


if __name__ == "__main__":
    run_script(main)
