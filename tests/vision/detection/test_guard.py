import copy
import io
import json
import os
import shutil
import sys
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from perturblab.core.errors import InputError
from perturblab.vision.data.pair_set import PairSet, as_bytes
from perturblab.vision.detectors.base import Detector
from perturblab.vision.detectors.fusion import Fusion
from perturblab.vision.guard import Guard
from perturblab.vision.models.classifier import Classifier

untested = partial(Guard.fit, detector="fusion", test=False)
RELEASED = Path(__file__).parents[2] / "released/guard"


@pytest.fixture(scope="module")
def guard(model_file, photo_folder):
    return Guard.fit(model_file, photo_folder, fpr=0.1, detector="fusion")


@pytest.fixture
def saved(guard, tmp_path):
    guard.save(tmp_path / "守卫 guard")
    return tmp_path / "守卫 guard"


@pytest.fixture(scope="module")
def adversarial(work):
    return as_bytes(PairSet(work / "bim_linf").adversarial())


def flagged(verdicts):
    return np.mean([verdict.adversarial for verdict in verdicts])


def scores(verdicts):
    return [verdict.score for verdict in verdicts]


def rewrite(folder, **changes):
    path = folder / "guard.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_it_holds_the_rate_on_new_images_and_finds_attacks(guard, stripes, adversarial):
    assert 0.03 < flagged(guard.check(stripes(300, 7)[0])) < 0.17
    assert flagged(guard.check(adversarial)) > 0.9


def test_a_verdict_depends_on_neither_batch_nor_order(guard, images):
    alone, passes = scores(map(guard.check_one, images)), []
    with guard.model.register_forward_hook(lambda *_: passes.append(1)):
        assert scores(guard.check(images.flip(0)))[::-1] == pytest.approx(alone, abs=1e-3)
    assert len(passes) == 1


def test_a_file_of_the_input_size_is_judged_as_its_pixels(guard, adversarial, tmp_path):
    picture = Image.fromarray(adversarial[0].transpose(1, 2, 0))
    picture.save(tmp_path / "a.png")
    forms = [tmp_path / "a.png", picture.convert("RGBA"), adversarial[0], adversarial[0] / 255]
    content = (tmp_path / "a.png").read_bytes()
    forms += [str(forms[0]), content, io.BytesIO(content), np.asarray(picture), torch.tensor(forms[3])]
    assert len({verdict for form in forms for verdict in guard.check(form)}) == 1


def test_an_array_of_another_size_is_judged_as_its_file(guard, images):
    picture = Image.fromarray(as_bytes(images[0].numpy()).transpose(1, 2, 0)).resize((50, 41))
    assert (
        guard.check(np.asarray(picture))
        == guard.check(picture)
        == guard.check(np.asarray(picture).T.swapaxes(1, 2) / 255)
    )


def test_p_values_are_uniform_on_clean_images_and_name_the_signals(guard, stripes, adversarial):
    verdicts = guard.check(stripes(300, 11)[0])
    assert all(verdict.adversarial == (verdict.p_value <= 0.1) for verdict in verdicts)
    assert np.quantile([verdict.p_value for verdict in verdicts], [0.25, 0.5, 0.75]) == pytest.approx(
        [0.25, 0.5, 0.75], abs=0.12
    )
    verdict = guard.check_one(adversarial[0])
    assert verdict.p_value == verdict.signals["noise"] == min(verdict.signals.values()) == 1 / 161
    assert list(verdict.signals.values()) == sorted(verdict.signals.values())


def test_flat_and_grey_images_get_finite_scores(guard, images):
    odd = [images[0] * 0, images[0] * 0 + 1, images[0, :1].expand(3, -1, -1)]
    assert np.isfinite([verdict.score for verdict in guard.check(odd)]).all()


def test_grey_calibration_images_are_not_flagged_for_lacking_colour(model, stripes):
    grey = stripes(200, 8)[0][:, :1].repeat(3, 1)
    assert flagged(untested(model, grey[:100], 0.1).check(grey[100:])) < 0.25


