"""Turn the corpus into a table of the events that a model finds in it. A refresh reads only the new articles."""

from pathlib import Path

from perturblab.core.console import progress, run_script
from perturblab.events.data.formats import read_records, write_records
from perturblab.events.models.extractor import Extractor
from perturblab.events.models.remembered import extract_remembered
from perturblab.events.models.tuning import tune_process
from perturblab.events.results.table import write_table
from perturblab.settings.load import load_settings

ANSWERS = Path("work/cache/extracted")


def main(name: str, corpus: Path, articles: Path, json_lines: Path, csv: Path) -> None:
    settings = load_settings()
    tune_process()
    entry, plugins = settings.events.extractions[name], settings.events.named_plugins()
    device = "cpu" if entry.int8 else settings.device
    extractor = Extractor.load(entry.model, device, threshold=entry.threshold, int8=entry.int8, plugins=plugins)
    total = sum(1 for _ in read_records(corpus))
    found = extract_remembered(extractor, entry.model, read_records(corpus), ANSWERS / f"{name}.sqlite")
    write_records(articles, progress(found, "extracting", total))
    write_table(read_records(articles), extractor.schema, json_lines, csv)


if __name__ == "__main__":
    run_script(main)
