import json
import math
from itertools import product
from pathlib import Path

import pytest
import torch
import transformers

from perturblab.events.encoders.attention import PlainAttention, RelativeAttention, drop
from perturblab.events.encoders.checkpoints import load_pretrained
from perturblab.settings.events import SystemSettings
from tests.events.tiny import VOCABULARY, sample_inputs, write_checkpoint


def encode(folder, architecture, ids, mask):
    encoder = load_pretrained(SystemSettings(encoder=architecture, checkpoint=str(folder))).encoder.eval()
    return encoder(encoder.embed(ids), mask)[mask]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Bert", {}),
        ("RoFormer", {}),
        ("RoFormer", {"rotary_value": True, "embedding_size": 16, "hidden_act": "gelu_new"}),
    ],
)
def test_equals_transformers_on_a_checkpoint_that_it_saved(tmp_path, name, options):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = getattr(transformers, f"{name}Config")(
        vocab_size=len(VOCABULARY), initializer_range=0.3, **sizes, **options
    )
    theirs = getattr(transformers, f"{name}ForMaskedLM")(config).eval()
    theirs.save_pretrained(tmp_path)
    transformers.BertTokenizer(vocab={token: index for index, token in enumerate(VOCABULARY)}).save_pretrained(tmp_path)
    ids, mask = sample_inputs()
    expected = theirs.base_model(ids, attention_mask=mask).last_hidden_state[mask]
    torch.testing.assert_close(encode(tmp_path, name.lower(), ids, mask), expected, atol=1e-4, rtol=0)


def test_nezha_equals_the_outputs_recorded_from_transformers_4_57(tmp_path):
    reference = json.loads(Path(__file__).with_name("nezha_reference.json").read_bytes())
    write_checkpoint(tmp_path, "nezha", "nezha.")
    ours = encode(tmp_path, "nezha", *sample_inputs())[::8]
    torch.testing.assert_close(ours, torch.tensor(reference["every_eighth_token"]), atol=2e-5, rtol=0)


def test_nezha_attention_follows_its_formula():
    length, size, reach = 7, 4, 2
    qkv = torch.randn(3, 1, 1, length, size, generator=torch.Generator().manual_seed(0))
    query, key, value = qkv[:, 0, 0]
    relation = torch.zeros(length, length, size)
    for i, j, k in product(range(length), range(length), range(size)):
        angle = (max(-reach, min(reach, j - i)) + reach) / 10000 ** (2 * (k // 2) / size)
        relation[i, j, k] = math.cos(angle) if k % 2 else math.sin(angle)
    expected = [((key + relation[i]) @ query[i] / size**0.5).softmax(0) @ (value + relation[i]) for i in range(length)]
    attend = RelativeAttention(torch.ones(1, length, dtype=torch.bool), size, reach)
    torch.testing.assert_close(attend(qkv, 0.0)[0, 0], torch.stack(expected))


@pytest.mark.parametrize("architecture", ["nezha", "roformer"])
def test_derived_encoders_read_past_the_position_table(tmp_path, architecture):
    write_checkpoint(tmp_path)
    ids = torch.randint(len(VOCABULARY), (1, 700))
    assert encode(tmp_path, architecture, ids, ids >= 0).isfinite().all()


def test_the_published_bert_equals_transformers():
    name = "google-bert/bert-base-chinese"
    encoder = load_pretrained(SystemSettings(checkpoint=name, layers=2)).encoder
    tokenizer = encoder.checkpoint.tokenizer
    ids = torch.tensor([[tokenizer.first, *tokenizer("两国海军举行联合演习。").ids, tokenizer.last]])
    expected = transformers.BertModel.from_pretrained(name, num_hidden_layers=2)(ids).last_hidden_state
    torch.testing.assert_close(encoder.eval()(encoder.embed(ids), ids > 0), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_dropout_drops_its_share_and_keeps_the_mean(share):
    torch.manual_seed(0)
    dropped = drop(torch.ones(999, 1001), share)
    assert (dropped == 0).float().mean().item() == pytest.approx(share, abs=0.002)
    assert dropped.mean().item() == pytest.approx(1, abs=0.004)
    for lane in range(4):
        assert (dropped.flatten()[lane::4] == 0).float().mean().item() == pytest.approx(share, abs=0.004)


def test_attention_in_training_equals_the_fused_kernel():
    qkv, mask = torch.randn(3, 2, 4, 9, 8), torch.arange(9) < torch.tensor([[9], [5]])
    attend = PlainAttention(mask)
    torch.testing.assert_close(attend(qkv, 1e-9), attend(qkv, 0.0))
