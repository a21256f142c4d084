"""Score one trained model on its data set's test split."""

import json
from pathlib import Path

from perturblab.core.console import run_script
from perturblab.core.results import write_rows
from perturblab.events.data.formats import read_labelled, write_records
from perturblab.events.results.evaluation import evaluate
from perturblab.settings.load import load_settings


def main(name: str, seed: int, data: Path, model: Path, predictions: Path, results: Path) -> None:
    settings = load_settings()
    test, card = list(read_labelled(data / "test.jsonl")), json.loads((data / "card.json").read_bytes())
    key = {"dataset": data.name, "system": name, "seed": str(seed)}
    predicted, rows = evaluate(model, test, key, card, settings.events.resamples, settings.device)
    write_records(predictions, predicted)
    write_rows(results, rows)


if __name__ == "__main__":
    run_script(main)
