import copy
import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

from perturblab.cli import app
from perturblab.core.errors import InputError
from perturblab.vision.data.pair_set import PairSet, as_bytes
from perturblab.vision.guard import Guard
from perturblab.vision.models.classifier import Classifier


@pytest.fixture(scope="module")
def guard(model_file, photo_folder):
    return Guard.fit(model_file, photo_folder, fpr=0.1)


@pytest.fixture
def saved(guard, tmp_path):
    guard.save(tmp_path / "守卫 guard")
    return tmp_path / "守卫 guard"


@pytest.fixture(scope="module")
def adversarial(work):
    return as_bytes(PairSet(work / "bim_linf").adversarial())


def flagged(verdicts):
    return np.mean([verdict.adversarial for verdict in verdicts])


def test_it_holds_the_rate_on_new_images_and_finds_attacks(guard, stripes, adversarial):
    assert 0.03 < flagged(guard.check(stripes(300, 7)[0])) < 0.17
    assert flagged(guard.check(adversarial)) > 0.9


def test_a_verdict_depends_on_neither_batch_nor_order(guard, images):
    assert guard.check(images) == guard.check(images.flip(0))[::-1] == [guard.check_one(one) for one in images]


def test_a_file_of_the_input_size_is_judged_as_its_pixels(guard, adversarial, tmp_path):
    picture = Image.fromarray(adversarial[0].transpose(1, 2, 0))
    picture.save(tmp_path / "a.png")
    forms = [tmp_path / "a.png", picture.convert("RGBA"), adversarial[0], adversarial[0] / 255]
    assert len(set(guard.check(forms))) == 1


def test_flat_and_grey_images_get_finite_scores(guard, images):
    odd = [images[0] * 0, images[0] * 0 + 1, images[0, :1].expand(3, -1, -1)]
    assert np.isfinite([verdict.score for verdict in guard.check(odd)]).all()


def test_grey_calibration_images_are_not_flagged_for_lacking_colour(model, stripes):
    grey = stripes(200, 8)[0][:, :1].repeat(3, 1)
    assert flagged(Guard.fit(model, grey[:100], 0.1).check(grey[100:])) < 0.25


def test_a_saved_guard_is_json_and_gives_the_same_verdicts(guard, saved, images):
    assert [path.name for path in saved.iterdir()] == ["guard.json"]
    assert Guard.load(saved).check(images) == guard.check(images)


def test_a_guard_moves_with_its_model(guard, model_file, images, tmp_path):
    shutil.copytree(model_file.parent, tmp_path / "old" / "model")
    Guard.fit(tmp_path / "old/model/model.yaml", images, 0.2).save(tmp_path / "old/guard")
    (tmp_path / "old").rename(tmp_path / "new")
    assert Guard.load(tmp_path / "new/guard").model.fingerprint == guard.model.fingerprint
    shutil.rmtree(tmp_path / "new/model")
    with pytest.raises(InputError, match="pass it with --model"):
        Guard.load(tmp_path / "new/guard")


def test_another_model_is_refused(saved, model):
    network = copy.deepcopy(model.network)
    network.head[2].bias[0] += 0.001
    with pytest.raises(InputError, match="fitted for another model"):
        Guard.load(saved, Classifier(network, model.preprocessing))


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 2}, "upgrade"), ({"threshold": float("nan")}, "damaged"), ({"parameters": [[1.0]]}, "fit it again")],
)
def test_a_newer_or_damaged_guard_is_refused(saved, change, message):
    path = saved / "guard.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        Guard.load(saved)


def test_too_few_images_say_how_many_are_needed(model, stripes, photo_folder):
    pixels = stripes(19, 9)[0]
    with pytest.raises(InputError, match="at least 19 different clean images; found 18"):
        Guard.fit(model, [*pixels[:18], pixels[0]], 0.05)
    with pytest.raises(InputError, match="at least 999 "):
        Guard.fit(model, photo_folder, 0.001)
    assert Guard.fit(model, pixels, 0.05).calibration == Guard.fit(model, pixels[::-1], 0.05).calibration


@pytest.mark.parametrize("pixels", [torch.zeros(32, 32, 3), torch.full((3, 32, 32), 2.0), torch.zeros(3, 32, 32) / 0])
def test_pixels_in_another_form_are_refused(guard, pixels):
    with pytest.raises(InputError, match="pixels"):
        guard.check_one(pixels)


def test_a_folder_of_other_files_is_not_written_to(guard, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not a folder that perturblab wrote"):
        guard.save(tmp_path)


def test_the_commands(guard, model_file, photo_folder, tmp_path):
    def run(*words):
        return CliRunner().invoke(app, ["guard", *map(str, words), "--device", "cpu"])

    fitted = run("fit", "--model", model_file, "--images", photo_folder, "--fpr", 0.1, "-o", tmp_path / "g")
    assert json.loads(fitted.stdout)["threshold"] == guard.calibration.threshold
    (tmp_path / "broken.png").write_text("no image")
    checked = run("check", tmp_path / "g", tmp_path / "broken.png", photo_folder / "0.png")
    expected = guard.check_one(photo_folder / "0.png")
    assert json.loads(checked.stdout) == {"path": str(photo_folder / "0.png"), **vars(expected)}
    assert "1 of 2 images could not be checked" in str(checked.exception)
