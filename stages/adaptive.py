"""Attack each detector with full knowledge of it, on the models chosen for that."""

from pathlib import Path

from perturblab.core.console import run_script
from perturblab.core.results import Row, write_rows
from perturblab.settings.detect import selects
from perturblab.settings.load import load_settings


def main(model: str, clean: Path, clean_scores: Path, results: Path) -> None:
    settings = load_settings()
    rows: list[Row] = []
    if selects(settings.detect.adaptive.models, settings.vision, model):  # the other models need not wait for torch
        from perturblab.vision.evaluation.adaptive import adaptive_rows
        from stages.open_bench import open_bench

        rows += adaptive_rows(open_bench(settings, model, clean, clean_scores), {"model": model})
    write_rows(results, rows)


if __name__ == "__main__":
    run_script(main)
