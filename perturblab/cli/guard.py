"""`perturblab guard`: protect a model with a detector that is calibrated on clean images."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from perturblab.cli.benchmark import Device, Model, start_on
from perturblab.core.console import new_app, print_json
from perturblab.core.errors import InputError

app = new_app("Detect adversarial images for your model.")

Saved = Annotated[Path, Argument(help="What `guard fit` saved.")]
OwnModel = Annotated[str | None, Option(help="The guard's model, if that is your own code or has moved.")]
OwnDetector = Annotated[str | None, Option(help="The guard's detector as module:Class, if that is not built in.")]


@app.command()
def fit(
    model: Model,
    images: Annotated[Path, Option(help="A folder of clean images. Subfolders are read; labels are not needed.")],
    output: Annotated[Path, Option("--output", "--out", "-o", help="The folder to save the guard in.")],
    fpr: Annotated[float, Option(help="The share of clean images that may be flagged.")] = 0.05,
    detector: Annotated[str, Option(help="A built-in detector, or module:Class,option=1.")] = "fusion",
    device: Device = "auto",
) -> None:
    """Calibrate a guard on clean images."""
    from perturblab.vision.guard import Guard
    from perturblab.vision.guard.stored import claim_folder

    claim_folder(output)  # refused before the work, not after it
    guard = Guard.fit(model, images, fpr, start_on(device), detector=detector)
    guard.save(output)
    shown = {"model", "detector", "images", "fpr", "threshold"}
    print_json({"guard": str(output), **guard.calibration.model_dump(include=shown)})


@app.command()
def check(
    guard: Saved,
    paths: Annotated[list[Path], Argument(help="Image files, or folders of them.")],
    model: OwnModel = None,
    detector: OwnDetector = None,
    device: Device = "auto",
) -> None:
    """Print {path, label, score, adversarial, name, p_value, signals} for each image."""
    from perturblab.vision.data.pixels import printable
    from perturblab.vision.guard import Guard
    from perturblab.vision.guard.folders import check_files, files_to_check

    files = [file for path in paths for file in files_to_check(path)]
    checked = 0
    for file, verdict in check_files(Guard.load(guard, model, start_on(device), detector=detector), files):
        print_json({"path": printable(file), **asdict(verdict)})
        checked += 1
    if checked < len(files):
        raise InputError(f"{len(files) - checked} of {len(files)} images could not be checked")
