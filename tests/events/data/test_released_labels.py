"""Labels, corrections and a Label Studio export as release 0.1 wrote them, with the answers that it gave."""

import json
from pathlib import Path

import pytest

from perturblab.events.data.corrections import read_corrections
from perturblab.events.data.datasets import split_dataset
from perturblab.events.data.formats import read_labelled, read_records, write_records
from perturblab.events.data.schema import read_schema
from perturblab.events.labelling.jsee import assemble
from perturblab.events.scoring import score
from perturblab.settings.labels import Dataset, Split

RELEASED = Path(__file__).parents[2] / "released/labels"
SCHEMA = read_schema(RELEASED / "schema.jsonl")


@pytest.mark.parametrize("name", ["drafts.jsonl", "jsee.jsonl"])
def test_labels_are_written_back_byte_for_byte(tmp_path, name):
    write_records(tmp_path / name, read_labelled(RELEASED / name, SCHEMA))
    assert (tmp_path / name).read_bytes() == (RELEASED / name).read_bytes()


def test_corrections_give_the_same_data_set_and_scores():
    drafts = list(read_labelled(RELEASED / "drafts.jsonl"))
    corrections = read_corrections(RELEASED / "corrections", SCHEMA)
    jsee = assemble(read_records(RELEASED / "corpus.jsonl"), drafts, [], corrections)
    for new, old in zip(jsee, read_labelled(RELEASED / "jsee.jsonl"), strict=True):
        assert (new.id, new.text, new.events, new.label_source) == (old.id, old.text, old.events, old.label_source)
    assert json.loads((RELEASED / "scores.json").read_bytes()).items() <= score(jsee, drafts).items()


def test_its_jsee_splits():
    splits = split_dataset(Dataset(path=RELEASED / "jsee.jsonl"), Split(), 0).splits
    assert [len(part) for part in splits.values()] == [1, 1, 1]
