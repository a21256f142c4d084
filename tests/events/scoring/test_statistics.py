import numpy as np
import pytest
from scipy.stats import bootstrap, ttest_rel

from perturblab.events.scoring.statistics import holm, paired_test


def tallies(credit):
    """One predicted and one gold argument a document, so that F1 is the mean credit."""
    credit = np.atleast_2d(credit)
    return np.stack([credit, np.ones_like(credit), np.ones_like(credit)], axis=-1)


def test_one_run_each_agrees_with_scipy():
    rng = np.random.default_rng(0)
    second = rng.uniform(0.2, 0.8, 300)
    first = second + rng.normal(0.004, 0.05, 300)
    result = paired_test(tallies(first), tallies(second), 5000, 0)
    expected = bootstrap((first - second,), np.mean, method="percentile", rng=0).confidence_interval
    assert (result["difference_low"], result["difference_high"]) == pytest.approx(tuple(expected), abs=4e-4)
    assert result["p_value"] == pytest.approx(ttest_rel(first, second).pvalue, abs=0.03)


def test_the_luck_of_training_widens_the_interval_by_its_standard_error():
    luck = np.linspace(0.4, 0.6, 10)
    result = paired_test(tallies(luck[:, None] * np.ones(20)), tallies(np.full(20, 0.48)), 5000, 0)
    assert result["difference_high"] - result["difference_low"] == pytest.approx(
        2 * 1.96 * luck.std(ddof=1) / 10**0.5, rel=0.04
    )
    assert result["p_value"] > 0.05


def test_equal_systems_seldom_differ():
    rng = np.random.default_rng(0)

    def system():
        return tallies(rng.normal(0.5, 0.02, (3, 1)) + rng.normal(0, 0.15, (3, 60)))

    assert sum(paired_test(system(), system(), 200, 0)["p_value"] < 0.05 for _ in range(100)) <= 10


def test_holm_worked_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert holm([]) == []
