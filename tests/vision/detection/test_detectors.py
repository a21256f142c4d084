import inspect
import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from perturblab.core.errors import InputError
from perturblab.settings.detect import _BUILT_IN_OPTIONS, DETECTORS, NAMED_DETECTORS
from perturblab.vision.detectors.base import Detector, measure, options_of
from perturblab.vision.detectors.cache import ImageCache
from perturblab.vision.detectors.calibration import folds_of, photos_needed, threshold
from perturblab.vision.detectors.cam import CamDetector
from perturblab.vision.detectors.fmd import Fmd
from perturblab.vision.detectors.fusion import Fusion
from perturblab.vision.detectors.lookup import build_detector
from perturblab.vision.detectors.squeezing import Squeezing
from perturblab.vision.detectors.state import pack, unpack

BEFORE = torch.tensor([[0.4, 0.2, 0.15, 0.1, 0.08, 0.04, 0.03]])
AFTER = torch.tensor([[0.1, 0.5, 0.15, 0.12, 0.01, 0.1, 0.02]])


def test_fmd_score_by_hand(model):
    score = Fmd(model, "median", 1).compare(None, BEFORE.log(), AFTER.log()[None])
    assert score.item() == pytest.approx((0.3 + 0.3 + 0 + 0.02 + 0.08 + 0.1) / 6)


def test_squeezing_takes_the_largest_distance(model):
    score = Squeezing(model).compare(None, BEFORE.log(), torch.stack([BEFORE, AFTER, BEFORE]).log())
    assert score.item() == pytest.approx(0.3 + 0.3 + 0.02 + 0.07 + 0.06 + 0.01)


def test_edits_follow_the_map(model):
    grey, maps = torch.full((1, 3, 64, 64), 0.5), torch.tensor([[[[0.0, 1.0], [0.5, 1.0]]]])
    emphasised = CamDetector(model, edit="ei").edited(grey, maps, 0.8)
    assert emphasised[0, 0, 31:33, 31:33].flatten().tolist() == pytest.approx([0.5, 1, 0.9, 1])
    noisy = CamDetector(model, edit="wn")
    noise = (noisy.edited(grey, maps, 20) - grey) * 255
    assert not noise[..., :32, :32].any()
    assert (noise[..., 32:, :32].std().item(), noise[..., 32:].std().item()) == pytest.approx((10, 20), rel=0.05)
    assert not torch.equal(noisy.edited(grey, maps, 20, draw=1), noisy.edited(grey, maps, 20))


def test_a_cam_score_above_zero_is_the_papers_change_of_label(model, stripes):
    images, detector = model.pixels(stripes(40, 3)[0]), CamDetector(model, "grad_cam", strength=100, draws=1)
    changed = detector.edited_labels([images], 100)[:, 0] != model(images).argmax(1).numpy()
    assert 0 < changed.sum() < 40
    assert (detector(images) > 0).tolist() == changed.tolist()


def test_signals_do_not_depend_on_batch_or_order(evaluations, images):
    for detector in (evaluation.detector for evaluation in evaluations.values()):
        alone = torch.cat([detector.signals(image) for image in images.split(1)])
        torch.testing.assert_close(detector.signals(images.flip(0)).flip(0), alone, atol=2e-3, rtol=0)


@pytest.mark.parametrize("name", NAMED_DETECTORS)
def test_each_detector_works_in_the_models_own_channels_with_its_stated_passes(name, model, grey_model, images):
    for classifier, pixels in ((model, images), (grey_model, images[:, :1])):
        detector, seen = build_detector(classifier, name + ",second=pixels" * (name == "second_opinion")), []
        detector.fit(pixels, classifier(pixels).argmax(1))

        def note(_module, inputs, seen=seen):
            seen.append(inputs[0].shape[:2])

        with classifier.register_forward_pre_hook(note), classifier.network.register_forward_pre_hook(note):
            scores = detector(pixels)
        assert scores.shape == (len(pixels),) and scores.isfinite().all()
        assert {channels for _, channels in seen} == {classifier.channels}
        assert sum(count for count, _ in seen) / len(pixels) + name.startswith("grad_cam") == detector.passes


def test_fusion_needs_no_gradient(model, images):
    with torch.inference_mode():
        assert Fusion(model).signals(images).isfinite().all()


