"""`perturblab attack` and `perturblab export-pairs`."""

from pathlib import Path
from typing import Annotated

from pydantic import ValidationError
from typer import Argument, Option

from perturblab.core.console import new_app, print_json
from perturblab.core.errors import InputError
from perturblab.settings.vision import METHODS, AttackSettings, ImageSettings, TuningSettings

app = new_app()


@app.command()
def attack(
    model: Annotated[str, Option(help="A timm name, a torchvision name, or a .yaml file that describes your model.")],
    attack: Annotated[str, Option(help=f"{', '.join(METHODS)}, or an ART class name together with --norm.")],
    images: Annotated[Path, Option(help="Class folders, a folder with a labels file, or unlabelled images.")],
    out: Annotated[Path, Option("--out", "-o", help="Gets clean/ and pairs/. The same command resumes.")],
    pairs: Annotated[int, Option(min=1, help="How many pairs to make.")] = 500,
    labels: Annotated[Path | None, Option(help="A table of file names and labels.")] = None,
    unlabelled: Annotated[bool, Option("--unlabelled", help="Use the model's predictions as labels.")] = False,
    strength: Annotated[str | None, Option(help="The largest norm, such as 8/255. Tuned if left out.")] = None,
    norm: Annotated[str | None, Option(help="l1, l2 or linf, for an ART class name.")] = None,
    png: Annotated[bool, Option("--png", help="Make 8-bit examples, and write them to png/ too.")] = False,
    success_rate: Annotated[float, Option(help="What the strength is tuned to.")] = TuningSettings().success_rate,
    tuning_images: Annotated[int, Option(help="The most images to tune on.")] = TuningSettings().images,
    max_images: Annotated[int | None, Option(help="The most images to read.  [default: 3 x pairs + 300]")] = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1)] = 0,
    device: Annotated[str, Option(help="auto, cpu, mps, cuda or cuda:N.")] = "auto",
) -> None:
    """Make one set of clean and adversarial image pairs."""
    try:
        fields = {"method": attack, "norm": norm, "strength": strength, "eight_bit": png}
        attack_settings = AttackSettings.model_validate(fields)
        tuning = TuningSettings(success_rate=success_rate, images=tuning_images)
        image_settings = ImageSettings(
            folder=images,
            labels=labels,
            labelled=not unlabelled,
            limit=3 * pairs + 300 if max_images is None else max_images,
            tuning_share=0 if strength else ImageSettings().tuning_share,
        )
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(": ".join([*map(str, problem["loc"]), problem["msg"].removeprefix("Value error, ")])) from None

    from perturblab.vision.attacks.folder import attack_folder

    print_json(attack_folder(model, attack_settings, image_settings, pairs, out, tuning, seed, device))


@app.command()
def export_pairs(
    pairs: Annotated[Path, Argument(help="A pair set, such as work/vision/pairs/mobilenetv2/bim_linf.")],
    out: Annotated[Path, Option("--out", "-o", help="Gets clean/, adversarial/ and pairs.csv.")],
) -> None:
    """Write the pairs that stay adversarial in 8 bits as PNG files."""
    from perturblab.vision.data.pair_set import PairSet
    from perturblab.vision.data.png_export import export_png

    pair_set = PairSet(pairs)
    print_json({"pairs": len(pair_set), "exported": export_png(pair_set, out)})
