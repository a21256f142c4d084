"""`perturblab guard`: protect a model with a detector that is calibrated on clean images."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from perturblab.core.console import new_app, print_json, progress
from perturblab.core.errors import InputError

logger = logging.getLogger(__name__)
app = new_app("Detect adversarial images for your model.")

Device = Annotated[str, Option(help="auto, cpu, mps, cuda or cuda:N.")]


@app.command()
def fit(
    model: Annotated[str, Option(help="A timm name, a torchvision name, or a .yaml file for your own model.")],
    images: Annotated[Path, Option(help="A folder of clean images. Subfolders are read; labels are not needed.")],
    output: Annotated[Path, Option("--output", "-o", help="The folder to save the guard in.")],
    fpr: Annotated[float, Option(help="The share of clean images that may be flagged.")] = 0.05,
    device: Device = "auto",
) -> None:
    """Calibrate a guard on clean images."""
    from perturblab.core.runtime import choose_device
    from perturblab.vision.data.storage import claim
    from perturblab.vision.guard import Guard

    claim(output, "guard")  # refused before the work, not after it
    guard = Guard.fit(model, images, fpr, choose_device(device))
    guard.save(output)
    print_json({"guard": str(output), **guard.calibration.model_dump(include={"model", "images", "fpr", "threshold"})})


@app.command()
def check(
    guard: Annotated[Path, Argument(help="What `guard fit` saved.")],
    paths: Annotated[list[Path], Argument(help="Image files, or folders of them.")],
    model: Annotated[str | None, Option(help="The guard's model, if it has moved since the guard was fitted.")] = None,
    device: Device = "auto",
) -> None:
    """Print {path, label, score, adversarial} for each image."""
    from perturblab.core.runtime import choose_device
    from perturblab.vision.data.pixels import find_images
    from perturblab.vision.guard import Guard

    files = []
    for path in paths:
        if not (found := [path] if path.is_file() else find_images(path) if path.is_dir() else []):
            raise InputError("holds no images" if path.is_dir() else "no such file or folder", path)
        files += found
    loaded = Guard.load(guard, model, choose_device(device))
    unjudged = 0
    for file in progress(files, "checking"):
        try:
            print_json({"path": str(file), **asdict(loaded.check_one(file))})
        except InputError as error:
            logger.error("%s", error)
            unjudged += 1
    if unjudged:
        raise InputError(f"{unjudged} of {len(files)} images could not be checked")
