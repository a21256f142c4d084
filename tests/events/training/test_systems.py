"""`perturblab.train`, and heads and encoders of the user's own."""

import json
import os
import random
import shutil
from pathlib import Path

import pytest
import torch
from typer.testing import CliRunner

import perturblab as pl
from perturblab.cli import extract as commands
from perturblab.core.errors import InputError
from perturblab.events.data.formats import write_records
from perturblab.events.data.schema import write_schema
from perturblab.events.models.storage import read_model
from perturblab.events.training.seen import Seen
from tests.events.tiny import QUICK, SCHEMA, toy_records

EXAMPLE = Path(__file__).parents[3] / "docs" / "examples" / "my_head.py"
TEST = toy_records(20, seed=2)


class Recurrent(pl.Encoder):
    def __init__(self, checkpoint, size: int = 8):
        super().__init__(checkpoint)
        self.size, self.words = 2 * size, torch.nn.Embedding(len(checkpoint.tokenizer), size)
        self.layer = torch.nn.Conv1d(size, 2 * size, 9, padding="same")

    def embed(self, ids):
        return self.words(ids)

    def forward(self, embedded, mask):
        return self.layer((embedded * mask[..., None]).mT).mT.tanh()


@pytest.fixture
def quick(checkpoint):
    return QUICK.model_dump() | {"checkpoint": checkpoint}


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    (tmp_path / "plugins").mkdir()
    shutil.copy(EXAMPLE, tmp_path / "plugins")
    write_records(tmp_path / "mine.jsonl", toy_records(160))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", os.environ.copy())  # the commands may change it


@pytest.mark.usefixtures("workspace")
def test_a_name_and_a_file_give_an_extractor_of_plain_dicts(quick):
    extractor = pl.train("roformer_fc", "mine.jsonl", "my-model", **quick)
    assert {name: set(roles) for name, roles in extractor.schema.items()} == {k: set(v) for k, v in SCHEMA.items()}
    found = extractor.extract_records([{"id": one.id, "text": one.text, "url": "u"} for one in TEST])
    as_json = json.loads(json.dumps(found))
    assert as_json[0]["url"] == "u"
    assert pl.score(TEST, as_json)["char"]["f1"] > 0.5
    assert "roformer derived from tiny" in extractor.model.config.weights


def test_a_folder_gives_its_dev_split_and_schema_and_never_its_test(quick, tmp_path):
    for name, records in {"train": toy_records(8), "dev": toy_records(4, 1), "test": TEST}.items():
        write_records(tmp_path / f"{name}.jsonl", records)
    write_schema(tmp_path / "schema.jsonl", SCHEMA | {"试验": ("装备",)})
    assert "试验" in pl.train("span", tmp_path, tmp_path / "model", **quick | {"max_steps": 1}).schema
    texts = (one.text for one in [*toy_records(8), *toy_records(4, 1)])
    assert Seen.read(tmp_path / "model") == Seen().continued(texts)


@pytest.mark.usefixtures("workspace")
@pytest.mark.parametrize(
    ("system", "settings", "message"),
    [
        ("roformerfc", {}, "did you mean roformer_fc"),
        ("span", {"epoch": 1}, "unknown setting epoch; did you mean epochs"),
        ("span", {"epochs": 0}, "epochs: Input should be greater than 0"),
        ("span", {"head": "my_head:Runs", "head_options": {"dropot": 0}}, "unknown option dropot; did you mean"),
        ("span", {"head": Recurrent}, "must be a subclass of perturblab.Head"),
    ],
)
def test_a_bad_setting_is_one_message(quick, system, settings, message):
    with pytest.raises(InputError, match=message):
        pl.train(system, "mine.jsonl", "model", **quick | settings)


@pytest.mark.usefixtures("workspace")
def test_the_example_head_trains_and_runs_only_when_named(quick):
    assert len(EXAMPLE.read_text().splitlines()) < 40
    extractor = pl.train("bert_crf", "mine.jsonl", "model", head="my_head:Runs", head_options={"dropout": 0}, **quick)
    assert pl.score(TEST, extractor.extract_records(TEST))["char"]["f1"] > 0.5
    again = pl.Extractor.load("model", plugins="my_head:Runs")
    assert again.extract_records(TEST) == extractor.extract_records(TEST)

    Path("theirs.py").write_text("open('ran', 'w').close()")
    manifest = Path("model/extractor.json")
    manifest.write_text(manifest.read_text("utf-8").replace("my_head:Runs", "theirs:Runs"), "utf-8")
    with pytest.raises(InputError, match="'theirs:Runs', which is not built in"):
        pl.Extractor.load("model")
    assert type(pl.Extractor.load("model", plugins=["my_head:Runs"]).model.head).__module__ == "my_head"
    assert not Path("ran").exists()


@pytest.mark.usefixtures("workspace")
def test_the_commands_take_the_example_head(quick):
    settings = [f"--set={key}={value}" for key, value in quick.items() if value is not None]
    own = ["--set", "head=my_head:Runs", "--set", "head_options.dropout=0.0"]
    done = CliRunner().invoke(commands.app, ["train", "bert_crf", "mine.jsonl", "-o", "model", *settings, *own])
    assert json.loads(done.stdout)["model"] == "model"
    extract = ["extract", "mine.jsonl", "--model", "model"]
    assert "--plugin" in str(CliRunner().invoke(commands.app, extract).exception)
    lines = CliRunner().invoke(commands.app, [*extract, "--plugin", "my_head:Runs"]).stdout.splitlines()
    assert pl.score("mine.jsonl", map(json.loads, lines))["char"]["f1"] > 0.5


def test_an_encoder_may_be_a_class_with_options(quick, tmp_path):
    own = {"encoder": Recurrent, "encoder_options": {"size": 16}, "fgm": {}}
    extractor = pl.train("bert_crf", toy_records(160), tmp_path / "model", **own, **quick)
    assert extractor.model.encoder.size == 32
    assert pl.score(TEST, extractor.extract_records(TEST))["char"]["f1"] > 0.5
    with pytest.raises(InputError, match="the model's encoder is"):
        pl.Extractor.load(tmp_path / "model")


def test_training_and_loading_leave_the_process_as_it_was(quick, tmp_path):
    def state():
        return dict(os.environ), torch.get_rng_state().tolist(), random.getstate()

    before = state()
    pl.train("span", toy_records(8), tmp_path / "model", **quick | {"max_steps": 1}).extract("岚国")
    assert state() == before


def test_a_network_in_memory_stays_in_its_mode(span_model):
    model = read_model(span_model).train()
    model.head.reader.eval()
    modes = [module.training for module in model.modules()]
    assert pl.Extractor(model).extract_records(TEST) == pl.Extractor.load(span_model, "cpu").extract_records(TEST)
    assert [module.training for module in model.modules()] == modes


def test_retraining_loses_no_file_that_the_user_keeps_with_a_model(quick, span_model, tmp_path):
    folder = shutil.copytree(span_model, tmp_path / "model")
    (folder / "notes.md").touch()
    with pytest.raises(InputError, match=r"holds notes\.md beside a model"):
        pl.train("span", toy_records(8), folder, **quick)
