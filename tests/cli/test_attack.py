import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

from perturblab.cli import app
from perturblab.core.errors import InputError

CARD = "{source: 'net:build', weights: w.pt, classes: [red, green], input_size: 4, mean: [0, 0, 0], std: [1, 1, 1]}"


def run(*arguments):
    lines = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout.splitlines()
    return json.loads(lines[0]) if len(lines) == 1 else list(map(json.loads, lines))


@pytest.fixture
def model(tmp_path):
    """The options for a model that tells red from green, and for images whose channels are 5 levels apart."""
    (tmp_path / "model.yaml").write_text(CARD)
    (tmp_path / "net.py").write_text(
        "from torch import nn\nbuild = lambda: nn.Sequential(nn.Conv2d(3, 2, 4), nn.Flatten())"
    )
    torch.save(
        {"0.weight": torch.eye(2, 3)[..., None, None].repeat(1, 1, 4, 4), "0.bias": torch.zeros(2)}, tmp_path / "w.pt"
    )
    for number in range(20):
        for name, colour in (("red", (105, 100, number)), ("green", (100, 105, number))):
            (tmp_path / "in" / name).mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (4, 4), colour).save(tmp_path / "in" / name / f"{number}.png")
    return ["--model", tmp_path / "model.yaml", "--images", tmp_path / "in"]


def test_an_own_model_from_class_folders_to_png_files(model, tmp_path):
    result = run("attack", *model, "--attack", "bim_linf", "--pairs", 7, "--png", "-o", tmp_path / "out")
    # The channels are 5 levels apart, so each must move by 3.
    assert (result["pairs"], result["success_rate"], result["labels"]) == (7, 1, "folder names")
    np.testing.assert_allclose([result["strength"], result["median_norm"]], 3 / 255, rtol=1e-4)
    assert len(list((tmp_path / "out" / "png" / "adversarial").iterdir())) == 7
    assert run("export-pairs", tmp_path / "out" / "pairs", "-o", tmp_path / "again") == {"pairs": 7, "exported": 7}


def test_a_later_attack_inside_the_image_folder_neither_reads_nor_leaves_the_earlier_one(model, tmp_path):
    out = tmp_path / "in" / "red" / "out"
    command = ["attack", *model, "--strength", "8/255", "--pairs", 99, "-o", out, "--attack"]
    run(*command, "bim_linf", "--png")
    with pytest.raises(InputError, match="an earlier output"):
        run(*command, "fgsm_linf", "--images", out / "png" / "clean")
    assert run(*command, "fgsm_linf")["attempted"] == 40
    assert sorted(path.name for path in out.iterdir()) == ["clean", "pairs"]


def test_no_writer_deletes_the_users_files(model, tmp_path):
    out = tmp_path / "out"
    command = ["attack", *model, "--strength", "8/255", "-o", out, "--attack"]
    run(*command, "bim_linf", "--png", "--pairs", 5)
    mine = ["clean/notes.txt", "pairs/shard-00000 copy.npy", "png/notes.txt", "png/adversarial/00000-edited.png"]
    for name in mine:
        (out / name).write_text("mine")
    run("export-pairs", out / "pairs", "-o", out / "png")
    run(*command, "fgsm_linf", "--pairs", 3)
    assert [path.name for path in (out / "png").rglob("*.png")] == ["00000-edited.png"]
    run(*command, "fgsm_linf", "--png", "--pairs", 2)
    assert len(list((out / "png").rglob("*.png"))) == 5
    assert {(out / name).read_text() for name in mine} == {"mine"}


def test_the_example_attack_with_options(model, tmp_path, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2] / "docs" / "examples")
    command = ["attack", *model, "--pairs", 3, "-o", tmp_path / "out", "--attack", "my_attack:Momentum,steps=4"]
    result = run(*command, "--option", "decay=0.5")
    assert result["pairs"] == 3
    assert 2.5 / 255 < result["strength"] < 3 / 255
    stored = json.loads((tmp_path / "out" / "pairs" / "pairs.json").read_text())
    assert stored["attack"]["options"] == {"steps": 4, "decay": 0.5}
    with pytest.raises(InputError, match="unknown option decays"):
        run(*command, "--option", "decays=0.5")


def test_robust_accuracy_and_imported_pairs(model, tmp_path):
    rows = run("robust-accuracy", *model, "--strength", "2/255,3/255", "--attack", "apgd,max_iter=2", "--sample", 8)
    worst = {row["strength"]: row["robust_accuracy"] for row in rows if row["attack"] == "worst case"}
    assert worst == {"0": 1, "2/255": 1, "3/255": 0}
    run("attack", *model, "--attack", "standard/pgd", "--pairs", 4, "-o", tmp_path / "out")
    sides = (tmp_path / "out" / "png" / side for side in ("clean", "adversarial"))
    result = run("import-pairs", *sides, *model[:2], "-o", tmp_path / "imported")
    assert (result["pairs"], result["strength"]) == (4, pytest.approx(4 / 255, 1e-4))


def test_mistakes_end_in_one_line(cli, tmp_path):
    for attack, message in (("fgsm", "unknown attack 'fgsm'"), ("cw_l2", "absent: no such folder")):
        result = cli(
            "attack", "--model", "resnet18", "--attack", attack, "--images", "absent", "-o", "out", cwd=tmp_path
        )
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
        assert message in result.stderr
    assert not any(tmp_path.iterdir())
