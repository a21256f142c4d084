import json
import random
from dataclasses import replace

import pytest

from perturblab.core.errors import InputError
from perturblab.events.data.card import card, card_rows
from perturblab.events.data.datasets import SPLITS, split_dataset
from perturblab.events.data.formats import write_records
from perturblab.events.data.records import Argument, Event, Record
from perturblab.events.data.schema import write_schema
from perturblab.settings.labels import Dataset, Split
from tests.events.exports import export


def records(name, count):
    rng = random.Random(name)
    texts = ("北岭演习" + "".join(chr(0x4E00 + rng.randrange(3000)) for _ in range(40)) for _ in range(count))
    events = (Event("演习", "演习", 2, (Argument("地点", "北岭", 0),)),)
    return [Record(f"{name}{index}", text, events, "human") for index, text in enumerate(texts)]


def split(path, **options):
    return split_dataset(Dataset(path=path, **options), Split(), seed=0)


def sizes(dataset):
    return [len(part) for part in dataset.splits.values()]


def test_one_file_and_its_card(tmp_path):
    write_records(tmp_path / "mine.jsonl", [replace(record, label_source=None) for record in records("a", 100)])
    dataset = split(tmp_path / "mine.jsonl", label_source="rules")
    assert sizes(dataset) == pytest.approx([80, 10, 10], abs=4)
    counts = dict(zip(dataset.splits, sizes(dataset), strict=True))
    assert dataset.schema == {"演习": ("地点",)}
    assert (card(dataset)["data"], card(dataset)["labels"]) == ("mine.jsonl (split 8:1:1)", "rules")
    rows = {(row.table, *row.key.values()): row.values for row in card_rows("mine", dataset)}
    assert rows["datasets", "mine", "test"]["arguments"] == counts["test"]
    for key in [("roles", "地点"), ("types", "演习"), ("lengths", "up to 64"), ("label_sources", "rules")]:
        assert rows[f"dataset_{key[0]}", "mine", key[1]] == counts


def test_duee_layout_is_tested_on_its_dev_which_train_must_not_hold(tmp_path):
    dev = records("dev", 5)
    write_records(tmp_path / "duee_train.json", [*records("train", 100), replace(dev[0], text=dev[0].text + " ")])
    write_records(tmp_path / "duee_dev.json", dev)
    write_records(tmp_path / "duee_sample.json", dev)
    (tmp_path / "duee_test2.json").write_text(json.dumps({"id": "1", "text": "无标注"}))
    write_schema(tmp_path / "duee_event_schema.json", {"演习": ("地点", "部队")})
    dataset = split(tmp_path)
    assert (sizes(dataset), dataset.left_out) == ([94, 6, 5], 1)
    assert dataset.splits["test"] == dev
    assert dataset.schema == {"演习": ("地点", "部队")}

    capped = split(tmp_path, max_train=20)
    assert (capped.splits["dev"], sizes(capped)) == (dataset.splits["dev"], [20, 6, 5])
    assert "20 of 94 training documents" in capped.description


def test_a_split_by_date_is_one_setting(tmp_path):
    dated = [replace(one, extra={"date": f"{2030 - age}-05-01"}) for age, one in enumerate(records("a", 10))]
    write_records(tmp_path / "mine.jsonl", dated)
    dataset = split(tmp_path / "mine.jsonl", by_date={"test": 2})
    assert (sizes(dataset), dataset.splits["test"]) == ([6, 2, 2], dated[1::-1])
    assert dataset.description == "mine.jsonl (tested on the newest 2)"
    assert sizes(split(tmp_path / "mine.jsonl", by_date={"test": 2, "dev": 1})) == [7, 1, 2]


def test_three_official_splits_are_kept(tmp_path):
    parts = {"train": records("train", 6), "valid": records("valid", 2), "test": records("test", 3)}
    for name, part in parts.items():
        write_records(tmp_path / f"{name}.json", part)
    assert list(split(tmp_path).splits.values()) == list(parts.values())


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([], "expected one labelled"),
        (["dev.json", "test.json"], "expected one labelled"),
        (["a.json", "b.jsonl"], "cannot choose between a.json and b.jsonl"),
        (["train.json", "dev.json", "more.json"], "cannot choose between more.json and train.json"),
        (["a.json"], "too few distinct texts"),
    ],
)
def test_unusable_folders(tmp_path, files, message):
    for name in files:
        write_records(tmp_path / name, records(name, 2))
    with pytest.raises(InputError, match=message):
        split(tmp_path)


def test_rounds_of_exports_are_a_data_set_as_they_are(tmp_path):
    texts, test = records("a", 30), records("test", 4)
    export(tmp_path / "project-1-at-2025-01-01.json", texts[:20], day=1)
    export(tmp_path / "project-2-at-2025-01-02.json", [replace(texts[0], events=()), *texts[15:]], day=2)
    found = {record.id: record for part in split(tmp_path).splits.values() for record in part}
    assert found == {record.id: record for record in texts} | {"a0": replace(texts[0], events=())}
    export(tmp_path / "test.json", test)
    assert (split(tmp_path).splits["test"], sum(sizes(split(tmp_path)))) == (test, 34)


def test_corrections_replace_labels_in_their_split_and_new_texts_join_train(tmp_path):
    data, folder = tmp_path / "data", tmp_path / "corrections"
    parts = {name: [replace(one, label_source="model") for one in records(name, 3)] for name in SPLITS}
    for name, part in parts.items():
        write_records(data / f"{name}.json", part)
    folder.mkdir()
    export(
        folder / "1.json", [replace(parts["test"][1], id="other", events=()), replace(records("new", 1)[0], id="dev0")]
    )
    splits = split_dataset(Dataset(path=data), Split(), 0, folder).splits
    by_people = {name: [one.id[:5] for one in part if one.label_source == "human"] for name, part in splits.items()}
    assert by_people == {"train": ["dev0-"], "dev": [], "test": ["test1"]}
    assert [len(record.events) for record in splits["test"]] == [1, 0, 1]


def test_the_users_schema_is_enforced(tmp_path):
    write_records(tmp_path / "mine.jsonl", records("a", 30))
    write_schema(tmp_path / "own.jsonl", {"演习": ("部队",)})
    with pytest.raises(InputError, match=r"mine\.jsonl:1: .*no role '地点'"):
        split(tmp_path / "mine.jsonl", schema_file=tmp_path / "own.jsonl")


def test_real_jsee(real_data):
    assert sizes(split(real_data / "jsee")) == pytest.approx([240, 30, 30], abs=12)
