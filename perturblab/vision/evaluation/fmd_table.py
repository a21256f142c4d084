"""The FMD paper's Tables 1 and 2: classifiers trained on its score, for a known attack and for a mixture."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from perturblab.core.results import Row
from perturblab.settings.detect import DetectorSettings, FmdSettings
from perturblab.vision.data.clean_set import CleanSet

_CV_FOLDS = 3


class Samples(NamedTuple):
    """One detector's scores of adversarial images and of their clean twins."""

    scores: np.ndarray
    adversarial: np.ndarray
    photos: np.ndarray
    attacks: np.ndarray

    def where(self, chosen: np.ndarray) -> "Samples":
        return Samples(*(column[chosen] for column in self))


def fmd_rows(
    findings: Mapping[str, Mapping[str, np.ndarray]],
    detectors: Mapping[str, DetectorSettings],
    clean: CleanSet,
    key: dict[str, str],
    seed: int,
) -> Iterator[Row]:
    """`findings` is by attack. Feature squeezing, the paper's baseline, gets a plain threshold."""
    mixtures = [[attack] for attack in findings] + ([list(findings)] if len(findings) > 1 else [])
    for name, spec in detectors.items():
        if spec.method not in {"fmd", "squeezing"}:
            continue
        method = spec.filter if isinstance(spec, FmdSettings) else spec.method
        for attacks in mixtures:
            train, test = halves(_samples(name, {attack: findings[attack] for attack in attacks}), seed)
            if len(np.unique(train.photos)) < _CV_FOLDS:
                continue
            is_mixed = len(attacks) > 1
            parts = {attack: test.where(test.attacks == attack) for attack in attacks}
            for classifier, search in _tuned(train, seed, threshold_only=method == "squeezing").items():
                for attack, part in (parts | {"mixed": test} if is_mixed else parts).items():
                    if pairs := int(part.adversarial.sum()):
                        names = key | {"attack": attack, "filter": method, "classifier": classifier}
                        yield Row("fmd_mixed" if is_mixed else "fmd", names, _figures(search, part), clean.basis(pairs))


def halves(samples: Samples, seed: int) -> tuple[Samples, Samples]:
    """Split by photo, so that an image, its other crops and its adversarial twins stay on one side."""
    photos = np.random.default_rng(seed).permutation(np.unique(samples.photos))
    training = np.isin(samples.photos, photos[: len(photos) // 2])
    return samples.where(training), samples.where(~training)


def _samples(detector: str, findings: Mapping[str, Mapping[str, np.ndarray]]) -> Samples:
    parts = [
        (found[f"{side} {detector}"], np.full(count, side == "adversarial"), found["photos"], np.full(count, attack))
        for attack, found in findings.items()
        for count in [len(found["photos"])]
        for side in ("clean", "adversarial")
    ]
    return Samples(*map(np.concatenate, zip(*parts, strict=True)))


def _tuned(train: Samples, seed: int, threshold_only: bool) -> dict[str, GridSearchCV]:
    folds = list(GroupKFold(_CV_FOLDS).split(train.scores, groups=train.photos))
    fewest = min(len(rows) for rows, _ in folds)

    def search(estimator: Any, **grid: list) -> GridSearchCV:
        return GridSearchCV(estimator, grid, cv=folds).fit(train.scores, train.adversarial)

    if threshold_only:
        return {"threshold": search(DecisionTreeClassifier(random_state=seed), max_depth=[1])}
    searches = {
        "knn": search(KNeighborsClassifier(), n_neighbors=[k for k in (1, 5, 15, 45) if k <= fewest]),
        "tree": search(DecisionTreeClassifier(random_state=seed), max_depth=[1, 2, 4, 8]),
        "forest": search(RandomForestClassifier(30, random_state=seed), max_depth=[2, 6]),
        "svm": search(make_pipeline(StandardScaler(), SVC()), svc__C=[0.3, 3, 30], svc__gamma=[0.3, 3]),
    }
    return searches | {"best": max(searches.values(), key=lambda tuned: tuned.best_score_)}


def _figures(search: GridSearchCV, test: Samples) -> dict[str, float]:
    flagged = search.predict(test.scores)
    return {
        "accuracy": float(np.mean(flagged == test.adversarial)),
        "detected": float(flagged[test.adversarial].mean()),
        "false_alarms": float(flagged[~test.adversarial].mean()),
    }
