"""Real DVC runs of the cheap stages: nothing that changed goes unnoticed, and nothing shared is lost."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from perturblab.core.yaml_files import read_yaml
from perturblab.settings.events import SystemSettings
from perturblab.workspace.create import init_workspace
from perturblab.workspace.git import git
from stages.support.stamps import outdated, write_stamp
from tests.pipeline.conftest import commit, dvc, edit_params

MEDDLING = """
  meddle:
    cmd: python -m stages.meddle
    deps: [work/inputs/common/code/meddle.json, data/corrections]
    params: [detect.wiener_k]
    outs: [work/meddled]
  later:
    cmd: python -m stages.meddle
    deps: [work/meddled]
"""
SCRIPT = """
import os, pathlib
from perturblab.settings.load import load_settings
pathlib.Path("work/meddled").write_text(str(load_settings().detect.wiener_k))
os.system(os.environ.get("EDIT", ""))
"""
APPENDING = "echo pass >> stages/support/part.py"


@pytest.fixture
def study(tmp_path):
    init_workspace(tmp_path / "study")
    return tmp_path / "study"


@pytest.fixture
def meddling(study):
    """A stage that makes the edit in $EDIT after it has read its settings."""
    graph = (study / "dvc.yaml").read_text()
    (study / "dvc.yaml").write_text(graph.replace("\nstages:", "\nstages:" + MEDDLING))
    (study / "stages/meddle.py").write_text(SCRIPT)
    return study


def replacing(old, new):
    return f"sed 's/{old}/{new}/' params.yaml > edited && mv edited params.yaml"


def test_an_edit_during_a_stage_fails_it_and_is_never_recorded_as_used(meddling):
    run = dvc(meddling, "repro meddle", EDIT=replacing("wiener_k: 1.0", "wiener_k: 2.0") + "; touch data/corrections/a")
    assert run.returncode
    assert "changed while meddle ran: detect.wiener_k (1.0 → 2.0), data/corrections/a;" in run.stderr
    assert "meddle" not in read_yaml(meddling / "dvc.lock")["stages"]
    assert dvc(meddling, "repro meddle").returncode == 0
    assert (meddling / "work/meddled").read_text() == "2.0"


@pytest.mark.parametrize("shell", ["sh", "bash"])  # one stays as the stage's parent, and one gives way to it
def test_an_edit_of_another_setting_keeps_the_stage_and_stops_the_run_after_it(meddling, shell):
    run = dvc(meddling, "repro later", EDIT=replacing("^seed: 0", "seed: 4"), SHELL=shutil.which(shell))
    assert "changed since this run began: seed (0 → 4)" in run.stderr
    assert read_yaml(meddling / "dvc.lock")["stages"].keys() == {"settings", "meddle"}


def test_an_edit_of_imported_code_reruns_its_stage_and_fails_it_if_made_meanwhile(meddling):
    (meddling / "stages/support/part.py").write_text("")
    (meddling / "stages/meddle.py").write_text(f"import stages.support.part{SCRIPT}")
    assert "while meddle ran: stages/support/part.py" in dvc(meddling, "repro meddle", EDIT=APPENDING).stderr
    assert dvc(meddling, "repro meddle").returncode == 0
    subprocess.run(APPENDING, shell=True, cwd=meddling, check=True)
    assert "Running stage 'meddle'" in dvc(meddling, "repro meddle").stdout


def test_images_added_to_a_linked_class_folder_are_listed(study, tmp_path):
    (study / "data/raw/photos").mkdir(parents=True)
    for name in ("cat", "dog"):
        (tmp_path / name).mkdir()
        Image.new("RGB", (8, 8), len(name)).save(tmp_path / name / "first.png")
        (study / "data/raw/photos" / name).symlink_to(tmp_path / name)
    edit_params(study, {"vision.images.folder": "data/raw/photos", "vision.models": {}})
    assert dvc(study, "repro images").returncode == 0
    Image.new("RGB", (8, 8), "red").save(tmp_path / "dog/second.png")
    assert dvc(study, "repro images").returncode == 0
    assert "second.png" in "".join(file.read_text() for file in (study / "work/vision/images").glob("*.json"))


def test_new_weights_under_the_same_hub_name_change_the_stamp(tmp_path, monkeypatch):
    root = tmp_path / "hub/models--made--up"
    (root / "refs").mkdir(parents=True)
    code = "import sys, pathlib, stages.support.stamps as s, perturblab.settings.events as e;"
    code += "s.write_stamp(pathlib.Path(sys.argv[1]), e.SystemSettings(checkpoint='made/up'))"
    offline = os.environ | {"HF_HUB_CACHE": str(root.parent), "HF_HUB_OFFLINE": "1"}
    for revision, weights in ("a", "old"), ("b", "old"), ("c", "new"):
        (folder := root / "snapshots" / (revision * 40)).mkdir(parents=True)
        (root / "refs/main").write_text(revision * 40)
        for name, text in {"config.json": "{}", "vocab.txt": "", "model.safetensors": weights}.items():
            (folder / name).write_text(text)
        subprocess.run([sys.executable, "-c", code, tmp_path / revision], env=offline, check=True)
    assert (tmp_path / "a").read_text() == (tmp_path / "b").read_text() != (tmp_path / "c").read_text()


def test_a_stamp_covers_just_the_plugin_that_its_setting_names(study, monkeypatch):
    monkeypatch.chdir(study)
    for name, text in {"mine": "import shared_part", "shared_part": "", "other": ""}.items():
        Path(f"plugins/{name}.py").write_text(text)
    write_stamp(stamp := Path("stamp.json"), SystemSettings(head="mine:Head", checkpoint="data"))
    Path("plugins/other.py").write_text("edited = True")
    assert not list(outdated([stamp]))
    Path("plugins/shared_part.py").write_text("edited = True")
    assert list(outdated([stamp])) == ["mine:Head"]


def test_a_name_never_reaches_the_shell_and_may_be_a_number(study):
    edit_params(study, {"labels.datasets.x;touch MARKER;y": {"path": "data/demo/articles.jsonl"}})
    assert "params.yaml:" in dvc(study, "repro --keep-going split").stderr
    assert not (study / "MARKER").exists()
    datasets = {"2024": {"path": "data/demo/articles.jsonl"}}  # and no schema_file, which is optional
    edit_params(study, {"labels.datasets": datasets, "events.extractions": {}, "exercises.labels": "data/demo"})
    assert dvc(study, "repro split@2024").returncode == 0


def test_the_sharing_recipe_gives_a_clone_the_same_results(study, tmp_path):
    for name in ("shared", "private"):
        shutil.copy(study / "data/demo/articles.jsonl", study / f"data/raw/{name}.jsonl")
        edit_params(study, {f"labels.datasets.{name}": {"path": f"data/raw/{name}.jsonl"}})
    steps = "add data/raw/shared.jsonl", "repro split@shared split@private", f"remote add -d store {tmp_path}/store"
    for step in (*steps, "push"):
        assert dvc(study, step).returncode == 0
    commit(study)

    git("clone", str(study), str(clone := tmp_path / "clone"))
    init_workspace(clone)
    assert dvc(clone, "pull --allow-missing").returncode == 0
    assert "'split@shared' didn't change" in dvc(clone, "repro split@shared").stdout
    assert "data/raw/private.jsonl does not exist" in dvc(clone, "repro split@private").stderr
    for name in ("shared", "private"):
        split = Path("work/events/data", name, "train.jsonl")
        assert (clone / split).read_bytes() == (study / split).read_bytes()