@pytest.mark.parametrize("name", ["fusion", "grad_cam_wn"])
def test_a_detector_that_was_not_fitted_says_so(model, images, name):
    with pytest.raises(InputError, match="on clean images before calling"):
        build_detector(model, name)(images)


@pytest.mark.parametrize(
    ("scores", "message"),
    [(torch.zeros(6, 2), r"shaped \(6,\); it gave shape \(6, 2\)"), (None, "NoneType"), ([np.nan] * 6, "not finite")],
)
def test_wrong_scores_are_explained(model, images, scores, message):
    with pytest.raises(InputError, match=message):
        measure(type("Odd", (Detector,), {"__call__": lambda self, images: scores})(model), images)


def test_a_subclass_of_a_built_in_is_scored_by_its_own_call(model, images):
    class Negated(Squeezing):
        def __call__(self, images):
            return -super().__call__(images)

    assert measure(Negated(model), images)[:, 0].tolist() == (-Squeezing(model)(images)).tolist()


def test_options_are_validated_and_remembered(model):
    assert options_of(build_detector(model, "fmd_wiener,wiener_k=2")) == {"filter": "wiener", "wiener_k": 2}
    assert options_of(Fmd(model, "wiener", wiener_k=2)) == {"filter": "wiener", "wiener_k": 2}
    for text, message in {"fmd,wiener_q=2": "did you mean wiener_k", "fusoin": "did you mean fusion"}.items():
        with pytest.raises(InputError, match=message):
            build_detector(model, text)


@pytest.mark.parametrize("method", _BUILT_IN_OPTIONS)
def test_the_settings_know_the_built_in_options(method):
    _, *parameters = inspect.signature(DETECTORS.find(method)).parameters.values()
    assert {one.name: one.default for one in parameters} == _BUILT_IN_OPTIONS[method]().model_dump()


def test_a_state_survives_json():
    state = {"means": {3: torch.eye(2)}, "pair": (np.float32(2), np.arange(2)), "plain": [None, "a", True, -np.inf]}
    back = unpack(json.loads(json.dumps(pack(state, arrays := []), allow_nan=False)), arrays, "cpu")
    assert repr(back) == repr(state)
    with pytest.raises(TypeError):
        pack(np.array([print]), [])


def test_a_cache_computes_each_image_once_and_only_for_its_model(model, grey_model, images, tmp_path):
    asked = []

    def compute(part):
        asked.append(len(part))
        return part.mean((1, 2, 3))

    cache = ImageCache.for_model(model)
    cache.recall("mean", images[:4], compute)
    cache.write(tmp_path / "cache.npz")
    for classifier in (model, grey_model):
        found = ImageCache.for_model(classifier, tmp_path / "cache.npz").recall("mean", images.flip(0), compute)
        torch.testing.assert_close(found, images.mean((1, 2, 3)).flip(0))
    assert asked == [4, 2, 6]


@given(st.integers(3, 60), st.sampled_from([0.01, 0.05, 0.07, 0.1, 0.3]))
def test_the_threshold_holds_the_rate_for_each_image_left_out(count, fpr):
    scores = np.random.default_rng(count).normal(size=count)
    flagged = sum(score > threshold(np.delete(scores, row), fpr) for row, score in enumerate(scores))
    assert flagged == int(fpr * count + 1e-9)
    assert bool(flagged) == (count - 1 >= photos_needed(fpr))


def test_crops_of_a_photo_share_a_fold():
    photos = np.random.default_rng(0).integers(1000, 1040, 300)
    assert len(set(zip(photos, folds_of(photos), strict=True))) == len(set(photos))


def test_detectors_that_share_a_cache_classify_an_image_once(model, images):
    cache, passes = ImageCache(), []
    detectors = [build_detector(model, name) for name in ("fmd_median", "fmd_wiener", "squeezing")]
    alone = [detector(images) for detector in detectors]
    with model.register_forward_hook(lambda _module, _inputs, logits: passes.append(len(logits))):
        for detector, expected in zip(detectors, alone, strict=True):
            detector.image_cache = cache
            torch.testing.assert_close(detector(images), expected, atol=1e-5, rtol=0)
    assert sum(passes) == (1 + 1 + 1 + 3) * len(images)
