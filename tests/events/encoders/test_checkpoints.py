import json

import pytest
import torch
from safetensors.torch import save_file

from perturblab.core.errors import InputError
from perturblab.events.encoders import checkpoints
from perturblab.settings.events import SystemSettings
from tests.events.tiny import write_checkpoint


def load(folder, **system):
    return checkpoints.load_pretrained(SystemSettings(checkpoint=str(folder), **system))


def test_a_cut_and_a_derivation_are_named(tmp_path):
    weights = write_checkpoint(tmp_path / "我的 bert")
    encoder, _, description = load(tmp_path / "我的 bert", encoder="roformer", layers=1)
    assert description == "roformer derived from 我的 bert, first 1 of 2 layers"
    assert len(encoder.layers) == 1
    assert torch.equal(encoder.layers[0].widen.weight, weights["encoder.layer.0.intermediate.dense.weight"])


def test_the_layout_of_nezhas_first_release_loads(tmp_path):
    weights = write_checkpoint(tmp_path, "nezha", "bert.")
    config = json.loads((tmp_path / "config.json").read_bytes()) | {"model_type": "bert", "use_relative_position": True}
    (tmp_path / "config.json").write_text(json.dumps(config))
    old = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): w for name, w in weights.items()
    }
    table = "bert.encoder.layer.0.attention.self.relative_positions_encoding.positions_encoding"
    torch.save(old | {"cls.predictions.bias": torch.zeros(1), table: torch.zeros(1)}, tmp_path / "pytorch_model.bin")
    (tmp_path / "model.safetensors").unlink()
    encoder, _, description = load(tmp_path, encoder="nezha")
    assert "derived" not in description
    assert torch.equal(encoder.norm.weight, weights["bert.embeddings.LayerNorm.weight"])
    with pytest.raises(InputError, match="a nezha checkpoint cannot serve as encoder bert"):
        load(tmp_path, encoder="bert")
    assert load(tmp_path).name == "nezha"


@pytest.mark.parametrize(
    ("name", "weight", "message"),
    [
        ("encoder.layer.1.output.dense.bias", None, "lacks the weight encoder.layer.1.output.dense.bias"),
        ("encoder.layer.1.output.dense.bias", torch.zeros(5), r"is \(5,\), but config.json gives \(32,\)"),
        ("encoder.layer.0.adapter.weight", torch.zeros(5), "left unloaded, such as encoder.layer.0.adapter.weight"),
        ("encoder.layer.2.output.dense.bias", torch.zeros(32), "left unloaded"),
    ],
)
def test_every_weight_is_accounted_for(tmp_path, name, weight, message):
    weights = write_checkpoint(tmp_path) | {name: weight}
    save_file({key: value for key, value in weights.items() if value is not None}, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=message):
        load(tmp_path)


@pytest.mark.parametrize("name", ["config.json", "vocab.txt", "model.safetensors"])
@pytest.mark.parametrize("content", [None, b"", b"[1]"])
def test_a_missing_or_damaged_file_is_one_message(tmp_path, name, content):
    write_checkpoint(tmp_path)
    (tmp_path / name).unlink() if content is None else (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError) as error:
        load(tmp_path)
    assert "\n" not in str(error.value)


def test_too_many_layers_are_refused(tmp_path):
    write_checkpoint(tmp_path)
    with pytest.raises(InputError, match="has 2 layers, but layers is 3"):
        load(tmp_path, layers=3)


def test_a_checkpoint_that_is_nowhere_is_one_message(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="'nobody/nothing' is no folder, and the model hub did not serve"):
        load("nobody/nothing")
