"""List the images and their labels, and choose the photos that are kept apart for tuning."""

from pathlib import Path

from perturblab.core.console import run_script
from perturblab.settings.load import load_settings
from perturblab.vision.data.listing import list_images


def main(out: Path) -> None:
    settings = load_settings()
    list_images(settings.vision.images, settings.seed).save(out)


if __name__ == "__main__":
    run_script(main)
