"""From a folder of images to a pair set in one call: what `perturblab attack` does."""

from pathlib import Path
from typing import Any

from perturblab.settings.vision import AttackSettings, ImageSettings, ModelSpec, TuningSettings
from perturblab.vision.data.listing import list_images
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
    for kind in ("clean", "pairs", *["png"] * attack.eight_bit):
        claim(out / kind, kind)
    listed = list_images(images, seed)

    # Imported only now, so that a wrong path is reported before the seconds that torch takes to load.
    from perturblab.core.runtime import choose_device, seed_everything
    from perturblab.vision.attacks.pairs import make_pair_set
    from perturblab.vision.attacks.table import measure
    from perturblab.vision.data.cleaning import make_clean_set
    from perturblab.vision.data.png_export import export_png
    from perturblab.vision.models.load import load_classifier

    seed_everything(seed)
    classifier = load_classifier(model, choose_device(device))
    clean = make_clean_set(listed, images, classifier, out / "clean")
    pairs = make_pair_set(classifier, clean, attack, count, out / "pairs", tuning, seed)
    if attack.eight_bit:
        export_png(pairs, out / "png")
    basis = clean.basis(pairs.attempted)
    return measure(pairs) | {
        "requested": count,
        "attempted": pairs.attempted,
        "norm": pairs.norm,
        "weights": basis.weights,
        "labels": basis.labels,
        "skipped": len(clean.skipped),
        "note": pairs.note,
    }
