"""`perturblab guard`: protect a model with a detector that is calibrated on clean images."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from perturblab.cli.benchmark import Attacks, Device, Model, Seed, WithLists, start_on
from perturblab.core.console import new_app, print_json
from perturblab.core.errors import InputError

logger = logging.getLogger(__name__)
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
    detector: Annotated[
        str | None, Option(help="A built-in detector, or module:Class,option=1.  [default: second_opinion]")
    ] = None,
    force: Annotated[bool, Option("--force", help="Save the guard even if it is little better than chance.")] = False,
    device: Device = "auto",
) -> None:
    """Calibrate a guard on clean images, and try a few attacks on it."""
    from perturblab.vision.guard import Guard
    from perturblab.vision.guard.stored import claim_folder

    claim_folder(output)  # refused before the work, not after it
    guard = Guard.fit(model, images, fpr, start_on(device), detector=detector)
    guard.save(output, force=force)
    shown = {"model", "detector", "images", "fpr", "threshold", "test"}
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


@app.command(cls=WithLists)
def test(
    guard: Saved,
    images: Annotated[Path, Option(help="Clean images, best other ones than the guard was fitted on.")],
    attack: Attacks = None,
    pairs: Annotated[int, Option(min=1, help="How many examples each attack makes.")] = 30,
    edit_images: Annotated[int, Option(min=0, help="How many images get each harmless edit.")] = 100,
    max_images: Annotated[int, Option(min=1, help="The most images to read, if that is 3 x pairs or more.")] = 300,
    labels: Annotated[Path | None, Option(help="A table of file names and labels.")] = None,
    unlabelled: Annotated[bool, Option("--unlabelled", help="Use the model's predictions as labels.")] = False,
    model: OwnModel = None,
    detector: OwnDetector = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Print what the guard catches of each attack, and its false alarms, and store that with it."""
    from perturblab.vision.guard import Guard
    from perturblab.vision.guard.stored import write_test

    lines = Guard.load(guard, model, start_on(device), detector=detector).test(
        images,
        attack or "standard",
        pairs=pairs,
        edit_images=edit_images,
        labels=labels,
        labelled=not unlabelled,
        limit=max_images,
        seed=seed,
    )
    for line in lines:
        print_json(line)
    try:
        write_test(guard, lines)
    except OSError as error:
        logger.warning("the results are not stored with the guard: %s", error)
