"""The examples of docs/extending.md and an own model, in a workspace made from the wheel."""

import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from perturblab.core.files import write_json_lines
from tests.events.tiny import toy_records, write_checkpoint
from tests.pipeline.conftest import dvc, edit_params, find

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted((ROOT / "docs/examples").glob("*.py"))
NETWORK = """
from torch import nn
from parts import WIDTH

def build():
    return nn.Sequential(nn.Conv2d(3, WIDTH, 3, 2), nn.Tanh(), nn.Flatten(), nn.Linear(WIDTH * 49, 3))
"""
MODEL = {"source": "net:build", "files": "data/raw/mine", "weights": "net.safetensors", "input_size": 16, "pairs": 4}
PARAMS = {
    "labels.datasets": {"toy": {"path": "data/raw/toy.jsonl"}},
    "events.checkpoints": "data/raw/tiny",
    "events.systems": {"runs": {"checkpoint": "data/raw/tiny", "head": "my_head:Runs", "head_options": {"dropout": 0}}},
    "events.training": {"epochs": 4, "batch_size": 8, "learning_rate": 5e-3, "head_learning_rate": 2e-2},
    "events.extractions": {},
    "vision.images": {"folder": "data/raw/photos", "labels": "data/none", "labelled": False, "tuning_share": 0.4},
    "vision.models": {"mine": MODEL | {"mean": [0.5] * 3, "std": [0.2] * 3}},
    "vision.attacks": {"own": {"method": "my_attack:Momentum", "strength": "16/255"}},
    "vision.robustness": {},
    "detect.detectors": {"own": {"method": "mahalanobis:Mahalanobis", "shrinkage": 0.2}},
    "detect.study": {"models": []},
    "detect.adaptive": {"models": []},
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Where the wheel is unpacked, as an installer would."""
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


@pytest.fixture
def study(site, tmp_path):
    folder = tmp_path / "study"
    subprocess.run([sys.executable, "-m", "perturblab", "init", folder], cwd=site, check=True)
    assert (folder / "perturblab").resolve() == site / "perturblab"
    for example in EXAMPLES:
        shutil.copy(example, folder / "plugins")

    raw = folder / "data/raw"
    write_checkpoint(raw / "tiny")
    write_json_lines(raw / "toy.jsonl", toy_records(150))
    for name in ("mine", "photos"):
        (raw / name).mkdir()
    (raw / "mine/net.py").write_text(NETWORK)
    (raw / "mine/parts.py").write_text("WIDTH = 4\n")
    torch.manual_seed(0)
    exec(NETWORK.replace("from parts import WIDTH", "WIDTH = 4"), scope := {})
    save_file(scope["build"]().state_dict(), raw / "mine/net.safetensors")
    for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(30, 16, 16, 3), dtype=np.uint8)):
        Image.fromarray(pixels).save(raw / f"photos/{number}.png")
    edit_params(folder, PARAMS)
    return folder


def stages_run(folder, targets):
    run = dvc(folder, f"repro {targets}")
    assert run.returncode == 0, run.stderr
    return {
        name for name in re.findall(r"Running stage '(.*)'", run.stdout) if not name.startswith(("settings", "inputs"))
    }


def test_the_examples_are_short_and_are_what_the_manual_shows():
    assert len(EXAMPLES) == 3
    for example in EXAMPLES:
        assert len(example.read_text().splitlines()) < 40
        assert example.read_text() in (ROOT / "docs/extending.md").read_text()


def test_own_methods_run_and_each_reruns_just_what_uses_it(study):
    stages_run(study, "report")
    metrics = {track: json.loads((study / f"metrics/{track}.json").read_bytes()) for track in ("events", "vision")}
    assert metrics["events"]["events"]["toy"]["runs"]["0"]["f1"] > 0.3
    assert 0 <= metrics["vision"]["detectors"]["mine"]["own"]["own"]["auroc"] <= 1

    edit_params(study, {"detect.detectors.median": {"method": "fmd_median"}})
    (study / "plugins/unused.py").write_text("")
    ran = stages_run(study, "detect evaluate")
    assert "detect@mine-median" in ran
    assert not ran & {"detect@mine-own", "attack@mine-own", "train@runs-toy-0"}

    with (study / "plugins/mahalanobis.py").open("a") as plugin:
        plugin.write("# edited\n")
    assert stages_run(study, "detect evaluate") == {"detect@mine-own"}


def test_an_own_model_and_plugins_travel_to_a_ray_node(study, api, cli, ray_address):
    assert dvc(study, "remote add -d store ../store").returncode == 0
    run = cli("run", "--track", "vision", "--ray", ray_address, cwd=study)
    assert run.returncode == 0, run.stderr
    assert any(task["name"].startswith("detect@mine-own on Ray") for task in find(api, "task_runs"))
    assert stages_run(study, "tables@vision") == set()


def test_a_report_needs_neither_track_to_have_models(study):
    edit_params(study, {"vision.models": {}, "events.systems": {}, "vision.images.folder": "data/none"})
    stages_run(study, "report")
    assert "toy" in (study / "work/report/index.html").read_text()
