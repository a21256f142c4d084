import json
import shutil

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import pre_tokenizers

from perturblab.core.errors import InputError
from perturblab.events.data.records import Argument, Event, Record
from perturblab.events.encoders import checkpoints
from perturblab.events.models.extractor import Extractor
from perturblab.events.scoring import score
from perturblab.events.training.systems import train
from perturblab.settings.events import SystemSettings
from tests.events.tiny import QUICK, VOCABULARY, sample_inputs, toy_record, toy_records


def save_tiny(folder, name, **options):
    if name == "Roberta":
        tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
        tokenizer = transformers.RobertaTokenizer(vocab={token: n for n, token in enumerate(tokens)}, merges=[])
    else:
        tokenizer = transformers.BertTokenizer(vocab={token: n for n, token in enumerate(VOCABULARY)})
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"vocab_size": len(tokenizer), "max_position_embeddings": 96, "initializer_range": 0.1}
    torch.manual_seed(0)
    model = getattr(transformers, f"{name}ForMaskedLM")(getattr(transformers, f"{name}Config")(**sizes, **options))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model.eval().base_model


@pytest.mark.parametrize(("name", "limit"), [("Roberta", 94), ("Electra", 96), ("Ernie", 96)])
def test_it_trains_with_fgm_and_opens_without_its_checkpoint(tmp_path, name, limit):
    theirs = save_tiny(tmp_path / "published", name)
    encoder = checkpoints.load_pretrained(SystemSettings(checkpoint=str(tmp_path / "published"))).encoder.eval()
    ids, mask = sample_inputs()
    ids = ids.clamp(min=5)
    torch.testing.assert_close(encoder.read(ids, mask)[mask], theirs(ids, attention_mask=mask)[0][mask])
    assert encoder.max_tokens == limit

    settings = QUICK.model_dump() | {"checkpoint": tmp_path / "published", "layers": 1, "max_tokens": 600, "epochs": 5}
    extractor = train("bert_crf", toy_records(96), tmp_path / "model", fgm={}, **settings)
    shutil.rmtree(tmp_path / "published")
    test = [*toy_records(16, seed=2), toy_record("long", [("访问", "岚国", "", "北港")] * 20)]
    found = Extractor.load(tmp_path / "model").extract_records(test)
    assert found == extractor.extract_records(test)
    assert score(test, found)["char"]["f1"] > 0.3
    assert all(r.text.startswith(a.text, a.start) for r in found for event in r.events for a in event.arguments)


def test_code_that_a_checkpoint_names_is_not_run(tmp_path):
    save_tiny(tmp_path, "Electra")
    (tmp_path / "theirs.py").write_text("raise SystemExit('ran')")
    config = json.loads((tmp_path / "config.json").read_bytes()) | {"auto_map": {"AutoModel": "theirs.Model"}}
    (tmp_path / "config.json").write_text(json.dumps(config | {"_attn_implementation": "no_such_kernel"}))
    assert checkpoints.load_pretrained(SystemSettings(checkpoint=str(tmp_path))).name == "transformers"
    (tmp_path / "config.json").write_text(json.dumps(config | {"model_type": "theirs"}))
    with pytest.raises(InputError, match="no model of type 'theirs'"):
        checkpoints.load_pretrained(SystemSettings(checkpoint=str(tmp_path)))


@pytest.mark.parametrize(
    ("change", "message"),
    [({"num_hidden_layers": 3}, "lacks the weight encoder.layer.2"), ({"model_type": "marian"}, "has a decoder")],
)
def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path, change, message):
    save_tiny(tmp_path, "Electra")
    (tmp_path / "config.json").write_text(json.dumps(json.loads((tmp_path / "config.json").read_bytes()) | change))
    with pytest.raises(InputError, match=message):
        checkpoints.load_pretrained(SystemSettings(checkpoint=str(tmp_path)))


@pytest.fixture(scope="module")
def xlm_roberta(tmp_path_factory):
    def record(number, country, place, pattern):
        text = pattern.format(country, place)
        arguments = Argument("country", country, text.index(country)), Argument("place", place, text.index(place))
        return Record(str(number), text, (Event("drill", arguments=arguments),))

    chinese = [(c, p, "今天{}在{}演习。") for c in ("美", "法国", "印度") for p in ("黄海", "关岛")]
    english = [(c, p, "😀  {} drilled in {}.") for c in ("Peru", "New Zealand") for p in ("Guam", "the Baltic")]
    records = [record(number, *parts) for number, parts in enumerate(chinese + english)]
    settings = {"checkpoint": "FacebookAI/xlm-roberta-base", "layers": 1, "freeze_embeddings": True, "evaluations": 1}
    settings |= {"epochs": 12, "batch_size": 10, "head_learning_rate": 1e-2, "learning_rate": 2e-4}
    folder = tmp_path_factory.mktemp("xlm") / "model"
    yield train("bert_crf", records, folder, dev=records, **settings), records
    shutil.rmtree(folder)  # 800 MB


def test_xlm_roberta_learns_chinese_and_english_with_exact_offsets(xlm_roberta):
    extractor, records = xlm_roberta
    for gold, found in zip(records, extractor.extract_records(records), strict=True):
        spans = [[(a.role, a.text, a.start) for a in one.events[0].arguments] for one in (gold, found)]
        assert spans[0] == spans[1]


@given(
    st.lists(
        st.sampled_from(["美韩", "海军", " ", "\u3000", "</s>", "ﬁ", "e\u0301", "👨‍👩‍👧", "Navy", "（", "\n"])
    ).map("".join)
)
def test_sentence_pieces_keep_order_and_give_each_chinese_character_a_token(xlm_roberta, text):
    tokenizer = xlm_roberta[0].model.tokenizer
    ids, offsets = tokenizer(text)
    assert offsets == sorted(offsets)
    assert all(text[start:end] == text[start:end].strip() != "" for start, end in offsets)
    assert all((place, place + 1) in offsets for place, character in enumerate(text) if character in "美韩海军")
    assert tokenizer.last not in ids
