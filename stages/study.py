"""The layer and OSPA studies of Score-CAM with weighted noise, on the models chosen for them."""

from pathlib import Path

from perturblab.core.console import run_script
from perturblab.core.results import Row, write_rows
from perturblab.settings.detect import attack_names, selects
from perturblab.settings.load import load_settings


def main(model: str, clean: Path, pairs: Path, clean_scores: Path, results: Path) -> None:
    settings = load_settings()
    study = settings.detect.study
    rows: list[Row] = []
    if selects(study.models, settings.vision, model):  # the other models need not wait for torch
        from perturblab.vision.evaluation.studies import layer_study, ospa_study
        from perturblab.vision.evaluation.trial import Trial
        from stages.open_bench import open_bench

        bench = open_bench(settings, model, clean, clean_scores)
        for attack in attack_names(study.attacks, settings.vision, "bim_linf", "pgd_l2"):
            trial = Trial(bench, pairs / attack, {"model": model, "attack": attack}, study.pairs)
            rows += [*layer_study(trial), *ospa_study(trial)]
    write_rows(results, rows)


if __name__ == "__main__":
    run_script(main)
