"""Make one model's pair set for one attack."""

from pathlib import Path

from perturblab.core.console import run_script
from perturblab.core.results import write_rows
from perturblab.core.runtime import choose_device
from perturblab.settings.load import load_settings
from perturblab.vision.attacks.pairs import make_pair_set
from perturblab.vision.attacks.table import attack_row
from perturblab.vision.data.clean_set import CleanSet
from perturblab.vision.models.load import load_classifier


def main(model: str, attack: str, clean: Path, out: Path, results: Path) -> None:
    settings = load_settings()
    vision = settings.vision
    classifier = load_classifier(vision.models[model], choose_device(settings.device))
    count = vision.models[model].pairs
    pairs = make_pair_set(classifier, CleanSet(clean), vision.attacks[attack], count, out, vision.tuning, settings.seed)
    write_rows(results, [attack_row(model, attack, pairs)])


if __name__ == "__main__":
    run_script(main)
