"""Measure one model's robust accuracy against the strength."""

from pathlib import Path

from perturblab.core.console import run_script
from perturblab.core.results import write_rows
from perturblab.settings.load import load_settings


def main(model: str, clean: Path, results: Path) -> None:
    settings, rows = load_settings(), []
    if (wanted := settings.vision.robustness).strengths:  # otherwise there is no need to wait for torch
        from perturblab.vision.attacks.robustness import robust_accuracy
        from perturblab.vision.data.clean_set import CleanSet
        from stages.support.open_model import open_model

        rows = robust_accuracy(
            open_model(settings, model),
            CleanSet(clean),
            wanted.strengths,
            wanted.attacks,
            norm=wanted.norm,
            sample=wanted.images,
            seed=settings.seed,
            name=model,
        )
    write_rows(results, rows)


if __name__ == "__main__":
    run_script(main)
