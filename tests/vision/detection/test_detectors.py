import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from perturblab.vision.cams.grad_cam import GradCam
from perturblab.vision.detectors.base import Batch
from perturblab.vision.detectors.calibration import folds_of, photos_needed, threshold
from perturblab.vision.detectors.cam_edit import CamDetector, CamEdit
from perturblab.vision.detectors.fmd import Fmd
from perturblab.vision.detectors.squeezing import Squeezing

BEFORE = torch.tensor([[0.4, 0.2, 0.15, 0.1, 0.08, 0.04, 0.03]])
AFTER = torch.tensor([[0.1, 0.5, 0.15, 0.12, 0.01, 0.1, 0.02]])


def test_fmd_score_by_hand(model):
    score = Fmd(model, "median", 1).compare(Batch(None, BEFORE.log()), AFTER.log()[None])
    assert score.item() == pytest.approx((0.3 + 0.3 + 0 + 0.02 + 0.08 + 0.1) / 6)


def test_squeezing_takes_the_largest_distance(model):
    score = Squeezing(model).compare(Batch(None, BEFORE.log()), torch.stack([BEFORE, AFTER, BEFORE]).log())
    assert score.item() == pytest.approx(0.3 + 0.3 + 0.02 + 0.07 + 0.06 + 0.01)


def test_edits_follow_the_map(model):
    cam, grey = GradCam(model, "middle"), torch.full((1, 3, 64, 64), 0.5)
    batch = Batch(grey, None, {cam: torch.tensor([[[[0.0, 1.0], [0.5, 1.0]]]])})
    emphasised = CamEdit(cam, "ei")(batch, 0.8)
    assert emphasised[0, 0, 31:33, 31:33].flatten().tolist() == pytest.approx([0.5, 1, 0.9, 1])
    noise = (CamEdit(cam, "wn")(batch, 20) - grey) * 255
    assert not noise[..., :32, :32].any()
    assert (noise[..., 32:, :32].std().item(), noise[..., 32:].std().item()) == pytest.approx((10, 20), rel=0.05)
    assert not torch.equal(CamEdit(cam, "wn")(batch, 20, draw=1), CamEdit(cam, "wn")(batch, 20))


def test_a_cam_score_above_zero_is_the_papers_change_of_label(model, stripes):
    images = model.pixels(stripes(40, 3)[0])
    batch, edit = Batch(images, model(images)), CamEdit(GradCam(model, "middle"), "wn")
    changed = edit.labels(batch, 100, draws=1)[:, 0] != batch.labels
    assert 0 < changed.sum() < 40
    assert torch.equal(CamDetector(edit, 100).signals(batch)[:, 0] > 0, changed)


def test_signals_do_not_depend_on_batch_or_order(bench, model, images):
    for detector in bench.detectors.values():
        together = detector.signals(Batch(images.flip(0), model(images.flip(0)))).flip(0)
        alone = torch.cat([detector.signals(Batch(image, model(image))) for image in images.split(1)])
        torch.testing.assert_close(together, alone, atol=2e-3, rtol=0)


def test_stated_passes_are_the_passes_made(bench, model, images):
    assert bench.detectors["fusion"].passes <= 8
    for name, detector in bench.detectors.items():
        seen = []

        def count(_module, _inputs, logits, seen=seen):
            seen.append(len(logits))

        with model.register_forward_hook(count), model.network.register_forward_hook(count):
            detector.signals(Batch(images, model(images)))
        assert sum(seen) / len(images) + name.startswith("grad_cam") == detector.passes


def test_fusion_needs_no_gradient(bench, model, images):
    with torch.inference_mode():
        assert bench.detectors["fusion"].signals(Batch(images, model(images))).isfinite().all()


@given(st.integers(3, 60), st.sampled_from([0.01, 0.05, 0.07, 0.1, 0.3]))
def test_the_threshold_holds_the_rate_for_each_image_left_out(count, fpr):
    scores = np.random.default_rng(count).normal(size=count)
    flagged = sum(score > threshold(np.delete(scores, row), fpr) for row, score in enumerate(scores))
    assert flagged == int(fpr * count + 1e-9)
    assert bool(flagged) == (count - 1 >= photos_needed(fpr))


def test_crops_of_a_photo_share_a_fold():
    photos = np.random.default_rng(0).integers(1000, 1040, 300)
    assert len(set(zip(photos, folds_of(photos), strict=True))) == len(set(photos))
