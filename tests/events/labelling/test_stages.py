"""From a corpus to a corrected, split JsEE, as docs/labelling.md tells it."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from perturblab.core.errors import InputError
from perturblab.core.results import read_rows
from perturblab.events.data.formats import read_records, write_records
from stages import jsee, prelabel, split
from tests.events.exports import export

DATA = Path(__file__).parents[3] / "data"


def test_a_round_of_correction(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    corpus, corrections, work = Path("corpus.jsonl"), Path("data/corrections"), Path("work/events")
    corrections.mkdir(parents=True)
    Path("params.yaml").write_text(json.dumps({"labels": {"schema_file": str(DATA / "schemas/jsee.jsonl")}}))
    articles = list(read_records(DATA / "demo/articles.jsonl"))[:50]
    write_records(corpus, (replace(article, events=(), label_source=None) for article in articles))

    def reproduce():
        prelabel.main(corpus, work / "prelabel")
        jsee.main(corpus, work / "prelabel/labelled.jsonl", work / "jsee")
        split.main("jsee", work / "data", Path("rows.json"))
        tasks = json.loads((work / "prelabel/tasks.json").read_bytes())
        card = json.loads((work / "data/card.json").read_bytes())
        return [task["data"]["record_id"] for task in tasks], list(read_records(work / "data/test.jsonl")), card

    tasks, test, card = reproduce()
    assert card["labels"] == "rules"
    test_ids = [record.id for record in test]
    export(corrections / "export.json", [article for article in articles if article.id in test_ids])

    tasks_left, corrected_test, card = reproduce()
    assert sorted(tasks_left) == sorted(set(tasks) - set(test_ids))
    assert [record.id for record in corrected_test] == test_ids
    assert card["labels"] == "human"
    assert sum(row.values["documents"] for row in read_rows(Path("rows.json")) if row.table == "datasets") == len(tasks)

    write_records(corpus, read_records(article.text + "（完）" for article in articles))  # no ids, new texts
    tasks_left, _, card = reproduce()
    assert len(tasks_left) == len(tasks) - len(test_ids)
    assert sum(split["documents"] for split in card["splits"].values()) == len(tasks)


def test_corrections_reach_a_jsee_that_is_not_built_here_or_stop_the_split(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data/corrections").mkdir(parents=True)
    articles = list(read_records(DATA / "demo/articles.jsonl"))
    write_records(Path("data/raw/jsee/labelled.json"), articles[:40])
    export(Path("data/corrections/round1.json"), articles[38:43])

    def count_corrected(name, **options):
        Path("params.yaml").write_text(
            json.dumps({"labels": {"datasets": {name: {"path": "data/raw/jsee"} | options}}})
        )
        split.main(name, Path("out"), Path("rows.json"))
        splits = json.loads(Path("out/card.json").read_bytes())["splits"].values()
        return sum(one["documents"] for one in splits), sum(one["label_sources"].get("human", 0) for one in splits)

    assert count_corrected("jsee") == count_corrected("mine", corrected=True) == (43, 5)
    assert count_corrected("mine", corrected=False) == (40, 0)
    with pytest.raises(InputError, match=r"round1\.json: reaches no data set"):
        count_corrected("mine")


def test_the_stages_take_a_schema_of_ones_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data/corrections").mkdir(parents=True)
    entry = {"event_type": "收购", "role_list": ["买方"], "keywords": ["公司"], "triggers": ["收购"]}
    Path("schema.json").write_text(json.dumps(entry))
    Path("params.yaml").write_text(json.dumps({"labels": {"schema_file": "schema.json"}}))
    write_records(Path("corpus.jsonl"), read_records(["乙公司裁员", "海军举行演习", "甲公司收购丙厂"]))
    prelabel.main(Path("corpus.jsonl"), Path("prelabel"))
    drafts = list(read_records("prelabel/labelled.jsonl"))
    assert [(draft.text, len(draft.events)) for draft in drafts] == [("甲公司收购丙厂", 1), ("乙公司裁员", 0)]
    with pytest.raises(InputError, match="no article has labels yet"):
        jsee.main(Path("corpus.jsonl"), Path("prelabel/labelled.jsonl"), Path("jsee"))
    export(Path("data/corrections/1.json"), drafts[:1])
    jsee.main(Path("corpus.jsonl"), Path("prelabel/labelled.jsonl"), Path("jsee"))
    assert [record.label_source for record in read_records("jsee/labelled.jsonl")] == ["human"]
