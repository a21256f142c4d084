"""Run every detector on one pair set."""

from pathlib import Path

from perturblab.core.console import run_script
from perturblab.core.results import write_rows
from perturblab.settings.load import load_settings
from perturblab.vision.evaluation.arrays import write_arrays
from perturblab.vision.evaluation.findings import findings
from perturblab.vision.evaluation.trial import Trial
from stages.open_bench import open_bench


def main(model: str, attack: str, clean: Path, pairs: Path, clean_scores: Path, scores: Path, results: Path) -> None:
    trial = Trial(open_bench(load_settings(), model, clean, clean_scores), pairs, {"model": model, "attack": attack})
    write_rows(results, [*trial.leaderboard(), *trial.cam_table()])
    write_arrays(scores, findings(trial))


if __name__ == "__main__":
    run_script(main)
