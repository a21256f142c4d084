import csv
import json
import random

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

import perturblab as pl
from perturblab.core.errors import InputError
from perturblab.settings.detect import DETECTORS, SampleSizes
from perturblab.vision.data.cleaning import clean_set
from perturblab.vision.detectors.views import ViewDetector
from perturblab.vision.evaluation.benchmark import attacks_by_name
from perturblab.vision.evaluation.samples import BenchmarkImages

BIM = "bim_linf,strength=8/255"


class Rough(pl.Detector):
    def __call__(self, images):
        return np.abs(np.diff(images.numpy(), 2)).mean((1, 2, 3))


def read_table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_any_kind_of_attack_and_detector_goes_in(model, photo_folder, pairs):
    states = random.getstate(), torch.get_rng_state().tolist()
    detectors = [Rough, "fusion", Rough(model)]
    board = pl.benchmark(
        model, photo_folder, attacks=["fgsm_linf,strength=8/255", pairs], detectors=detectors, pairs=20
    )
    assert states == (random.getstate(), torch.get_rng_state().tolist())
    assert [line["detector"] for line in json.loads(json.dumps(board))] == ["Rough"] * 2 + ["fusion"] * 2 + [
        "Rough_3"
    ] * 2
    assert all(line["auroc"] > 0.9 and line["weights"] == model.description for line in board)
    assert board[1]["auroc"] == board[5]["auroc"] and board[1]["samples"] == 40
    assert not board.edits


def test_attacks_are_named_and_checked_before_any_runs(model, pairs):
    class Still(pl.Attack):
        def __call__(self, images, labels, strength):
            return images

    assert list(attacks_by_name([Still, Still(model), pairs.folder, BIM, BIM])) == ["Still", "Still_2", pairs.name, BIM]
    assert len(attacks_by_name({"mine": str(pairs.folder)})["mine"]) == len(pairs)
    with pytest.raises(InputError, match="cannot find absent:Attack"):
        attacks_by_name([BIM, "absent:Attack"])


def test_the_per_image_scores_give_the_figures(model, pairs, photo_folder, tmp_path):
    board = pl.benchmark(model, attacks=pairs, detectors="fmd_median", edit_images=20, out=tmp_path / "out")
    rows = read_table(tmp_path / "out/scores.csv")
    assert all((photo_folder / row["file"]).is_file() for row in rows)
    clean = [row for row in rows if row["kind"] == "clean" and row["label"] == row["predicted"]]
    adversarial = [row for row in rows if row["kind"] == "adversarial"]
    both = clean + adversarial
    area = roc_auc_score([row["kind"] != "clean" for row in both], [float(row["score"]) for row in both])
    assert board[0]["auroc"] == pytest.approx(area)
    assert board[0]["detected_5"] == np.mean([int(row["flagged_5"]) for row in adversarial])
    assert board[0]["false_alarms_5"] == np.mean([int(row["flagged_5"]) for row in clean])
    for line in board.edits:
        kept = [row for row in rows if row["attack"] == line["edit"] and row["label"] == row["predicted"]]
        assert line["flagged_5"] == np.mean([int(row["flagged_5"]) for row in kept])
    assert board.ranking[0]["worst_edit_flagged_5"] == max(line["flagged_5"] for line in board.edits)


def test_pairs_from_another_sample_of_the_folder_are_never_fitted_on(model, photo_folder, pairs):
    clean = clean_set(model, photo_folder, seed=5, tuning_share=0.5)
    assert set(np.array(clean.names)[clean.tuning]) & set(pairs.names)
    images = BenchmarkImages(model, clean, {"bim": pairs}, SampleSizes(), 40)
    assert len(images.fitting) and not set(images.fitting.files) & set(pairs.names)
    photos = dict(zip(clean.names, clean.photos, strict=True))
    assert images.attacks["bim"].adversarial.photos.tolist() == [photos[name] for name in pairs.names]


def test_pairs_of_every_photo_give_way_only_to_a_detector_that_learns(model, stripes):
    pixels, labels = stripes(60, 3)
    pairs = pl.attack(model, pixels, BIM, labels=labels, pairs=60)
    assert pl.benchmark(model, attacks=pairs, detectors=Rough)[0]["samples"] == len(pairs)
    assert 0.7 < pl.benchmark(model, attacks=pairs, detectors="grad_cam_ei")[0]["samples"] / len(pairs) < 0.9


def test_pairs_of_another_model_and_a_folder_of_other_files_are_refused(model, grey_model, pairs, tmp_path):
    with pytest.raises(InputError, match="another model"):
        pl.benchmark(grey_model, attacks=pairs)
    (tmp_path / "scores.csv").write_text("mine")
    with pytest.raises(InputError, match="not a folder that perturblab wrote"):
        pl.benchmark(model, attacks=pairs, out=tmp_path)


def test_a_grey_model_is_benchmarked_in_grey(grey_model, photo_folder):
    shapes = set()

    class Watcher(Rough):
        def __call__(self, images):
            shapes.add(images.shape[1:])
            return super().__call__(images)

    board = pl.benchmark(grey_model, photo_folder, BIM, [Watcher, "fusion"], pairs=30, edit_images=2)
    assert shapes == {(1, 32, 32)}
    assert board[1]["detected_5"] > 0.8


def test_the_example_equals_scikit_learn(with_example, model, stripes):
    from sklearn.covariance import ShrunkCovariance

    assert len(with_example.read_text().splitlines()) < 40
    pixels, labels = map(torch.from_numpy, stripes(70, 4))
    detector = DETECTORS.build("mahalanobis:Mahalanobis", model, shrinkage=0.25)
    detector.fit(pixels[:60] / 255, labels[:60])
    features = model.network[:3](model.normalise(pixels / 255)).mean((2, 3)).numpy()
    means = np.stack([features[:60][labels[:60] == label].mean(0) for label in range(6)])
    peer = ShrunkCovariance(assume_centered=True, shrinkage=0.2).fit(features[:60] - means[labels[:60]])
    expected = np.min([peer.mahalanobis(features[60:] - mean) for mean in means], 0)
    np.testing.assert_allclose(detector(pixels[60:] / 255), expected * 0.8 * 59 / 60, rtol=1e-3)


def test_the_command_gives_pythons_figures_and_resumes(run, with_example, model, model_file, photo_folder, monkeypatch):
    detectors = "mahalanobis:Mahalanobis,shrinkage=0.2", "squeezing"
    words = "benchmark", "--model", model_file, "--images", photo_folder, "--pairs", 20, "-o", "out"
    words += "--attack", BIM, "fgsm_linf,strength=8/255", "--detector", *detectors
    lines = [json.loads(line) for line in run(*words).stdout.splitlines()]
    assert lines[::2] == pl.benchmark(model, photo_folder, BIM, detectors, pairs=20)
    assert len(read_table(with_example.parents[1] / "out/leaderboard.csv")) == len(lines) == 4
    tables = with_example.parents[1] / "out/tables"
    assert f"{100 * lines[0]['detected_5']:.1f}" in (tables / "detectors_by_attack.tex").read_text()
    for name in ("adaptive.tex", "mine.tex"):
        (tables / name).touch()
    monkeypatch.delattr(ViewDetector, "answers")
    assert [json.loads(line) for line in run(*words).stdout.splitlines()] == lines
    assert [(tables / name).exists() for name in ("adaptive.tex", "mine.tex")] == [False, True]
    assert "did you mean shrinkage" in str(run(*words, "--detector", "mahalanobis:Mahalanobis,shrink=1").exception)
