"""Turn the corpus into a table of the events that a model finds in it."""

from pathlib import Path

from perturblab.core.console import progress, run_script
from perturblab.events.data.formats import read_records
from perturblab.events.models.extractor import Extractor
from perturblab.events.results.table import write_table
from perturblab.settings.load import load_settings


def main(name: str, corpus: Path, json_lines: Path, csv: Path) -> None:
    settings = load_settings()
    extractor = Extractor.load(settings.events.extractions[name].model, settings.device)
    found = progress(extractor.extract_records(read_records(corpus)), "extracting")
    write_table(found, extractor.schema, json_lines, csv)


if __name__ == "__main__":
    run_script(main)
