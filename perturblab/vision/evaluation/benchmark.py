"""Every detector against every attack, in one call."""

import logging
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError

from perturblab.core.errors import InputError, explain
from perturblab.core.files import write_csv
from perturblab.core.fingerprints import fingerprint
from perturblab.core.results import Row
from perturblab.settings.attacks import ATTACKS, STANDARD, AttackSettings, named_attacks
from perturblab.settings.detect import AdaptiveSettings, SampleSizes
from perturblab.vision.attacks.attacker import NotApplicableError
from perturblab.vision.attacks.base import Attack
from perturblab.vision.attacks.pairs import attack
from perturblab.vision.data.clean_set import CleanSet
from perturblab.vision.data.cleaning import Images, Labels, clean_set
from perturblab.vision.data.pair_set import PairSet
from perturblab.vision.data.storage import claim, write_header
from perturblab.vision.detectors.cache import ImageCache
from perturblab.vision.detectors.lookup import DetectorChoice, build_detector, named_detectors
from perturblab.vision.evaluation.adaptive import AdaptiveAttack
from perturblab.vision.evaluation.leaderboard import SCORE_COLUMNS, Evaluation
from perturblab.vision.evaluation.ranking import ranking_rows
from perturblab.vision.evaluation.samples import BenchmarkImages
from perturblab.vision.models.classifier import Classifier
from perturblab.vision.models.load import Model, load_classifier
from perturblab.vision.models.runtime import seeded

logger = logging.getLogger(__name__)

AttackChoice = str | Path | AttackSettings | PairSet | type[Attack] | Attack
"""A name and options, as in `apgd,strength=4/255`; `standard`; a pair set or its folder; or an Attack or its class."""
_EDIT_IMAGES = 100


class Leaderboard(list[dict[str, Any]]):
    """A dict for each attack and detector. The other tables are lists of dicts too."""

    def __init__(self, rows: Iterable[Row], scores: Iterable[dict[str, Any]]) -> None:
        self.rows, self.scores = list(rows), list(scores)
        super().__init__(self._table("detectors"))
        self.ranking, self.edits, self.roc = map(self._table, ("ranking", "edits", "roc"))
        self.adaptive, self.adaptive_budgets = map(self._table, ("adaptive", "adaptive_budgets"))

    def save(self, folder: str | Path) -> None:
        """Write leaderboard.csv, scores.csv and a file for each other table that has rows."""
        folder = _claimed(Path(folder))
        for name in ("leaderboard", "ranking", "edits", "roc", "adaptive", "adaptive_budgets"):
            if table := getattr(self, name, self):
                write_csv(folder / f"{name}.csv", list(dict.fromkeys(key for line in table for key in line)), table)
            else:
                (folder / f"{name}.csv").unlink(missing_ok=True)  # of an earlier run
        write_csv(folder / "scores.csv", SCORE_COLUMNS, self.scores)

    def _table(self, name: str) -> list[dict[str, Any]]:
        return [row.key | row.values | asdict(row.basis) | {"note": row.note} for row in self.rows if row.table == name]


