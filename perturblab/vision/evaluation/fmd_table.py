"""The FMD paper's Tables 1 and 2: classifiers trained on its score, for a known attack and for a mixture."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from perturblab.core.results import Basis, Row

_CV_FOLDS = 3


class PairScores(NamedTuple):
    """One detector's scores of adversarial images and of their clean twins."""

    scores: np.ndarray
    adversarial: np.ndarray
    photos: np.ndarray
    attacks: np.ndarray

    def where(self, chosen: np.ndarray) -> "PairScores":
        return PairScores(*(column[chosen] for column in self))


def fmd_rows(
    image_scores: Iterable[Mapping[str, Any]],
    method: str,
    attacks: list[str],
    basis: Basis,
    key: dict[str, str],
    seed: int,
) -> Iterator[Row]:
    """From one detector's per-image scores. `method` is FMD's filter, or `squeezing`, which gets a plain threshold."""
    scored = [row for row in image_scores if row["kind"] == "adversarial"]
    for mixture in [[attack] for attack in attacks] + [attacks] * (len(attacks) > 1):
        samples = _samples(scored, mixture)
        if len(np.unique(samples.photos)) < 2 * _CV_FOLDS:
            continue
        train, test = halves(samples, seed)
        is_mixed = len(mixture) > 1
        parts = {attack: test.where(test.attacks == attack) for attack in mixture}
        for classifier, search in _tuned(train, seed, threshold_only=method == "squeezing").items():
            for attack, part in (parts | {"mixed": test} if is_mixed else parts).items():
                if pairs := int(part.adversarial.sum()):
                    names = key | {"attack": attack, "filter": method, "classifier": classifier}
                    yield Row(
                        "fmd_mixed" if is_mixed else "fmd", names, _figures(search, part), replace(basis, samples=pairs)
                    )


def halves(samples: PairScores, seed: int) -> tuple[PairScores, PairScores]:
    """Split by photo, so that an image, its other crops and its adversarial twins stay on one side."""
    photos = np.random.default_rng(seed).permutation(np.unique(samples.photos))
    training = np.isin(samples.photos, photos[: len(photos) // 2])
    return samples.where(training), samples.where(~training)


def _samples(scored: list[Mapping[str, Any]], attacks: list[str]) -> PairScores:
    cells = [
        (row[column], column == "score", int(row["photo"]), attack)
        for attack in attacks
        for column in ("clean_score", "score")
        for row in scored
        if row["attack"] == attack
    ]
    scores, adversarial, photos, names = zip(*cells, strict=True) if cells else [()] * 4
    return PairScores(np.array(scores, np.float32)[:, None], np.array(adversarial), np.array(photos), np.array(names))


def _tuned(train: PairScores, seed: int, threshold_only: bool) -> dict[str, GridSearchCV]:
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


def _figures(search: GridSearchCV, test: PairScores) -> dict[str, float]:
    flagged = search.predict(test.scores)
    return {
        "accuracy": float(np.mean(flagged == test.adversarial)),
        "detected": float(flagged[test.adversarial].mean()),
        "false_alarms": float(flagged[~test.adversarial].mean()),
    }
