"""Split one data set into train, dev and test, and write its data card."""

from pathlib import Path

from perturblab.core.console import run_script
from perturblab.core.files import atomic_path, write_json
from perturblab.core.results import write_rows
from perturblab.events.data.card import card, card_rows, warn_of_unlearnable
from perturblab.events.data.datasets import split_dataset
from perturblab.events.data.formats import write_records
from perturblab.events.data.schema import write_schema
from perturblab.settings.load import load_settings


def main(name: str, out: Path, results: Path) -> None:
    settings = load_settings()
    labels = settings.labels
    labels.require_corrections_used()
    corrections = labels.corrections if labels.takes_corrections(name) else None
    dataset = split_dataset(labels.datasets[name], labels.split, settings.seed, corrections)
    warn_of_unlearnable(dataset.splits["train"], labels.datasets[name].path)
    with atomic_path(out) as draft:
        for split, records in dataset.splits.items():
            write_records(draft / f"{split}.jsonl", records)
        write_schema(draft / "schema.jsonl", dataset.schema)
        write_json(draft / "card.json", card(dataset))
    write_rows(results, card_rows(name, dataset))


if __name__ == "__main__":
    run_script(main)