def test_a_saved_guard_is_json_and_gives_the_same_verdicts(guard, saved, images, model_file):
    assert [path.name for path in saved.iterdir()] == ["guard.json"]
    assert Guard.load(saved, model_file).check(images) == guard.check(images)


def test_a_guard_moves_with_a_published_model(tmp_path, stripes):
    import timm
    from safetensors.torch import save_file

    (tmp_path / "old").mkdir()
    save_file(timm.create_model("test_resnet", num_classes=3).state_dict(), tmp_path / "old/net.safetensors")
    (tmp_path / "old/model.yaml").write_text(
        "{source: test_resnet, weights: net.safetensors, input_size: 32, classes: [a, b, c]}"
    )
    guard, pixels = untested(tmp_path / "old/model.yaml", stripes(6, 1)[0], 0.2), stripes(1, 2)[0]
    guard.save(tmp_path / "old/guard")
    (tmp_path / "old").rename(tmp_path / "new")
    (verdict,) = Guard.load(tmp_path / "new/guard").check(pixels)
    assert [verdict] == guard.check(pixels) and verdict.name == "abc"[verdict.label]
    (tmp_path / "new/model.yaml").unlink()
    with pytest.raises(InputError, match="pass it with --model"):
        Guard.load(tmp_path / "new/guard")


@pytest.mark.parametrize("name", ["colour", "grey"])
def test_a_guard_of_the_first_release_gives_the_same_verdicts(name, tmp_path):
    Guard.load(RELEASED / name, RELEASED / f"{name}.yaml").save(tmp_path / "again")
    for folder in (RELEASED / name, tmp_path / "again"):
        guard = Guard.load(folder, RELEASED / f"{name}.yaml")
        for file, expected in json.loads((RELEASED / "verdicts.json").read_text())[name].items():
            verdict = asdict(guard.check_one(RELEASED / file))
            assert {key: verdict[key] for key in expected} == pytest.approx(expected, rel=1e-3)


