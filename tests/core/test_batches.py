"""Running out of memory, played by hooks that refuse large batches."""

import numpy as np
import pytest
import torch
from torch import nn

import perturblab as pl
from perturblab.core.batches import BatchLimit
from perturblab.core.runtime import attention_kernels
from perturblab.events.training.assembly import assemble
from perturblab.events.training.learner import Learner
from perturblab.settings.events import SystemSettings
from tests.events.tiny import QUICK, SCHEMA, toy_records, write_checkpoint

IMAGES = np.random.default_rng(0).integers(256, size=(60, 3, 8, 8), dtype=np.uint8)


def holding(module, most, message="CUDA out of memory"):
    def refuse(_module, inputs):
        if len(inputs[0]) > most:
            raise RuntimeError(message)

    module.register_forward_pre_hook(refuse)


def classifier():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.Tanh(), nn.Flatten(), nn.Linear(4 * 8 * 8, 3, bias=False))
    return pl.load_classifier(network, input_size=8, mean=[0.5] * 3, std=[0.2] * 3)


@pytest.mark.parametrize(("free", "expected"), [(10_000, 64), (1280, 64), (1279, 32), (100, 4), (1, 1)])
def test_a_batch_takes_at_most_half_of_the_free_memory(monkeypatch, free, expected):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free, 10**9))
    assert BatchLimit(64).fit(torch.device("cuda"), lambda: 10).size == expected


def test_a_gradients_memory_is_that_of_the_activations_it_needs():
    assert classifier().gradient_bytes() == 4 * (4 * 8 * 8)  # tanh's output; frozen layers need no input


def test_a_benchmark_gives_the_same_figures_in_less_memory():
    cramped, boards = classifier(), []
    holding(cramped, 5)
    for model in (classifier(), cramped):
        options = {"pairs": 6, "control_pairs": 0, "adaptive": {"images": 2, "steps": 2, "strength": 2 / 255}}
        boards.append(pl.benchmark(model, IMAGES, "bim_linf,strength=8/255", ["fusion", "score_cam_ei"], **options))
    assert cramped.batch_size == 4
    assert [row["score"] for row in boards[1].scores] == pytest.approx([r["score"] for r in boards[0].scores], abs=0.01)


@pytest.mark.parametrize(("most", "message"), [(0, "MPS backend out of memory"), (5, "another fault")])
def test_other_faults_and_too_little_memory_for_one_image_are_raised(most, message):
    holding(model := classifier(), most, message)
    with pytest.raises(RuntimeError, match=message):
        model.logits(IMAGES)


def test_a_training_step_and_extraction_give_the_same_in_less_memory(tmp_path):
    write_checkpoint(tmp_path, hidden_dropout_prob=0, attention_probs_dropout_prob=0)
    settings, records = QUICK.model_copy(update={"mixed_precision": False}), toy_records(8)
    outcomes = []
    for most in (8, 3):
        torch.manual_seed(0)
        model, windows = assemble(SystemSettings(checkpoint=str(tmp_path)), settings, SCHEMA, records, None)
        model.head.dropout.p = 0
        holding(model.encoder, most)
        loss = Learner(model, settings, None, "cpu").step(windows, 1.0)
        events = [record.events for record in pl.Extractor(model).extract_records(records)]
        outcomes.append((loss, model.head.emit.weight, [[len(one.arguments) for one in some] for some in events]))
    torch.testing.assert_close(*outcomes, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("repeatable", "learning"), [(True, True), (True, False), (False, True)])
def test_only_gradients_that_must_repeat_give_up_fused_attention(monkeypatch, repeatable, learning):
    monkeypatch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: repeatable)
    with torch.set_grad_enabled(learning), attention_kernels(torch.device("cuda")):
        fused = torch.backends.cuda.flash_sdp_enabled(), torch.backends.cuda.mem_efficient_sdp_enabled()
    assert fused == (not (repeatable and learning),) * 2
