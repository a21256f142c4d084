import json

import numpy as np
import torch
from PIL import Image
from typer.testing import CliRunner

from perturblab.cli import app

CARD = "{source: 'net:build', weights: w.pt, classes: [red, green], input_size: 4, mean: [0, 0, 0], std: [1, 1, 1]}"


def test_an_own_model_from_class_folders_to_png_files(tmp_path):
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

    def run(*arguments):
        return json.loads(CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout)

    model = ["--model", tmp_path / "model.yaml", "--images", tmp_path / "in"]
    result = run("attack", *model, "--attack", "bim_linf", "--pairs", 7, "--png", "-o", tmp_path / "out")
    # The channels are 5 levels apart, so each must move by 3.
    assert (result["pairs"], result["success_rate"], result["labels"]) == (7, 1, "folder names")
    np.testing.assert_allclose([result["strength"], result["median_norm"]], 3 / 255, rtol=1e-4)
    assert len(list((tmp_path / "out" / "png" / "adversarial").iterdir())) == 7
    assert run("export-pairs", tmp_path / "out" / "pairs", "-o", tmp_path / "again") == {"pairs": 7, "exported": 7}


def test_mistakes_end_in_one_line(cli, tmp_path):
    for attack, message in (("fgsm", "unknown attack 'fgsm'"), ("cw_l2", "absent: no such folder")):
        result = cli(
            "attack", "--model", "resnet18", "--attack", attack, "--images", "absent", "-o", "out", cwd=tmp_path
        )
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
        assert message in result.stderr
    assert not any(tmp_path.iterdir())
