"""Every method on a device, against the CPU. The device is CUDA, or the pretend one where its plugin is loaded."""

import copy
import sys

import numpy as np
import pytest
import torch
from torch import nn

import perturblab as pl
from perturblab.events.models.crf import CRF
from perturblab.settings.detect import NAMED_DETECTORS
from perturblab.vision.attacks.pairs import attack
from perturblab.vision.cams.channel_sampling import estimate_confidences
from perturblab.vision.detectors.base import measure
from perturblab.vision.detectors.lookup import build_detector
from tests.events.tiny import QUICK, toy_records, write_checkpoint

pretend = sys.modules.get("tests.devices.pretend")
DEVICE = "pretend:0" if pretend else "cuda"
pytestmark = [] if pretend else pytest.mark.gpu
SIDE = 16


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 6, 3, 2, 1), nn.BatchNorm2d(6), nn.ReLU(), nn.Conv2d(6, 8, 3, 2, 1), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(8 * 4 * 4, 5, bias=False)).eval()


@pytest.fixture
def models(network):
    """On the CPU, and on the device."""
    networks = (copy.deepcopy(network).to(device) for device in ("cpu", DEVICE))
    return [pl.load_classifier(one, input_size=SIDE, mean=[0.5] * 3, std=[0.05] * 3) for one in networks]


@pytest.fixture(scope="module")
def images():
    coarse = np.random.default_rng(0).integers(100, 156, (60, 3, 4, 4), dtype=np.uint8)
    return coarse.repeat(4, 2).repeat(4, 3)


@pytest.mark.parametrize(
    "method",
    [
        *["fgsm_linf", "pgd_linf,eot=1,jpeg=90", "bim_linf,grey=true,low_frequency=true,decay=1", "cw_linf"],
        *["apgd,max_iter=5", "square,queries=20", "pgd_linf,targeted=true,eight_bit=true"],
        *["pgd_l2,strength=2", "pgd_l1,strength=20", "cw_l2,strength=2", "patch,strength=0.2,max_iter=4"],
    ],
)
def test_pairs_from_the_device_fool_the_model_on_the_cpu(models, images, method):
    options = {} if "strength" in method else {"strength": 16 / 255}
    pairs = attack(models[1], images[:12], method, pairs=2, **options)
    assert (models[0].logits(pairs.adversarial()).argmax(1).numpy() == pairs.adversarial_labels).all()
    assert (pairs.adversarial_labels != pairs.labels).all()


@pytest.mark.parametrize("name", NAMED_DETECTORS)
def test_detectors_give_the_cpus_signals(models, images, name):
    options = ",second=pixels" if name == "second_opinion" else ",strength=0.5" * ("_cam" in name or "noise" in name)
    signals = []
    for model in models:
        detector, pixels = build_detector(model, name + options), model.pixels(images)
        detector.fit(pixels[4:], model(pixels[4:]).argmax(1))
        signals.append(measure(detector, pixels[:4]))
    torch.testing.assert_close(*signals, atol=0.02, rtol=0.02)


def test_a_benchmark_with_the_adaptive_attack_runs(models, images):
    sizes = {"pairs": 4, "control_pairs": 1, "edit_images": 1, "tuning_images": 4, "clean_images": 30}
    adaptive = {"images": 2, "steps": 2, "restarts": 1, "strength": 2 / 255}
    cpu, device = (
        pl.benchmark(model, images, "fgsm_linf,strength=8/255", ["fusion", "grad_cam_ei"], adaptive=adaptive, **sizes)
        for model in models
    )
    assert [row["auroc"] for row in device] == pytest.approx([row["auroc"] for row in cpu], abs=0.05)
    assert len(device.adaptive) == 2


def test_a_guard_from_the_device_opens_on_the_cpu_and_takes_float64(models, images, tmp_path):
    guard = pl.Guard.fit(models[1], images, detector="fusion", fpr=0.1, test=False)
    guard.save(tmp_path / "guard")
    expected = [verdict.score for verdict in pl.Guard.load(tmp_path / "guard", models[0]).check(images[:3])]
    assert [verdict.score for verdict in guard.check(images[:3] / 255)] == pytest.approx(expected, abs=0.05)
    torch.testing.assert_close(models[1].logits(images[:3] / 255), models[0].logits(images[:3]), atol=1e-4, rtol=0)


def test_sampled_score_cam_gives_the_cpus_weights():
    channels = torch.rand(40, 4, 4, generator=torch.Generator().manual_seed(0))
    found = [estimate_confidences(channels.to(one), lambda some: -some.mean((1, 2)), 12) for one in ("cpu", DEVICE)]
    torch.testing.assert_close(found[0], found[1].cpu())


@pytest.mark.parametrize(
    "system",
    [
        {"encoder": "nezha", "head": "crf", "adapt": {"steps": 2}},
        {"encoder": "roformer", "head": "crf", "fgm": {}},
        {"encoder": "transformers", "head": "span", "fgm": {"clean_loss": True}},
        {"encoder": "bert", "head": "exercise", "piece_tokens": 24, "training": {"frozen_layers": 1, "averaging": 0.9}},
    ],
    ids=lambda system: system["encoder"],
)
@pytest.mark.usefixtures("equal_reruns")
def test_training_on_the_device_repeats_and_its_model_extracts_as_on_the_cpu(system, tmp_path):
    write_checkpoint(tmp_path / "tiny", spread=0.1)
    settings = QUICK.model_dump(exclude_defaults=True) | {"max_steps": 3, "evaluations": 1, "mixed_precision": False}
    records = toy_records(16)
    for name in ("one", "two"):
        extractor = pl.train(
            system, records, tmp_path / name, dev=records[:3], checkpoint=tmp_path / "tiny", device=DEVICE, **settings
        )
    assert len({(tmp_path / name / "model.safetensors").read_bytes() for name in ("one", "two")}) == 1
    both = extractor.model.eval(), pl.Extractor.load(tmp_path / "two", "cpu").model.eval()
    windows = [window for record in records[:4] for window in extractor.model.windows(record.text)[1]]
    assert extractor.model.device.type == torch.device(DEVICE).type
    torch.testing.assert_close(*(model(model.batch(windows)).cpu() for model in both), atol=1e-3, rtol=1e-3)


@pytest.mark.skipif(not pretend, reason="only the pretend device counts waits")
def test_the_crf_waits_no_more_often_on_a_longer_text():
    crf, counts = CRF(5, batch_first=True).to(DEVICE), []
    for length in (4, 12):
        emissions = torch.randn(2, length, 5).to(DEVICE).requires_grad_()
        tags, mask = torch.zeros(2, length).long().to(DEVICE), torch.ones(2, length).bool().to(DEVICE)
        pretend.waits.clear()
        crf(emissions, tags, mask).backward()
        crf.decode(emissions, mask)
        counts.append(pretend.waits.total())
    assert 0 < counts[0] == counts[1]


@pytest.mark.skipif(not pretend, reason="checks the pretend device itself")
def test_the_device_refuses_what_a_gpu_would():
    ones = torch.ones(2, device=DEVICE)
    for mistake in (lambda: ones + torch.ones(2), ones.numpy, ones.double, lambda: torch.ones(2)[ones > 0]):
        with pytest.raises((RuntimeError, TypeError)):
            mistake()
