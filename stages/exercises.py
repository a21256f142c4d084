"""Merge the labelled articles' mentions into a table of real exercises."""

from pathlib import Path

from perturblab.core.console import run_script
from perturblab.events.exercises import ExerciseTable
from perturblab.settings.load import load_settings


def main(out: Path) -> None:
    ExerciseTable.of(load_settings().exercises.labels).write(out)


if __name__ == "__main__":
    run_script(main)
