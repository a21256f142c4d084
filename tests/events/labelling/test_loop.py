"""From a schema and keywords to a trained extractor, by the commands of docs/own-schema.md."""

import json
from pathlib import Path

from benchmarks.labelling_loop import documents_needed, perturblab, submit
from perturblab.events.data.formats import read_labelled, write_records
from perturblab.events.data.records import Record
from perturblab.events.data.schema import write_schema
from perturblab.events.training import trainer
from tests.events.tiny import SCHEMA, toy_records


def test_two_rounds_and_a_test_that_is_never_trained_on(tmp_path, monkeypatch, checkpoint):
    monkeypatch.chdir(tmp_path)
    truth = {record.id: record for record in toy_records(60)}
    write_records(Path("news.jsonl"), (Record(record.id, record.text) for record in truth.values()))
    write_schema(Path("schema.jsonl"), SCHEMA)
    Path("rounds").mkdir()
    learnt, train = [], trainer.train
    monkeypatch.setattr(trainer, "train", lambda *a, **k: learnt.append({r.id for r in a[3] + a[4]}) or train(*a, **k))

    def label(name, *options):
        common = "--schema", "schema.jsonl", "--trigger", "演习=演习", "--labelled", "rounds", "--limit", 8, "--tasks"
        tasks = json.loads(perturblab("prelabel", "news.jsonl", *common, *options))
        Path(f"rounds/{name}.json").write_text(json.dumps(submit(tasks, truth)))
        return {task["data"]["record_id"] for task in tasks}

    def fit():
        quick = "--set", f"checkpoint={checkpoint}", "--set", "max_steps=2", "--set", "evaluations=1"
        perturblab("train", "span", "rounds", "--schema", "schema.jsonl", "-o", "model", *quick)

    test, first = label("test", "--order", "random"), label("1")
    fit()
    second = label("2", "--model", "model")
    fit()
    assert len(test | first | second) == len(test) + 16
    assert learnt == [first, first | second]

    Path("test.jsonl").write_text(perturblab("convert", "rounds/test.json"), "utf-8")
    Path("found.jsonl").write_text(perturblab("extract", "test.jsonl", "--model", "model"), "utf-8")
    assert {record.id for record in read_labelled("found.jsonl")} == test
    assert json.loads(perturblab("score", "rounds/test.json", "found.jsonl"))["labels"] == "human"


def test_the_documents_that_a_curve_needs():
    assert [documents_needed([50, 200], [0.2, 0.4], f1) for f1 in (0.1, 0.3, 0.4, 0.5)] == [None, 100, 200, None]
