import math
import runpy
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydantic import ValidationError
from sklearn.metrics import roc_auc_score

from perturblab.core.errors import InputError
from perturblab.core.files import write_json
from perturblab.core.results import read_rows
from perturblab.settings.detect import DetectSettings
from perturblab.settings.vision import VisionSettings
from perturblab.vision.detectors.base import Batch
from perturblab.vision.evaluation.adaptive import evade
from perturblab.vision.evaluation.arrays import read_arrays
from perturblab.vision.evaluation.curves import Bootstrap, Scores, roc_points
from perturblab.vision.evaluation.fmd_table import Samples, fmd_rows, halves
from perturblab.vision.evaluation.judge import Judge
from perturblab.vision.evaluation.trial import Trial
from perturblab.vision.evaluation.tuning import find_strength
from perturblab.vision.models.load import load_classifier, model_spec


@pytest.fixture(scope="module")
def trial(bench, work):
    return Trial(bench, work / "bim_linf", {"model": "net", "attack": "bim_linf"})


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


def test_table_2_equals_a_direct_count(trial, model):
    row = next(trial.cam_table())
    edit, pairs = trial.bench.detectors["score_cam_wn"].edit, trial.pairs

    def edited(pixels):
        batch = Batch(model.pixels(pixels), None)
        return np.stack([model(edit(batch, row.values["strength"], draw)).argmax(1) for draw in range(3)])

    after = edited(pairs.adversarial())
    assert row.values["ospa"] == np.mean(edited(pairs.originals()) == pairs.labels) == pytest.approx(0.9, abs=0.03)
    assert row.values["restored"] == np.mean(after == pairs.labels)
    assert row.values["detected"] == np.mean(after != pairs.adversarial_labels) > 0


def test_a_photo_has_no_part_in_its_own_threshold(new_bench):
    bench = new_bench(detectors={"fusion": {"method": "fusion"}})
    assert not set(bench.clean.photos[bench.test]) & set(bench.clean.photos[bench.tuning])
    rows = bench.correct(bench.test)[:1]
    probes = bench.measured.signals("fusion", bench.detectors["fusion"], bench.pool)

    def verdicts(twin):
        judge, twins = Judge(bench, "fusion"), np.repeat(twin, len(probes))
        return judge.scores(probes, twins).tolist(), judge.flagged(probes, twins, 0.05)

    other = next(row for row in bench.test if verdicts(row) != verdicts(rows[0]))
    before = verdicts(rows[0]), verdicts(other)
    arrays = bench.measured.as_arrays()
    arrays["values detector fusion"][arrays["rows detector fusion"] == rows[0]] += 1000
    bench.measured.restore(arrays)
    assert verdicts(rows[0]) == before[0]
    assert verdicts(other) != before[1]


def test_the_leaderboard(trial):
    rows = {row.key["detector"]: row for row in trial.leaderboard() if row.table == "detectors"}
    for row in rows.values():
        assert row.values["detected_5_low"] <= row.values["detected_5"] <= row.values["detected_5_high"]
        assert row.values["false_alarms_10"] < 0.2
        assert row.values["all_clean_images"] > row.values["clean_images"] == 80
    assert rows["fusion"].values["detected_5"] > 0.9


def test_a_rate_with_too_few_photos_is_left_out(new_bench, work):
    bench = new_bench(detectors={"fusion": {"method": "fusion"}}, clean_images=0, tuning_images=5)
    row = next(Trial(bench, work / "bim_linf", {}).leaderboard())
    assert "detected_5" in row.values and "detected_1" not in row.values
    assert "too few for 1% false alarms" in row.note


def test_the_control_noise_is_as_large_as_the_attack_and_unrelated(trial):
    originals = trial.pairs.originals()
    noise, attack = trial.random_twins(trial.rows) - originals, trial.pairs.adversarial() - originals
    np.testing.assert_allclose(abs(noise), abs(attack), atol=1e-6)
    assert abs(np.corrcoef(noise.ravel(), attack.ravel())[0, 1]) < 0.02


def test_saved_clean_scores_spare_every_pass(new_bench, model, tmp_path):
    first, second, passes = new_bench(), new_bench(), []
    first.measure_clean()
    first.save(tmp_path / "clean.npz")
    second.restore(tmp_path / "clean.npz")
    with model.register_forward_hook(lambda *_: passes.append(1)):
        second.measure_clean()
    second.save(tmp_path / "again.npz")
    assert not passes
    assert (tmp_path / "again.npz").read_bytes() == (tmp_path / "clean.npz").read_bytes()