def test_code_that_only_the_guard_names_is_not_run(saved, model, model_file, tmp_path, monkeypatch):
    monkeypatch.chdir(saved)
    (saved / "marker.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    (saved / "model.yaml").write_text(model_file.read_text().replace("net:", "marker:"))
    shutil.copy(model_file.with_name("net.safetensors"), saved)
    rewrite(saved, model_sources=["model.yaml"])
    with pytest.raises(InputError, match=r"pass it with --model .*model.yaml"):
        Guard.load(saved)
    rewrite(saved, detector="marker:Detector")
    with pytest.raises(InputError, match="pass it with --detector marker:Detector"):
        Guard.load(saved, model)
    assert not (tmp_path / "ran").exists()


def test_a_change_in_a_module_that_the_model_imports_is_refused(model_file, stripes, tmp_path):
    shutil.copytree(model_file.parent, folder := tmp_path / "model")
    (folder / "parts.py").write_text("from torch.nn import ReLU as Activation")
    (folder / "net.py").write_text(
        "from parts import Activation" + (folder / "net.py").read_text().replace("nn.ReLU", "Activation")
    )
    untested(folder / "model.yaml", stripes(9, 1)[0], 0.1).save(tmp_path / "guard")
    Guard.load(tmp_path / "guard", folder / "model.yaml")
    (folder / "parts.py").write_text("from torch.nn import ReLU6 as Activation")
    with pytest.raises(InputError, match="fitted for another model"):
        Guard.load(tmp_path / "guard", folder / "model.yaml")


def test_a_built_in_detector_that_now_answers_otherwise_is_refused(saved, model, monkeypatch):
    rewrite(saved, detector_code="of another release")
    Guard.load(saved, model)
    monkeypatch.setattr(Fusion, "views", lambda self, images: [images.flip(2)] * 7)
    with pytest.raises(InputError, match="code of the detector fusion has changed"):
        Guard.load(saved, model)


def test_the_example_guards_from_the_command_line(run, with_example, model, model_file, photo_folder, adversarial):
    name = "mahalanobis:Mahalanobis"
    fitted = run(
        "guard",
        "fit",
        "--model",
        model_file,
        "--images",
        photo_folder,
        "--detector",
        f"{name},shrinkage=0.01",
        "-o",
        "g",
    )
    assert json.loads(fitted.stdout)["images"] == 80
    check = "guard", "check", "g", photo_folder / "0.png", "--model", model_file
    assert f"--detector {name}" in str(run(*check).exception)
    guard = untested(model, photo_folder, detector=f"{name},shrinkage=0.01")
    assert json.loads(run(*check, "--detector", name).stdout)["score"] == guard.check_one(photo_folder / "0.png").score
    with_example.write_text(with_example.read_text().replace("amin", "amax"))
    sys.modules.pop("mahalanobis")
    assert "has changed" in str(run(*check, "--detector", name).exception)


class Learner(Detector):
    def __init__(self, model, width=3, keep_function=False):
        super().__init__(model)
        self.head, self.means, self.keep_function = torch.nn.Linear(3, width), {}, keep_function

    def fit(self, images, labels):
        self.head.weight.data += images.mean()
        self.means[0] = images.mean().item()
        self.finish = np.exp if self.keep_function else None

    def __call__(self, images):
        return (self.finish or np.abs)(self.head(images.std((2, 3))).sum(1).detach().numpy() - self.means[0])


def test_what_a_detector_learns_is_stored_without_pickle(model, stripes, images, tmp_path):
    guard = untested(model, stripes(40, 1)[0], 0.1, detector=Learner(model, 5))
    guard.save(tmp_path)
    guard.detector.head.bias.data += 1e-4
    guard.save(tmp_path)
    (state,) = tmp_path.glob("*.npz")
    assert Guard.load(tmp_path, model, detector=Learner).check(images) == guard.check(images)
    with pytest.raises(InputError, match=r"fitted with the detector .*Learner, not fusion"):
        Guard.load(tmp_path, model, detector="fusion")
    state.write_bytes(state.read_bytes()[:-1])
    with pytest.raises(InputError, match="damaged"):
        Guard.load(tmp_path, model, detector=Learner)


def test_a_state_that_would_be_lost_is_refused(model, stripes, tmp_path):
    guard = untested(model, stripes(40, 1)[0], 0.1, detector=Learner(model, keep_function=True))
    with pytest.raises(InputError, match="Learner cannot be stored"):
        guard.save(tmp_path / "guard")
    assert not (tmp_path / "guard").exists()


def test_a_cam_guard_keeps_its_strength(model, stripes, images, tmp_path):
    guard = untested(model, stripes(30, 1)[0], 0.1, detector="grad_cam_wn,draws=1")
    guard.save(tmp_path)
    assert Guard.load(tmp_path, model).check(images) == guard.check(images)


def test_another_model_is_refused(saved, model):
    network = copy.deepcopy(model.network)
    network.head[2].bias[0] += 0.001
    with pytest.raises(InputError, match="fitted for another model"):
        Guard.load(saved, Classifier(network, model.preprocessing))


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 3}, "upgrade"), ({"threshold": float("nan")}, "damaged"), ({"parameters": [[1.0]]}, "fit it again")],
)
def test_a_newer_or_damaged_guard_is_refused(saved, model, change, message):
    rewrite(saved, **change)
    with pytest.raises(InputError, match=message):
        Guard.load(saved, model)


def test_too_few_images_say_how_many_are_needed(model, stripes, photo_folder):
    pixels = stripes(19, 9)[0]
    with pytest.raises(InputError, match="at least 19 different clean images; found 18"):
        untested(model, [*pixels[:18], pixels[0]], 0.05)
    with pytest.raises(InputError, match="at least 999 "):
        untested(model, photo_folder, 0.001)
    assert untested(model, pixels, 0.05).calibration == untested(model, pixels[::-1], 0.05).calibration


@pytest.mark.parametrize("pixels", [torch.zeros(32, 32, 5), torch.full((3, 32, 32), 2.0), torch.zeros(3, 32, 32) / 0])
def test_pixels_in_another_form_are_refused(guard, pixels):
    with pytest.raises(InputError, match="pixels"):
        guard.check_one(pixels)


