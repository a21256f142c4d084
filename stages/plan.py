"""Write out what each detector stage reads of the settings, so that a setting reruns only those that it can affect."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from perturblab.core.console import run_script
from perturblab.core.files import atomic_path, write_json
from perturblab.settings.detect import DetectorSettings, SampleSizes, attack_names, selects
from perturblab.settings.load import Settings, load_settings


def main(out: Path) -> None:
    settings = load_settings()
    with atomic_path(out) as draft:
        draft.mkdir()
        for model in settings.vision.models:
            for name, plan in plans(settings, model):
                write_json(draft / model / f"{name}.json", plan)


def plans(settings: Settings, model: str) -> Iterator[tuple[str, Any]]:
    detect, vision, seed = settings.detect, settings.vision, settings.seed
    sizes = detect.model_dump(include=set(SampleSizes.model_fields))
    yield "images", {"attacks": list(vision.attacks), "sizes": sizes, "pairs": vision.models[model].pairs, "seed": seed}
    maps = {}
    for name, given in detect.detectors.items():
        detector = detect.completed(given, model, seed)
        options = {key: value for key, value in detector.options.items() if key in ("cam", "layer", "exact", "masks")}
        maps[name] = options if detector.method == "cam" else None
        yield f"detectors/{name}", {"detector": detector.model_dump(), "paper_name": given.paper_name(name)}
    yield "maps", maps
    study = {
        "attacks": attack_names(detect.study.attacks, vision, "bim_linf", "pgd_l2"),
        "options": detect.completed(DetectorSettings(method="score_cam_wn"), model, seed).options,
        "study": detect.study.model_dump(exclude={"models", "attacks"}),
    }
    yield "study", study if selects(detect.study.models, vision, model) else None
    adaptive = detect.adaptive.model_dump(exclude={"models"})
    yield "adaptive", adaptive if selects(detect.adaptive.models, vision, model) else None


if __name__ == "__main__":
    run_script(main)
