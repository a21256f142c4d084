import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from sklearn.metrics import roc_auc_score

from perturblab.core.errors import InputError
from perturblab.core.results import Basis, Row
from perturblab.settings.detect import DetectSettings
from perturblab.settings.vision import VisionSettings
from perturblab.vision.detectors.base import Detector
from perturblab.vision.detectors.strength import find_strength
from perturblab.vision.evaluation.cam_tables import cam_row
from perturblab.vision.evaluation.curves import Bootstrap, Scores, roc_points
from perturblab.vision.evaluation.edits import EDITS, edit_images
from perturblab.vision.evaluation.fmd_table import PairScores, fmd_rows, halves
from perturblab.vision.evaluation.ranking import ranking_rows
from perturblab.vision.evaluation.samples import random_twins
from perturblab.vision.models.load import load_classifier

BASIS = Basis("data", "labels", "weights", 10)


def own_photos(values):
    return Scores(values, np.arange(len(values)))


@given(st.integers(0, 999))
def test_auroc_equals_scikit_learn_with_ties(seed):
    rng = np.random.default_rng(seed)
    clean, adversarial = rng.integers(0, 8, 30), rng.integers(2, 10, 20)
    area, low, high = Bootstrap(own_photos(clean), own_photos(adversarial), 0).auroc()
    assert area == pytest.approx(roc_auc_score([0] * 30 + [1] * 20, [*clean, *adversarial]))
    assert low <= area <= high
    points = np.array(roc_points(clean, adversarial))
    assert len(points) <= 20 and (np.diff(points, axis=0) >= 0).all()
    assert points[[0, -1]].tolist() == [[0, 0], [1, 1]]


def test_intervals_count_photos_and_not_crops():
    clean, photos = np.arange(100.0), np.arange(100) // 10
    bootstrap = Bootstrap(Scores(clean, photos), Scores(clean + 100, photos), 0)
    assert bootstrap.detection_interval(1, 0.1) == pytest.approx((0.025 ** (1 / 10), 1))


@given(st.floats(1, 3000), st.sampled_from([0.6, 0.9, 0.95]))
def test_the_search_meets_the_target(scale, target):
    strength = find_strength(lambda at: math.exp(-at / scale / 10), target, 32, 1000)
    assert math.exp(-strength / scale / 10) == pytest.approx(target, abs=0.0051)


def test_the_search_ends_when_the_target_is_out_of_reach():
    assert math.isfinite(find_strength(lambda at: 1.0, 0.9, 32, 1000))


def test_table_2_equals_a_direct_count(evaluations, model, pairs):
    detector, samples = evaluations["score_cam_wn"].detector, evaluations["score_cam_wn"].images.attacks["bim"]
    values = cam_row(detector, samples, {}).values

    def edited(pixels):
        images = model.pixels(pixels)
        maps = detector.cam(images)
        return np.stack([model(detector.edited(images, maps, values["strength"], draw)).argmax(1) for draw in range(3)])

    after = edited(pairs.adversarial())
    assert values["ospa"] == np.mean(edited(pairs.originals()) == pairs.labels) == pytest.approx(0.9, abs=0.03)
    assert values["restored"] == np.mean(after == pairs.labels)
    assert values["detected"] == np.mean(after != pairs.adversarial_labels) > 0


def test_a_photo_has_no_part_in_its_own_threshold(evaluate, evaluations):
    images = evaluations["fusion"].images
    assert not set(images.test.photos) & set(images.fitting.photos)
    correct = images.sample(images.correct(images.test_rows))
    odd = correct.pixels(slice(1))

    def thresholds(raised):
        class Bright(Detector):
            def __call__(self, images):
                return images.mean((1, 2, 3)) + raised * (images == odd).flatten(1).all(1)

        return evaluate(Bright).thresholds

    probes = torch.linspace(0, 1, 2000)[:, None]
    changed = {
        fold: len({int(one.flags(probes, np.repeat(photo, 2000))["5"].sum()) for one in both}) > 1
        for both in [(thresholds(-9), thresholds(9))]
        for photo, fold in zip(correct.photos, images.folds(correct.photos), strict=True)
    }
    assert [fold for fold, differs in changed.items() if not differs] == images.folds(correct.photos[:1]).tolist()


def test_images_that_a_detector_has_learnt_set_no_threshold(evaluate):
    class Memory(Detector):
        def fit(self, images, labels):
            self.known = images.flatten(1)

        def __call__(self, images):
            return torch.cdist(images.flatten(1), self.known).amin(1)

    evaluation = evaluate(Memory, clean_images=0)
    assert evaluation.thresholds.calibration_photos < len(evaluation.images.test)
    assert next(evaluation.rows({}, "memory")).values["false_alarms_10"] <= 0.12


def test_the_leaderboard(evaluations):
    rows = {name: next(evaluation.rows({}, name)) for name, evaluation in evaluations.items()}
    for row in rows.values():
        assert row.values["detected_5_low"] <= row.values["detected_5"] <= row.values["detected_5_high"]
        assert row.values["false_alarms_10"] < 0.2
        assert row.values["all_clean_images"] > row.values["clean_images"] == 80
    assert rows["fusion"].values["detected_5"] > 0.9