def benchmark(
    model: Model,
    images: Images | None = None,
    attacks: AttackChoice | Iterable[AttackChoice] | Mapping[str, AttackChoice] = "standard",
    detectors: DetectorChoice | Iterable[DetectorChoice] | Mapping[str, DetectorChoice] = "fusion",
    *,
    pairs: int = 100,
    labels: Labels | None = None,
    labelled: bool = True,
    limit: int = 2000,
    tuning_share: float = 0.2,
    tuning_images: int = 100,
    clean_images: int = 200,
    control_pairs: int = 100,
    edit_images: int | None = None,
    adaptive: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: torch.device | str | None = None,
    out: str | Path | None = None,
) -> Leaderboard:
    """Fit each detector on clean images kept apart, and test it on the others and on each attack's pairs.

    Without `images`, the clean images are those of the first pair set. Harmless edits are made on `edit_images` images:
    by default 100 with the standard suite, and otherwise none. `out` gets the tables, and lets the same call resume.
    `adaptive`, such as {"images": 40, "strength": 8 / 255}, also attacks each detector with full knowledge of it.
    """
    chosen = attacks_by_name(attacks)
    if edit_images is None:
        edit_images = _EDIT_IMAGES * (STANDARD.keys() <= chosen.keys())
    counts = {"tuning_images": tuning_images, "clean_images": clean_images, "control_pairs": control_pairs}
    try:
        sizes = SampleSizes(**counts, edit_images=edit_images)
        adaptive_settings = None if adaptive is None else AdaptiveSettings(**adaptive)
    except ValidationError as error:
        raise InputError(explain(error)) from None
    folder = None if out is None else _claimed(Path(out))
    classifier = load_classifier(model, device)
    with seeded(seed, classifier.device):  # built first, so that a wrong name is refused before the attacks
        built = {name: build_detector(classifier, choice) for name, choice in named_detectors(detectors).items()}
    if images is None:
        images = next((one.clean for one in chosen.values() if isinstance(one, PairSet)), None)
    if images is None:
        raise InputError("give clean images, or a pair set among the attacks")
    sampling = {"labels": labels, "labelled": labelled, "limit": limit, "tuning_share": tuning_share, "seed": seed}
    clean = clean_set(classifier, images, folder and folder / "clean", **sampling)  # type: ignore[arg-type]
    pair_sets = pair_sets_of(classifier, clean, chosen, pairs, seed, folder and folder / "pairs")
    most, for_fitting = max(map(len, pair_sets.values())), any(one.needs_fit for one in built.values())
    benchmark_images = BenchmarkImages(classifier, clean, pair_sets, sizes, most, seed, for_fitting)
    cache = ImageCache.for_model(classifier, *[folder / "cache.npz"] if folder else [])
    rows, scores = list[Row](), list[dict[str, Any]]()
    for name, detector in built.items():
        logger.info("detector %s", name)
        try:
            with seeded(seed, classifier.device):
                evaluation = Evaluation(detector, benchmark_images, cache)
                rows += evaluation.rows({}, name)
                scores += evaluation.image_scores(name)
                if adaptive_settings:
                    aware = AdaptiveAttack(evaluation, adaptive_settings)
                    rows += aware.rows({"detector": name})
                    if folder:
                        aware.save(folder / "adaptive" / _file_name(name))
        finally:
            vars(detector).pop("image_cache", None)
            if folder:
                cache.write(folder / "cache.npz", unused=True)
    board = Leaderboard([*rows, *ranking_rows(rows)], scores)
    if folder:
        board.save(folder)
    return board


def pair_sets_of(
    model: Classifier, clean: CleanSet, attacks: Mapping[str, Any], pairs: int, seed: int, folder: Path | None = None
) -> dict[str, PairSet]:
    """Run the attacks that are not pair sets yet. A family of the suite that this model rules out is left out."""
    made = {}
    for name, choice in attacks.items():
        logger.info("attack %s", name)
        try:
            if not isinstance(choice, PairSet):
                choice = attack(model, clean, choice, pairs=pairs, seed=seed, out=folder and folder / _file_name(name))
            made[name] = choice
        except NotApplicableError as error:
            if name not in STANDARD:
                raise
            logger.warning("left out %s: %s", name, error)
    if not made:
        raise NotApplicableError("none of these attacks applies to this model")
    return made


def attacks_by_name(attacks: Any) -> dict[str, Any]:
    """Each under the name that its rows get. Names, options and folders are checked before any attack runs."""
    named: dict[str, Any] = {}
    if isinstance(attacks, Mapping):
        for name, choice in attacks.items():
            found = _expanded(choice)
            named |= found if len(found) > 1 else dict.fromkeys([name], *found.values())
    else:
        for choice in (
            attacks if isinstance(attacks, Iterable) and not isinstance(attacks, str | AttackSettings) else [attacks]
        ):
            for name, one in _expanded(choice).items():
                named[name if named.get(name, one) == one else f"{name}_{len(named) + 1}"] = one
    if not named:
        raise InputError("name at least one attack")
    return named


def _expanded(choice: AttackChoice) -> dict[str, Any]:
    if isinstance(choice, Path) or (isinstance(choice, str) and _names_pairs(choice)):
        choice = PairSet(choice)
    if isinstance(choice, PairSet):
        return {choice.name: choice}
    if not isinstance(choice, str | AttackSettings):
        return {(choice if isinstance(choice, type) else type(choice)).__name__: choice}
    found = named_attacks([choice]) if isinstance(choice, str) else {choice.method: choice}
    for settings in found.values():
        settings.check_plugins()
    return found


def _file_name(name: str) -> str:
    return name if re.fullmatch(r"\w+", name) else f"{re.split(r'[^A-Za-z0-9_]', name)[0]}-{fingerprint(name)[:8]}"


def _names_pairs(text: str) -> bool:
    """An attack's name comes before a folder that is called the same."""
    headers = Path(text, "pairs.json"), Path(text, "pairs", "pairs.json")
    return text not in ("standard", *ATTACKS.builtins) and any(map(os.path.isfile, headers))


def _claimed(folder: Path) -> Path:
    claim(folder, "benchmark")
    write_header(folder, "benchmark", {})
    return folder