def test_a_folder_of_other_files_is_not_written_to(guard, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not a folder that perturblab wrote"):
        guard.save(tmp_path)


def test_the_commands(run, guard, model_file, photo_folder, tmp_path):
    words = "--model", model_file, "--images", photo_folder, "--fpr", 0.1, "--detector", "fusion"
    fitted = run("guard", "fit", *words, "-o", tmp_path / "g")
    assert json.loads(fitted.stdout)["threshold"] == guard.calibration.threshold
    (tmp_path / "broken.png").write_text("no image")
    checked = run(
        "guard", "check", tmp_path / "g", tmp_path / "broken.png", photo_folder / "0.png", "--model", model_file
    )
    expected = guard.check_one(photo_folder / "0.png")
    assert json.loads(checked.stdout) == {"path": str(photo_folder / "0.png"), **vars(expected)}
    assert "1 of 2 images could not be checked" in str(checked.exception)


def test_every_file_of_a_folder_gets_a_verdict_or_a_message(run, saved, model_file, photo_folder, tmp_path, caplog):
    (folder := tmp_path / "uploads").joinpath(".cache").mkdir(parents=True)
    for name in ("plain", "photo.txt", ".hidden.png", ".cache/deep.png", os.fsdecode("军舰.png".encode("gbk"))):
        shutil.copy(photo_folder / "0.png", folder / name)
    for name in ("notes.txt", "phone.heic", "scan.pcx"):
        (folder / name).write_text("no pixels")
    (folder / "gone.png").symlink_to("nowhere")
    result = run("guard", "check", saved, folder, "--model", model_file)
    judged = {Path(json.loads(line)["path"]).name for line in result.stdout.splitlines()}
    assert judged == {"plain", "photo.txt", ".hidden.png", "deep.png", "军舰.png"}
    assert all(name in caplog.text for name in ("notes.txt", "phone.heic", "scan.pcx", "gone.png"))
    assert "images could not be checked" in str(result.exception)


class Brightness(Detector):
    def __call__(self, images):
        return images.mean((1, 2, 3))


def test_a_guard_that_is_no_better_than_chance_is_not_saved_as_if_it_worked(guard, model, stripes, tmp_path, caplog):
    assert [line["attack"] for line in guard.calibration.test] == ["fgsm", "pgd", "low_frequency", "jpeg"]
    assert not guard.calibration.weakness
    useless = Guard.fit(model, stripes(60, 1)[0], detector=Brightness)
    with pytest.raises(InputError, match=r"not saved: .* little better than chance"):
        useless.save(tmp_path / "guard")
    assert not (tmp_path / "guard").exists()
    useless.save(tmp_path / "guard", force=True)
    caplog.clear()
    Guard.load(tmp_path / "guard", model, detector=Brightness)
    assert "little better than chance" in caplog.text


def test_a_model_without_a_gradient_is_guarded_untested(model, stripes, caplog):
    class Frozen(torch.nn.Sequential):
        def forward(self, images):
            return super().forward(images).detach()

    frozen = Classifier(Frozen(model.network), model.preprocessing)
    assert not Guard.fit(frozen, stripes(20, 1)[0]).calibration.test
    assert "untested" in caplog.text


def test_the_test_counts_what_check_flags(run, guard, saved, model_file, photo_folder, work, pairs, stripes, tmp_path):
    shutil.copytree(photo_folder, folder := tmp_path / "photos", ignore=shutil.ignore_patterns("1*", "*.csv"))
    old, new = len(list(folder.iterdir())), stripes(40, 12)[0]
    for number, image in enumerate(new):
        Image.fromarray(image.transpose(1, 2, 0)).save(folder / f"new-{number}.png")
    words = "--model", model_file, "--images", folder, "--attack", work / "bim_linf", "standard/grey", "--pairs", 5
    lines = [json.loads(line) for line in run("guard", "test", saved, *words).stdout.splitlines()]
    bim, grey, clean, *edits = lines
    assert (bim["images"], bim["detected"]) == (40, flagged(guard.check(pairs.adversarial())))
    assert (grey["attack"], grey["images"], len(edits)) == ("grey", 5, 7)
    assert (clean["fitted_on"], clean["images"], clean["false_alarms"]) == (old, 40, flagged(guard.check(new)))
    assert Guard.load(saved, model_file).calibration.test == lines