def test_a_rate_with_too_few_photos_is_left_out(evaluate):
    row = next(evaluate("fusion", clean_images=0, tuning_images=5).rows({}, "fusion"))
    assert "detected_5" in row.values and "detected_1" not in row.values
    assert "too few for 1% false alarms" in row.note


def test_the_control_noise_is_as_large_as_the_attack_and_unrelated(pairs):
    originals = pairs.originals()
    noise, attack = random_twins(pairs, 0, np.arange(len(pairs))) - originals, pairs.adversarial() - originals
    np.testing.assert_allclose(abs(noise), abs(attack), atol=1e-6)
    assert abs(np.corrcoef(noise.ravel(), attack.ravel())[0, 1]) < 0.02


@pytest.mark.parametrize("channels", [1, 3])
def test_harmless_edits_are_slight_and_follow_the_image(stripes, channels):
    images = stripes(4, 5)[0][:, :channels]
    changes = {name: edit_images(name, images).astype(int) - images for name in EDITS}
    assert changes["noise_5"].std() == pytest.approx(5, rel=0.05)
    for name, change in changes.items():
        assert abs(change).mean() < 25 and abs(change.mean()) < 3
        assert change.any() or (name, channels) == ("palette", 3)  # these stripes have few colours
        np.testing.assert_array_equal(edit_images(name, images[2:3]), images[2:3] + change[2:3])


def test_the_ranking_by_hand():
    caught = {"steady": {"a": 0.7, "b": 0.7}, "uneven": {"a": 1.0, "b": 0.4}, "weak": {"a": 0.5, "b": 0.6}}
    rows = [
        Row(
            "detectors",
            {"attack": attack, "detector": name},
            {"detected_5": rate, "auroc": 0.9, "false_alarms_5": 0},
            BASIS,
        )
        for name in reversed(caught)
        for attack, rate in caught[name].items()
    ]
    rows += [
        Row("edits", {"edit": e, "detector": "weak"}, {"flagged_5": rate}, BASIS)
        for e, rate in (("x", 0.1), ("y", 0.3))
    ]
    steady, uneven, weak = ranking_rows(rows)
    assert [(row.key["detector"], row.values["rank"]) for row in (steady, uneven, weak)] == list(
        zip(caught, (1, 2, 3), strict=True)
    )
    assert (uneven.values["mean_detected_5"], uneven.values["worst_detected_5"], uneven.note) == (
        0.7,
        0.4,
        "worst attack: b",
    )
    assert (weak.values["mean_edit_flagged_5"], weak.values["worst_edit_flagged_5"]) == (0.2, 0.3)


def test_fmd_halves_share_no_photo():
    photos = np.arange(60) % 11
    train, test = halves(PairScores(photos, photos, photos, photos), 0)
    assert not set(train.photos) & set(test.photos) and len(train.photos) + len(test.photos) == 60


def test_fmd_classifiers_find_a_gap_and_no_more():
    rng = np.random.default_rng(0)
    scores = [
        {
            "kind": "adversarial",
            "attack": attack,
            "photo": photo,
            "clean_score": rng.random(),
            "score": rng.random() + gap,
        }
        for attack, gap in {"plain": 2, "hidden": 0}.items()
        for photo in range(200)
    ]
    rows = list(fmd_rows(scores, "median", ["plain", "hidden"], BASIS, {}, 0))
    assert {row.key["classifier"] for row in rows} == {"knn", "tree", "forest", "svm", "best"}
    for row in rows:
        expected = {"plain": 1, "hidden": 0.5, "mixed": 0.75}[row.key["attack"]]
        if row.table == "fmd" or row.key["attack"] != "plain":
            assert row.values["accuracy"] == pytest.approx(expected, abs=0.12)


def test_settings_refuse_a_repeated_detector_and_an_unknown_model():
    with pytest.raises(ValidationError, match="a and b are the same"):
        DetectSettings.model_validate({"detectors": {"a": {"method": "fusion"}, "b": {"method": "fusion"}}})
    with pytest.raises(InputError, match="layers names 'resnet'"):
        DetectSettings(layers={"resnet": "layer2"}).check_names(VisionSettings())


@pytest.mark.gpu
def test_a_gpu_gives_the_cpus_signals(evaluations, evaluate, model_file):
    on_gpu = load_classifier(str(model_file), "cuda")
    for name in ("fusion", "squeezing", "fmd_median", "fmd_wiener"):
        found, expected = (one.signals(one.images.test) for one in (evaluate(name, on_gpu), evaluations[name]))
        torch.testing.assert_close(found, expected, atol=0.02, rtol=0)
    both = evaluate("score_cam_wn", on_gpu), evaluations["score_cam_wn"]
    found, expected = (one.detector.maps(one.images.test.pixels()).cpu() for one in both)
    assert (found - expected).abs().median() < 1e-3
