import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perturblab.vision.attacks.tuning import Search, cut_off

LADDER = (2 ** np.arange(0, 10.1, 0.25)).tolist()


@given(st.lists(st.floats(0.5, 1000), min_size=1, max_size=60), st.floats(0.3, 1), st.booleans())
def test_the_search_finds_the_rung_that_trying_everything_finds(thresholds, target, monotone):
    thresholds = np.array(thresholds)
    search = Search(lambda rows, strength: thresholds[rows] <= strength, len(thresholds), 4, monotone=monotone)
    needed = max(1, round(target * len(thresholds)))
    expected = next(strength for strength in LADDER if np.sum(thresholds <= strength) >= needed)
    assert search.weakest(LADDER, needed) == pytest.approx((expected, np.mean(thresholds <= expected)))


@pytest.mark.parametrize("seed", range(5))
def test_few_trials_an_image(seed):
    thresholds = np.random.default_rng(seed).lognormal(np.log(12), 0.8, 100)
    tried = []
    search = Search(lambda rows, strength: tried.extend(rows) or thresholds[rows] <= strength, 100, 4, monotone=True)
    search.weakest(LADDER, 90)
    assert len(tried) < 260  # plain bisection makes 600


def test_a_target_out_of_reach_gives_the_start_of_the_plateau():
    search = Search(lambda rows, strength: rows < min(60, 2 * strength) + (strength > 500), 100, 4, monotone=False)
    assert search.weakest(LADDER, 90, [4096]) == pytest.approx((32, 0.6))


@pytest.mark.parametrize("first", [800, 1500])
def test_a_robust_model_is_attacked_beyond_the_ladder(first):
    search = Search(lambda rows, strength: first + 4 * rows <= strength, 100, 4, monotone=True)
    assert search.weakest(LADDER, 90, [2048, 4096]) == (2048, 1)


def test_cut_off_of_a_minimising_attack():
    sizes = np.array([3, 1, np.inf, 2, 4])
    assert cut_off(sizes, 3) == (3, 0.6)
    assert cut_off(sizes, 5) == (4, 0.8)
