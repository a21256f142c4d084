import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from perturblab.core.errors import InputError
from perturblab.events.models.extractor import Extractor
from perturblab.events.scoring import score
from perturblab.events.training import trainer
from perturblab.events.training.learner import Learner
from perturblab.settings.events import FgmSettings, SystemSettings
from tests.events.tiny import QUICK, SCHEMA, toy_records, write_checkpoint
from tests.events.training.train_toy import train_toy

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
BRIEF = QUICK.model_copy(update={"max_steps": 6, "checkpoint_steps": 2, "evaluations": 2})
RECORDS, DEV = toy_records(24), toy_records(8, seed=1)


@pytest.fixture
def run(checkpoint, tmp_path):
    def run(name, settings=BRIEF, records=RECORDS, schema=SCHEMA, seed=0, device="cpu", start=None, **system):
        system = SystemSettings(checkpoint=str(checkpoint), **system)
        return trainer.train(
            system, settings, schema, records, DEV, tmp_path / name, seed=seed, device=device, start=start
        )

    return run


@pytest.fixture
def steps(monkeypatch):
    """Counts optimiser steps, and interrupts the one numbered `fatal`."""

    def step(self, *arguments):
        step.count += 1
        if step.count == step.fatal:
            raise KeyboardInterrupt
        return original(self, *arguments)

    original, step.count, step.fatal = Learner.step, 0, None
    monkeypatch.setattr(Learner, "step", step)
    return step


def weights(folder):
    return load_file(folder / "model.safetensors")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("system", [{"encoder": "nezha"}, {"encoder": "roformer", "fgm": FgmSettings()}])
def test_the_papers_other_systems_learn(run, tmp_path, system, device):
    run("model", QUICK, toy_records(128), device=device, **system)
    assert score(DEV, Extractor.load(tmp_path / "model", device).extract_records(DEV))["char"]["f1"] > 0.5


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("head", ["crf", "span"])
@pytest.mark.usefixtures("equal_reruns")
def test_a_killed_run_goes_on_to_the_same_weights(run, tmp_path, steps, head, device):
    options = {"head": head, "fgm": FgmSettings(), "device": device}
    whole = run("whole", **options)
    steps.count, steps.fatal = 0, 5
    with pytest.raises(KeyboardInterrupt):
        run("killed", **options)
    assert not (tmp_path / "killed").exists()
    assert run("killed", **options) == whole
    assert steps.count == 5 + 2
    torch.testing.assert_close(weights(tmp_path / "killed"), weights(tmp_path / "whole"), atol=0, rtol=0)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["killed", "whole"]


@pytest.mark.parametrize("change", [{"seed": 1}, {"records": RECORDS[1:]}, {"fgm": FgmSettings()}])
def test_a_checkpoint_of_other_inputs_is_ignored(run, steps, change):
    steps.fatal = 5
    with pytest.raises(KeyboardInterrupt):
        run("model")
    run("model", **change)
    assert steps.count == 5 + 6


def test_the_weights_with_the_best_dev_score_are_kept(run, tmp_path, monkeypatch):
    scores, states = iter([0.2, 0.9, 0.4]), []

    def judge(model, *_):
        states.append({name: weight.clone() for name, weight in model.state_dict().items()})
        return next(scores), 0.0

    monkeypatch.setattr(trainer, "best_threshold", judge)
    trained = run("model", BRIEF.model_copy(update={"evaluations": 3}))
    assert [(point.step, point.dev_f1) for point in trained.curve] == [(2, 0.2), (4, 0.9), (6, 0.4)]
    torch.testing.assert_close(weights(tmp_path / "model"), states[1], atol=0, rtol=0)


def test_training_can_start_from_a_model_of_another_schema(run, tmp_path, span_model):
    barely = BRIEF.model_copy(update={"max_steps": 1, "learning_rate": 1e-9, "head_learning_rate": 1e-9})
    run("model", barely, schema={"试验": ("装备",), **SCHEMA}, start=span_model, head="span")
    before, after = weights(span_model), weights(tmp_path / "model")
    for name in ("encoder.layers.1.qkv.weight", "head.reader.leftwards.weight_hh_l0"):
        torch.testing.assert_close(after[name], before[name])
    assert len(after["head.triggers.edges.bias"]) == 6
    with pytest.raises(InputError, match="2-layer bert, which is not the system's"):
        run("other", start=span_model, encoder="nezha")


def test_bad_inputs_are_refused_before_any_step(run, tmp_path, steps):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "thesis.txt").touch()
    with pytest.raises(InputError, match="not a model folder"):
        run("mine")
    with pytest.raises(InputError, match="no arguments to learn from"):
        run("model", records=[replace(record, events=()) for record in RECORDS])
    with pytest.raises(InputError, match=r"record '0-.*访问"):
        run("model", schema={"演习": SCHEMA["演习"]})
    assert steps.count == 0


def test_two_processes_learn_what_one_does(tmp_path):
    write_checkpoint(tmp_path / "bert", attention_probs_dropout_prob=0, hidden_dropout_prob=0)
    script, loopback = Path(__file__).with_name("train_toy.py"), "lo0" if sys.platform == "darwin" else "lo"
    shared = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": loopback}
    shared |= {"OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, script, tmp_path / "bert", tmp_path / "two"]
    workers = [subprocess.Popen(command, env=os.environ | shared | {"RANK": n, "LOCAL_RANK": n}) for n in "01"]
    try:
        train_toy(tmp_path / "bert", tmp_path / "one", passes=4)
        assert [worker.wait(timeout=300) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    one, two, start = (weights(tmp_path / name) for name in ("one", "two", "bert"))
    name = "encoder.layers.0.widen.weight"
    learnt = (one[name] - start["encoder.layer.0.intermediate.dense.weight"]).norm()
    assert (one[name] - two[name]).norm() < 0.01 * learnt
