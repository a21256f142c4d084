"""Test each system against the others, on the same texts and over its seeds."""

from pathlib import Path

from perturblab.core.console import run_script
from perturblab.core.results import Row, read_rows, write_rows
from perturblab.events.results.significance import System, significance_rows
from perturblab.settings.load import load_settings


def main(data: Path, predictions: Path, results: Path, out: Path) -> None:
    """RESULTS holds the rows of the evaluate stages, which say what each model stands on."""
    settings = load_settings()
    events = settings.events

    def system(models: list[str], stage: str) -> System:
        basis = read_rows(results / stage / f"{models[0]}.json")[0].basis
        return System([predictions / f"{model}.jsonl" for model in models], basis)

    rows: list[Row] = []
    for dataset in settings.labels.datasets:
        systems = {
            name: system([f"{name}-{dataset}-{seed}" for seed in events.seeds], "evaluate") for name in events.systems
        }
        transfers = [name for name, transfer in events.transfers.items() if transfer.dataset == dataset]
        systems |= {name: system([name], "evaluate_transfer") for name in transfers}
        rows += significance_rows(dataset, data / dataset / "test.jsonl", systems)
    write_rows(out, rows)


if __name__ == "__main__":
    run_script(main)
