"""Make one model's pair set for one attack."""

from pathlib import Path

from perturblab.core.console import run_script
from perturblab.core.results import write_rows
from perturblab.settings.load import load_settings
from perturblab.vision.attacks.pairs import attack
from perturblab.vision.data.clean_set import CleanSet
from stages.support.open_model import open_model


def main(model: str, name: str, clean: Path, out: Path, results: Path) -> None:
    settings = load_settings()
    vision, classifier = settings.vision, open_model(settings, model)
    count, method = vision.models[model].pairs, vision.attacks[name]
    pairs = attack(classifier, CleanSet(clean), method, pairs=count, out=out, tuning=vision.tuning, seed=settings.seed)
    write_rows(results, [pairs.row(model, name)])


if __name__ == "__main__":
    run_script(main)
