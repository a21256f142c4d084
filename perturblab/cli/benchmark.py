"""`perturblab benchmark` and `perturblab cam`."""

import logging
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option
from typer.core import TyperCommand

from perturblab.core.console import new_app, print_json
from perturblab.core.errors import InputError
from perturblab.settings.attacks import parse_choice
from perturblab.settings.detect import NAMED_DETECTORS

logger = logging.getLogger(__name__)
app = new_app()

Model = Annotated[str, Option(help="A timm, torchvision or Hugging Face name, or a .yaml file for your own model.")]
Device = Annotated[str, Option(help="auto, cpu, mps, cuda or cuda:N.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1)]
Attacks = Annotated[
    list[str] | None,
    Option(help="Names, as in apgd,strength=4/255; module:Class; or folders of pairs.  [default: standard]"),
]
_RANKED_BY = ("mean_detected_5", "worst_detected_5", "mean_auroc", "worst_edit_flagged_5")


class WithLists(TyperCommand):
    """Reads `--attack a b` as `--attack a --attack b`, and likewise `--detector`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words, option = list[str](), ""
        for word in args:
            if word.startswith("-"):
                option = word
            elif option in ("--attack", "--detector") and words[-1] != option:
                words.append(option)
            words.append(word)
        return super().parse_args(ctx, words)


def _options(text: str) -> dict[str, Any]:
    return {key: value for key, value in parse_choice(f",{text}").items() if key != "method"}


def start_on(device: str) -> Any:
    """The device, with this process tuned for it."""
    from perturblab.core.runtime import choose_device
    from perturblab.vision.models.runtime import tune_process

    return tune_process(choose_device(device))


@app.command(cls=WithLists)
def benchmark(
    model: Model,
    images: Annotated[Path | None, Option(help="Class folders, a folder with a labels file, or unlabelled.")] = None,
    attack: Attacks = None,
    detector: Annotated[
        list[str] | None,
        Option(help=f"{', '.join(NAMED_DETECTORS)}, all, or module:Class,option=1.  [default: fusion]"),
    ] = None,
    pairs: Annotated[int, Option(min=1, help="How many pairs each attack makes.")] = 100,
    out: Annotated[Path | None, Option("--out", "-o", help="Gets CSV and LaTeX. The same command resumes.")] = None,
    labels: Annotated[Path | None, Option(help="A table of file names and labels.")] = None,
    unlabelled: Annotated[bool, Option("--unlabelled", help="Use the model's predictions as labels.")] = False,
    max_images: Annotated[int, Option(min=1, help="The most images to read.")] = 2000,
    tuning_share: Annotated[float, Option(help="The share of photos kept apart for fitting.")] = 0.2,
    tuning_images: Annotated[int, Option(min=1, help="The most images that a detector is fitted on.")] = 100,
    clean_images: Annotated[int, Option(min=0, help="The fewest images that false alarms are measured on.")] = 200,
    control_pairs: Annotated[int, Option(min=0, help="Pairs that get a twin with random noise.")] = 100,
    edit_images: Annotated[int | None, Option(min=0, help="Images for harmless edits.  [100 with standard]")] = None,
    adaptive: Annotated[
        str | None, Option(help="Attack each detector knowingly too, as in images=40,strength=8/255,steps=50.")
    ] = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Print {attack, detector, auroc, detected_5, ...} for each attack and detector."""
    from perturblab.vision.evaluation.benchmark import benchmark

    board = benchmark(
        model,
        images,
        attack or "standard",
        detector or "fusion",
        pairs=pairs,
        labels=labels,
        labelled=not unlabelled,
        limit=max_images,
        tuning_share=tuning_share,
        tuning_images=tuning_images,
        clean_images=clean_images,
        control_pairs=control_pairs,
        edit_images=edit_images,
        adaptive=None if adaptive is None else _options(adaptive),
        seed=seed,
        device=start_on(device),
        out=out,
    )
    if out:
        from perturblab.report.tables.export import write_for_papers

        write_for_papers(board.rows, out / "tables", optional=("edits", "adaptive", "adaptive_budgets"))
    for line in board:
        print_json(line)
    for line in board.adaptive:
        print_json({"attack": "adaptive"} | line)
    for line in board.ranking:
        figures = ", ".join(f"{name} {line[name]:.2f}" for name in _RANKED_BY if name in line)
        logger.info("%d. %s: %s (%s)", line["rank"], line["detector"], figures, line["note"])


@app.command()
def cam(
    image: Annotated[Path, Argument(help="An image file.")],
    model: Model,
    out: Annotated[Path, Option("--out", "-o", help="The picture to write, such as map.png.")],
    method: Annotated[Literal["grad_cam", "score_cam"], Option("--method", "--cam")] = "grad_cam",
    label: Annotated[str | None, Option("--class", help="A class name or index.  [default: the predicted]")] = None,
    layer: Annotated[str | None, Option(help="A layer's name.  [default: the model's last resolution]")] = None,
    sampled: Annotated[bool, Option("--sampled", help="Estimate most of Score-CAM's weights.")] = False,
    device: Device = "auto",
) -> None:
    """Draw a class activation map over the image, as the model sees it."""
    if out.exists() and image.exists() and out.samefile(image):
        raise InputError("the map would replace the image; choose another file", out)
    from perturblab.vision.cams.draw import draw_cam
    from perturblab.vision.models.load import load_classifier

    print_json(draw_cam(load_classifier(model, start_on(device)), image, out, method, label, layer, not sampled))
