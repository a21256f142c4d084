import csv

import numpy as np
import pytest

import perturblab as pl
from perturblab.settings.detect import AdaptiveSettings
from perturblab.vision.data.pair_set import PairSet
from perturblab.vision.detectors.base import measure
from perturblab.vision.evaluation.adaptive import AdaptiveAttack


def attacked(evaluation, **settings):
    attack = AdaptiveAttack(evaluation, AdaptiveSettings(**{"images": 6, "steps": 4, "restarts": 1} | settings))
    return attack, [row.values for row in attack.rows({})]


def evaded_by_recount(evaluation, examples, sample):
    """From the pixels alone."""
    fooled = sample.model(examples).argmax(1).numpy() != sample.labels
    return fooled & ~evaluation.thresholds.flags(measure(evaluation.detector, examples), sample.photos)["5"]


@pytest.mark.parametrize("name", ["fusion", "fmd_wiener", "score_cam_wn"])
def test_a_larger_budget_never_lowers_evasion(evaluations, name):
    evaluation = evaluations[name]
    (small, before), (large, after) = (attacked(evaluation, strength=levels / 255) for levels in (4, 16))
    assert after[:2] == before[:2]
    assert (np.diff([row["evaded_5"] for row in after]) >= 0).all()
    passed = [evaded_by_recount(evaluation, attack.examples, attack.sample) for attack in (small, large)]
    assert (passed[1] >= passed[0]).all() and passed[1].mean() == after[-1]["evaded_5"]
    assert (small.examples - small.originals).abs().max() <= 4 / 255 + 1e-6


@pytest.mark.parametrize("name", ["fmd_median", "grad_cam_ei"])
def test_it_is_never_weaker_than_an_ordinary_attack_within_its_budget(evaluations, name):
    evaluation = evaluations[name]
    attack, _ = attacked(evaluation, images=40, steps=2, restarts=0)
    ordinary = evaluation.images.attacks["bim"].adversarial
    ordinary = ordinary.select(np.isin(ordinary.files, attack.sample.files))
    passed = set(ordinary.files[evaded_by_recount(evaluation, ordinary.pixels(), ordinary)])
    assert passed and passed <= set(attack.sample.files[evaded_by_recount(evaluation, attack.examples, attack.sample)])


def test_it_passes_a_detector_that_catches_the_ordinary_attack_and_saves_its_examples(model, pairs, tmp_path):
    board = pl.benchmark(
        model, attacks=pairs, detectors="fusion", adaptive={"images": 4, "steps": 30, "restarts": 0}, out=tmp_path
    )
    assert board[0]["detected_5"] > 0.9 and board.adaptive[0]["evaded_5"] >= 0.5
    saved = PairSet(tmp_path / "adaptive/fusion")
    with (tmp_path / "adaptive/fusion/examples.csv").open() as file:
        rows = {row["row"]: row for row in csv.DictReader(file)}
    assert len(saved) == len(rows) == 4 * board.adaptive[0]["fooled"]
    np.testing.assert_allclose([float(rows[name]["linf"]) for name in saved.names], saved.norms["linf"], atol=1e-6)


def test_a_detector_without_a_gradient_is_attacked_and_marked(model, pairs):
    class Opaque(pl.Detector):
        def __call__(self, images):
            return images.numpy().std((1, 2, 3))

    (line,) = pl.benchmark(model, attacks=pairs, detectors=Opaque, adaptive={"images": 4, "steps": 4}).adaptive
    assert line["fooled"] > 0 and "no gradient" in line["note"]
