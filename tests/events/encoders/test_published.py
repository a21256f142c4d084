"""The paper profile's checkpoints, with the keys of their published configs. Only the large sizes are made small."""

from pathlib import Path

import pytest
import torch
from ruamel.yaml import YAML

from perturblab.events.encoders import checkpoints
from perturblab.settings.events import SystemSettings
from tests.events.tiny import VOCABULARY, sample_inputs, write_checkpoint

SHARED = {
    **{"attention_probs_dropout_prob": 0.1, "hidden_dropout_prob": 0.1, "hidden_act": "gelu", "pad_token_id": 0},
    **{"initializer_range": 0.02, "layer_norm_eps": 1e-12, "type_vocab_size": 2, "max_position_embeddings": 512},
}
CONFIGS = {
    "google-bert/bert-base-chinese": {
        **{"model_type": "bert", "architectures": ["BertForMaskedLM"], "directionality": "bidi"},
        **{"pooler_fc_size": 768, "pooler_num_attention_heads": 12, "pooler_num_fc_layers": 3},
        **{"pooler_size_per_head": 128, "pooler_type": "first_token_transform"},
    },
    "sijunhe/nezha-cn-base": {
        **{"model_type": "nezha", "architectures": ["NeZhaForMaskedLM"], "_name_or_path": "nezha-cn-base"},
        **{"embedding_size": 128, "inner_group_num": 1, "num_hidden_groups": 1, "classifier_dropout": 0.1},
        **{"bos_token_id": 2, "eos_token_id": 3, "max_relative_position": 64, "use_relative_position": True},
        **{"torch_dtype": "float32", "transformers_version": "4.20.0.dev0", "use_cache": True},
    },
    "junnyu/roformer_chinese_base": {
        **{"model_type": "roformer", "architectures": ["RoFormerForMaskedLM"], "max_position_embeddings": 1536},
        **{"embedding_size": 32, "rotary_value": False, "use_cache": True},  # its embedding_size is its hidden_size
    },
}
PROFILE = YAML(typ="safe").load(Path(__file__).parents[3] / "profiles" / "paper.yaml")


@pytest.mark.parametrize("name", PROFILE["events"]["systems"])
def test_each_system_of_the_paper_profile_loads_its_published_layout(tmp_path, monkeypatch, name):
    system = SystemSettings(**PROFILE["events"]["systems"][name])
    config = SHARED | CONFIGS[system.source]
    weights = write_checkpoint(tmp_path, prefix=f"{config['model_type']}.", **config)
    other_tasks = {"cls.predictions.bias": torch.zeros(1), f"{config['model_type']}.pooler.dense.bias": torch.zeros(1)}
    (tmp_path / "model.safetensors").unlink()
    torch.save(weights | other_tasks, tmp_path / "pytorch_model.bin")
    monkeypatch.setattr(checkpoints.hub, "fetch", lambda *_: tmp_path)
    encoder, kind, description = checkpoints.load_pretrained(system.model_copy(update={"layers": None}))
    assert (kind, description) == (config["model_type"], system.source)
    assert torch.equal(encoder.words, weights[f"{kind}.embeddings.word_embeddings.weight"])
    assert encoder.read(*sample_inputs()).shape == (2, 80, 32)


def test_an_uncut_encoder_takes_its_published_checkpoint_and_a_cut_one_is_derived():
    sources = [SystemSettings(encoder=name).source for name in ("bert", "nezha", "roformer")]
    assert sources == list(CONFIGS)
    assert [repo for repo, _ in SystemSettings(encoder="roformer", layers=3).hub_files] == sources[:1]


def test_a_derived_roformer_ignores_an_embedding_size_that_its_bert_never_read(tmp_path):
    write_checkpoint(tmp_path, embedding_size=128)
    encoder = checkpoints.load_pretrained(SystemSettings(encoder="roformer", checkpoint=str(tmp_path))).encoder
    assert encoder.words.shape == (len(VOCABULARY), 32)
