import copy

import numpy as np
import pytest
import torch
from scipy.fft import dctn
from scipy.special import rel_entr
from sklearn.kernel_ridge import KernelRidge

import perturblab as pl
from benchmarks.detector_suite import digits_subject
from perturblab.vision.detectors import second_opinion
from perturblab.vision.detectors.colour_noise import grain
from perturblab.vision.detectors.lookup import build_detector
from perturblab.vision.detectors.pupil import Pupil
from perturblab.vision.detectors.second_opinion import SecondOpinion


@pytest.fixture
def published(model, monkeypatch):
    """The hub serves a slightly different stripes network under any name."""
    network = copy.deepcopy(model.network)
    network.head[2].bias[0] += 0.5

    def load(name, device):
        loaded = pl.Classifier(network, model.preprocessing, name)
        loaded.source = name
        return loaded

    monkeypatch.setattr(second_opinion, "load_classifier", load)
    return network


def test_the_pupil_equals_scikit_learn_with_each_example_left_out():
    features = torch.randn(25, 4, generator=torch.Generator().manual_seed(0))
    pupil, left_out = Pupil.taught(features, features[:, :3])
    rows = features.numpy()
    targets, peer = np.eye(3)[features[:, :3].argmax(1)], KernelRidge(0.01, kernel="rbf", gamma=1 / pupil.width)
    expected = np.stack(
        [peer.fit(np.delete(rows, row, 0), np.delete(targets, row, 0)).predict(features[[row]])[0] for row in range(25)]
    )
    temperature = float(left_out.norm()) / np.linalg.norm(expected)
    np.testing.assert_allclose(left_out / temperature, expected, atol=2e-3)
    np.testing.assert_allclose(
        pupil(features / 2) / temperature, peer.fit(features, targets).predict(features / 2), atol=2e-3
    )
    assert pupil.agreement == pytest.approx(np.mean(expected.argmax(1) == targets.argmax(1)))


def test_the_signals_by_hand(model):
    p, q, view = np.array([0.7, 0.2, 0.1]), np.array([0.1, 0.8, 0.1]), np.array([0.2, 0.7, 0.1])
    logits = torch.tensor(np.log([p, view, view, q]))[:, None]
    rise = np.log(3.5)
    expected = [rel_entr(q, p).sum(), 1.2 * rise, -np.log(rise + 1e-3), rise]
    assert SecondOpinion(model).compare(torch.zeros(1, 3, 32, 32), logits[0], logits[1:])[
        0, :4
    ].tolist() == pytest.approx(expected)


def test_grain_is_the_excess_of_middle_frequencies_and_ignores_white_noise():
    wave = torch.cos(torch.pi * (torch.arange(64) + 0.5) / 2)  # frequency 4 of a block of 8, wherever a block starts
    ripple = 0.5 + 20 / 255 * wave[:, None] * torch.cos(torch.pi * (torch.arange(64) + 0.5) / 4)
    blocks = dctn(255 * ripple.unfold(0, 8, 4).unfold(1, 8, 4).numpy(), axes=(2, 3), norm="ortho") ** 2
    order = np.add.outer(np.arange(8), np.arange(8))
    middle, finest = (np.quantile(blocks[..., band].mean(2), 0.05) for band in ((order > 4) & (order < 8), order > 7))
    assert float(grain(ripple[None, None])) == pytest.approx(np.sqrt(middle - finest), rel=1e-3)
    assert float(grain(ripple[None, None])) > 12
    noisy = 0.5 + 15 / 255 * torch.randn(4, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    assert grain(noisy).max() < 5


def test_the_default_guard_on_digits_catches_attacks_and_lets_edits_pass(tmp_path):
    model, pixels, labels = digits_subject()
    pl.Guard.fit(model, pixels[:400]).save(tmp_path)
    guard = pl.Guard.load(tmp_path, model)
    assert guard.detector.note.startswith("second opinion from thumbnails")
    attacks = "bim_linf,strength=0.125,eight_bit", "pgd_linf,strength=0.125,eight_bit"
    bim, pgd, *harmless = guard.test(pixels[400:], attacks, labels=labels[400:], pairs=50)
    assert min(bim["detected"], pgd["detected"]) >= 0.8
    assert max(line["false_alarms"] for line in harmless) <= 0.12


def test_a_guard_refuses_other_weights_of_its_second_model(model, published, stripes, images, tmp_path):
    guard = pl.Guard.fit(model, stripes(20, 1)[0], detector="second_opinion,second=other", test=False)
    guard.save(tmp_path)
    assert guard.calibration.images == 20
    assert pl.Guard.load(tmp_path, model).check(images) == guard.check(images)
    published.head[2].bias[0] += 0.5
    with pytest.raises(pl.InputError, match="second model, other, have changed"):
        pl.Guard.load(tmp_path, model)


def test_a_pupil_turns_to_a_published_models_answers_where_thumbnails_serve_badly(model, published, stripes):
    images = model.pixels(stripes(30, 1)[0])
    plain, free = SecondOpinion(model, "pixels"), SecondOpinion(model)
    for detector in (plain, free):
        detector.fit(images, None)
    assert plain.pupil.agreement < free.pupil.agreement and second_opinion.TRANSFORMER in free.note
    again = SecondOpinion(model)
    again.load_state_dict(free.state_dict())
    assert torch.equal(again(images), free(images))


def test_without_a_second_model_the_default_is_fusion_and_says_so(model, stripes, caplog):
    assert pl.Guard.fit(model, stripes(30, 1)[0], test=False).calibration.detector == "fusion"
    assert "needs at least 100 images" in caplog.text


@pytest.mark.parametrize("name", ["model.yaml", "marker:build"])
def test_a_second_model_is_never_code(model, name):
    with pytest.raises(pl.InputError, match="must be a published one"):
        build_detector(model, f"second_opinion,second={name}")
    with pytest.raises(ValueError, match="must be a published one"):
        SecondOpinion(model).load_state_dict({"network": [name, ""]})
