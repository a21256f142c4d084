"""Gather one track's results into metrics, tables and plots."""

from pathlib import Path

from perturblab.core.console import run_script
from perturblab.core.results import read_rows
from perturblab.report.tables.export import write_tables
from perturblab.settings.load import load_settings
from stages.results import result_files


def main(track: str, results: Path, metrics: Path, readable: Path) -> None:
    settings = load_settings()
    rows = [row for name in result_files(settings, track) for row in read_rows(results / name)]
    write_tables(rows, track, settings.model_dump(mode="json"), metrics, readable)


if __name__ == "__main__":
    run_script(main)
