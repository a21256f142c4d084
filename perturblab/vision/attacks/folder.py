"""From a folder of images to a pair set and its PNG files: what `perturblab attack` does."""

from pathlib import Path
from typing import Any

from perturblab.settings.vision import AttackSettings, ImageSettings, ModelSpec, TuningSettings
from perturblab.vision.data.png_export import claim_output, export_png
from perturblab.vision.data.storage import claim


def attack_folder(
    model: ModelSpec | str,
    attack: AttackSettings,
    images: ImageSettings,
    count: int,
    out: Path,
    tuning: TuningSettings = TuningSettings(),  # noqa: B008 (frozen)
    seed: int = 0,
    device: str = "auto",
) -> dict[str, Any]:
    """Write `out`/clean, `out`/pairs and, for an 8-bit attack, `out`/png. Returns the set's figures."""
    claim_output(out, images.folder)
    if attack.eight_bit:
        claim(out / "png", "png")

    # Imported only now, so that the command can report a wrong path before torch has loaded.
    from perturblab.core.runtime import choose_device
    from perturblab.vision.attacks import pairs
    from perturblab.vision.models.load import load_classifier

    classifier = load_classifier(model, choose_device(device))
    made = pairs.attack(classifier, images, attack, pairs=count, out=out, tuning=tuning, seed=seed)
    if attack.eight_bit:
        export_png(made, out / "png")
    return made.summary() | {"requested": count}
