"""`perturblab attack`, `export-pairs`, `import-pairs` and `robust-accuracy`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import ValidationError
from typer import Argument, Option

from perturblab.core.console import new_app, print_json
from perturblab.core.errors import InputError, explain
from perturblab.settings.attacks import ATTACKS, AttackSettings, TuningSettings
from perturblab.settings.vision import ImageSettings

if TYPE_CHECKING:
    import torch

app = new_app()

ModelOption = Annotated[
    str, Option(help="A name in timm, torchvision or Hugging Face, or a .yaml file that describes your model.")
]
ImagesOption = Annotated[Path, Option(help="Class folders, a folder with a labels file, or unlabelled images.")]
LabelsOption = Annotated[Path | None, Option(help="A table of file names and labels.")]
UnlabelledOption = Annotated[bool, Option("--unlabelled", help="Use the model's predictions as labels.")]
SeedOption = Annotated[int, Option(min=0, max=2**32 - 1)]
DeviceOption = Annotated[str, Option(help="auto, cpu, mps, cuda or cuda:N.")]

_ATTACK_HELP = (
    f"{', '.join(ATTACKS.builtins)}, standard/FAMILY, module:Class, or an ART class name together with --norm. "
    "Options may follow: apgd,targeted,max_iter=20."
)
_OPTION_HELP = (
    "KEY=VALUE, repeatable: an option of the attack's class, or targeted, confidence=10, grey, low_frequency, eot=3, "
    "jpeg=75 or surrogates=A+B."
)


@app.command()
def attack(
    model: ModelOption,
    attack: Annotated[str, Option(help=_ATTACK_HELP)],
    images: ImagesOption,
    out: Annotated[Path, Option("--out", "-o", help="Gets clean/ and pairs/. The same command resumes.")],
    pairs: Annotated[int, Option(min=1, help="How many pairs to make.")] = 500,
    labels: LabelsOption = None,
    unlabelled: UnlabelledOption = False,
    strength: Annotated[str | None, Option(help="The largest norm, such as 8/255. Tuned if left out.")] = None,
    norm: Annotated[str | None, Option(help="linf, l2 or l1, for an attack that has several.")] = None,
    option: Annotated[list[str] | None, Option(help=_OPTION_HELP)] = None,
    png: Annotated[bool, Option("--png", help="Make 8-bit examples, and write them to png/ too.")] = False,
    success_rate: Annotated[float, Option(help="What the strength is tuned to.")] = TuningSettings().success_rate,
    tuning_images: Annotated[int, Option(help="The most images to tune on.")] = TuningSettings().images,
    max_images: Annotated[int | None, Option(help="The most images to read.  [default: 3 x pairs + 300]")] = None,
    seed: SeedOption = 0,
    device: DeviceOption = "auto",
) -> None:
    """Make one set of clean and adversarial image pairs."""
    given = {key: value for key, value in {"norm": norm, "strength": strength, "eight_bit": png}.items() if value}
    settings = AttackSettings.parse(",".join([attack, *(option or ())]), **given)
    try:
        tuning = TuningSettings(success_rate=success_rate, images=tuning_images)
        sample = settings.sample(pairs) | ({} if max_images is None else {"limit": max_images})
        image_settings = ImageSettings(folder=images, labels=labels, labelled=not unlabelled, **sample)
    except ValidationError as error:
        raise InputError(explain(error)) from None

    from perturblab.vision.attacks.folder import attack_folder
    from perturblab.vision.data.png_export import claim_output

    claim_output(out, images)  # before the seconds that torch takes to load
    print_json(attack_folder(model, settings, image_settings, pairs, out, tuning, seed, str(_prepared(device, seed))))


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


@app.command()
def import_pairs(
    clean: Annotated[Path, Argument(help="A folder of images, or an array in .npy, .npz, .pt or .safetensors.")],
    adversarial: Annotated[Path, Argument(help="Their examples, under the same names or in the same order.")],
    model: ModelOption,
    out: Annotated[Path, Option("--out", "-o", help="Gets clean/ and pairs/.")],
    labels: Annotated[Path | None, Option(help="A table for a folder; an array of classes for an array.")] = None,
    unlabelled: UnlabelledOption = False,
    name: Annotated[str, Option(help="The attack's name in results.")] = "imported",
    norm: Annotated[str, Option(help="linf, l2, l1 or l0: the norm that the set's strength is given in.")] = "linf",
    device: DeviceOption = "auto",
) -> None:
    """Make a checked pair set from another tool's images or arrays."""
    from perturblab.vision.attacks import importing
    from perturblab.vision.models.load import load_classifier

    classifier = load_classifier(model, _prepared(device, 0))
    pairs = importing.import_pairs(
        classifier, clean, adversarial, out, labels=labels, labelled=not unlabelled, name=name, norm=norm
    )
    print_json(pairs.summary())


@app.command()
def robust_accuracy(
    model: ModelOption,
    images: ImagesOption,
    strength: Annotated[list[str], Option(help="Repeatable, or with commas: 0.5/255,1/255,2/255.")],
    attack: Annotated[list[str] | None, Option(help="Repeatable, as for `attack`.  [default: autoattack]")] = None,
    norm: Annotated[str, Option(help="linf, l2 or l1.")] = "linf",
    sample: Annotated[int, Option(min=1, help="How many images to measure on.")] = 100,
    labels: LabelsOption = None,
    unlabelled: UnlabelledOption = False,
    seed: SeedOption = 0,
    device: DeviceOption = "auto",
) -> None:
    """Print the accuracy under attack, a line for each attack and strength, and for the worst case."""
    from perturblab.vision.attacks import robustness
    from perturblab.vision.models.load import load_classifier

    rows = robustness.robust_accuracy(
        load_classifier(model, _prepared(device, seed)),
        images,
        ",".join(strength).split(","),
        attack or ["autoattack"],
        norm=norm,
        sample=sample,
        labels=labels,
        labelled=not unlabelled,
        seed=seed,
    )
    for row in rows:
        print_json(row.key | row.values | asdict(row.basis))


def _prepared(device: str, seed: int) -> "torch.device":
    from perturblab.core.runtime import choose_device, seed_everything
    from perturblab.vision.models.runtime import tune_process

    seed_everything(seed)
    return tune_process(choose_device(device))
