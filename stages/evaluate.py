"""Score one trained model on its data set's test split, and sort its errors."""

import json
from pathlib import Path

from perturblab.core.console import run_script
from perturblab.core.files import write_json_lines
from perturblab.core.results import write_rows
from perturblab.events.data.formats import read_labelled, write_records
from perturblab.events.models.extractor import Extractor
from perturblab.events.models.tuning import tune_process
from perturblab.events.results.evaluation import evaluate
from perturblab.events.training.seen import Seen
from perturblab.settings.load import load_settings


def main(
    name: str, seed: int, data: Path, model: Path, predictions: Path, results: Path, errors: Path | None = None
) -> None:
    settings = load_settings()
    test, card = list(read_labelled(data / "test.jsonl")), json.loads((data / "card.json").read_bytes())
    key = {"dataset": data.name, "system": name, "seed": str(seed)}
    tune_process()
    extractor = Extractor.load(model, settings.device, plugins=settings.events.named_plugins())
    evaluation = evaluate(extractor, Seen.read(model), test, key, card, settings.events.resamples)
    write_records(predictions, evaluation.predicted)
    if errors:
        write_json_lines(errors, evaluation.errors)
    write_rows(results, evaluation.rows)


if __name__ == "__main__":
    run_script(main)
