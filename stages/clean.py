"""Resize and classify the images for one model."""

from pathlib import Path

from perturblab.core.console import run_script
from perturblab.settings.load import load_settings
from perturblab.vision.data.cleaning import make_clean_set
from perturblab.vision.data.listing import ImageList
from stages.support.open_model import open_model


def main(model: str, images: Path, out: Path) -> None:
    settings = load_settings()
    make_clean_set(ImageList.load(images), settings.vision.images, open_model(settings, model), out)


if __name__ == "__main__":
    run_script(main)
