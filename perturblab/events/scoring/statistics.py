"""From tallies to rates, their spread over runs, intervals, and a paired test between two systems."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Tallies = NDArray[np.float64]
"""Of shape (runs, documents, 3): the credit earned, and how many things were predicted and gold."""

TEST_RESAMPLES = 10_000


def rates(tallies: Tallies) -> dict[str, float]:
    """The means over runs and, of several, the sample standard deviation of F1."""
    totals = tallies.sum(axis=1)
    credit, predicted, gold = totals.T
    by_run = {"precision": credit / np.maximum(predicted, 1), "recall": credit / np.maximum(gold, 1), "f1": _f1(totals)}
    spread = {"f1_sd": float(by_run["f1"].std(ddof=1))} if len(totals) > 1 else {}
    return {name: float(values.mean()) for name, values in by_run.items()} | spread


def interval(tallies: Tallies, resamples: int, seed: int) -> dict[str, float]:
    low, high = np.percentile(_resampled_f1([tallies], resamples, seed), [2.5, 97.5]).tolist()
    return {"f1_low": low, "f1_high": high}


def paired_test(first: Tallies, second: Tallies, resamples: int, seed: int) -> dict[str, float]:
    """By how much `first` leads in mean F1, with its 95% interval and two-sided p, from a paired bootstrap."""
    resamples = resamples or TEST_RESAMPLES
    leads = np.subtract(*_resampled_f1([first, second], resamples, seed)).round(12)
    low, high = np.percentile(leads, [2.5, 97.5]).tolist()
    other_side = min(int((leads <= 0).sum()), int((leads >= 0).sum()))
    p = min(1.0, 2 * (other_side + 1) / (resamples + 1))
    return {
        "difference": rates(first)["f1"] - rates(second)["f1"],
        "difference_low": low,
        "difference_high": high,
        "p_value": p,
    }


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjustment, for reading several tests together."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return [min(1.0, float(p)) for p in adjusted]


def _resampled_f1(systems: Sequence[Tallies], resamples: int, seed: int) -> NDArray[np.float64]:
    """Each system's mean F1 in each resample: the same documents for all, and each system's own draw of its runs.

    Of n runs, n - 1 are drawn: drawing n would understate the variance between them by (n - 1) / n.
    """
    of_documents, of_runs = np.random.default_rng(seed), np.random.default_rng([seed, 1])
    count = systems[0].shape[1]
    totals = [np.empty((resamples, len(tallies), 3)) for tallies in systems]
    for resample in range(resamples):
        weights = np.bincount(of_documents.integers(count, size=count), minlength=count).astype(float)
        for total, tallies in zip(totals, systems, strict=True):
            total[resample] = weights @ tallies
    means = []
    for by_run in map(_f1, totals):
        runs = by_run.shape[1]
        drawn = of_runs.integers(runs, size=(resamples, max(1, runs - 1)))
        means.append(np.take_along_axis(by_run, drawn, axis=1).mean(axis=1))
    return np.array(means)


def _f1(totals: NDArray[np.float64]) -> NDArray[np.float64]:
    """Zero where nothing was counted, as there is then no credit either."""
    return 2 * totals[..., 0] / np.maximum(totals[..., 1] + totals[..., 2], 1)
