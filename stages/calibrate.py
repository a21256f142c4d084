"""Measure on a model's clean images what all its attacks share: maps, strengths and detector signals."""

from pathlib import Path

from perturblab.core.console import run_script
from perturblab.settings.load import load_settings
from stages.open_bench import open_bench


def main(model: str, clean: Path, clean_scores: Path) -> None:
    bench = open_bench(load_settings(), model, clean)
    bench.measure_clean()
    bench.save(clean_scores)


if __name__ == "__main__":
    run_script(main)