def test_newer_scores_are_refused(tmp_path):
    np.savez(tmp_path / "scores.npz", version=2)
    with pytest.raises(InputError, match="format version 2"):
        read_arrays(tmp_path / "scores.npz")


@pytest.mark.parametrize("name", ["fusion", "squeezing", "score_cam_wn"])
def test_the_adaptive_attack_scores_lower_than_an_unaware_one(trial, model, name):
    bench, detector, rows = trial.bench, trial.bench.detectors[name], trial.rows[:12]
    parameters = detector.fit(bench.measured.signals(name, detector, bench.pool))
    originals = model.pixels(trial.pairs.originals(rows))
    made = evade(detector, parameters, originals, 8 / 255, 30)
    batch = Batch(made, model(made))
    fooled = batch.labels.numpy() != trial.pairs.labels[rows]
    assert fooled.mean() > 0.7 and (made - originals).abs().max() <= 8 / 255 + 1e-6
    aware, unaware = (
        detector.score(signals, parameters)[fooled]
        for signals in (detector.signals(batch), trial.measured.signals(name, detector, rows))
    )
    assert aware.mean() < unaware.mean()


def test_fmd_halves_share_no_photo():
    photos = np.arange(60) % 11
    train, test = halves(Samples(photos, photos, photos, photos), 0)
    assert not set(train.photos) & set(test.photos) and len(train.photos) + len(test.photos) == 60


def test_fmd_classifiers_find_a_gap_and_no_more(bench):
    rng = np.random.default_rng(0)
    findings = {
        attack: {"photos": np.arange(200), "clean d": rng.random((200, 1)), "adversarial d": rng.random((200, 1)) + gap}
        for attack, gap in {"plain": 2, "hidden": 0}.items()
    }
    rows = list(fmd_rows(findings, {"d": bench.settings.detectors["fmd_median"]}, bench.clean, {}, 0))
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


def test_the_stages_write_every_table(bench, model_file, work, tmp_path, monkeypatch):
    attacks = ("fgsm_linf", "bim_linf")
    vision = {
        "models": {"net": model_spec(str(model_file)).model_dump(mode="json") | {"pairs": 40}},
        "attacks": {attack: {"method": attack} for attack in attacks},
    }
    detect = bench.settings.model_dump(mode="json") | {"adaptive": {"images": 4, "steps": 4}, "study": {"pairs": 20}}
    detect["detectors"].pop("fmd_wiener")
    write_json(tmp_path / "params.yaml", {"device": "cpu", "vision": vision, "detect": detect})
    monkeypatch.chdir(tmp_path)

    def stage(name, *arguments):
        runpy.run_module(f"stages.{name}")["main"]("net", *arguments)

    clean, shared = work / "clean", tmp_path / "clean.npz"
    stage("calibrate", clean, shared)
    for attack in attacks:
        outputs = tmp_path / f"attack-{attack}.npz", tmp_path / f"{attack}.json"
        stage("detect", attack, clean, work / attack, shared, *outputs)
    stage("compare", clean, tmp_path, tmp_path / "gallery.png", tmp_path / "compare.json")
    stage("study", clean, work, shared, tmp_path / "study.json")
    stage("adaptive", clean, shared, tmp_path / "adaptive.json")

    rows = [row for path in tmp_path.glob("*.json") for row in read_rows(path)]
    assert len({(row.table, *row.key.values()) for row in rows}) == len(rows)
    counts = Counter(row.table for row in rows)
    assert counts.pop("roc") <= 20 * 12
    assert counts == {"detectors": 12, "cam": 6, "fmd": 12, "fmd_mixed": 18, "cam_layers": 3, "ospa": 5, "adaptive": 6}
    strengths = [row.values["strength"] for row in rows if row.table == "ospa"]
    assert strengths[0] > strengths[-1]
    assert Image.open(tmp_path / "gallery.png").size == (6 * 196, 2 * 224)


@pytest.mark.gpu
def test_a_gpu_gives_the_cpus_signals(bench, new_bench, model_file):
    on_gpu = new_bench(load_classifier(str(model_file), "cuda"))
    for name in ("fusion", "squeezing", "fmd_median", "fmd_wiener"):
        found, expected = (one.measured.signals(name, one.detectors[name], one.test) for one in (on_gpu, bench))
        torch.testing.assert_close(found, expected, atol=0.02, rtol=0)
    found, expected = (one.measured.maps(one.cam("score_cam"), one.test) for one in (on_gpu, bench))
    assert (found - expected).abs().median() < 1e-3
