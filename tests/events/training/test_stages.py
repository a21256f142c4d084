"""The adapt, train and extract stages, called in the order that DVC calls them."""

import json
import os
from pathlib import Path

from perturblab.core.files import write_json
from perturblab.events.data.formats import read_labelled, read_records, write_records
from perturblab.events.data.schema import write_schema
from stages import adapt, extract, train
from tests.events.tiny import QUICK, SCHEMA, toy_records


def test_params_alone_reach_an_adapted_student_and_its_table(checkpoint, span_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    data, corpus = Path("work/events/data/toy"), Path("corpus.jsonl")
    for seed, (path, count) in enumerate(
        {corpus: 200, **{data / f"{s}.jsonl": 6 for s in ("train", "dev", "test")}}.items()
    ):
        write_records(path, toy_records(count, seed))
    write_schema(data / "schema.jsonl", SCHEMA)
    write_json(data / "card.json", {"data": "toy", "labels": "rules"})
    small = {"encoder": "roformer", "checkpoint": str(checkpoint), "layers": 1, "head": "span", "adapt": {"steps": 2}}
    events = {
        **{"checkpoints": str(checkpoint), "unlabelled": str(corpus), "training": QUICK.model_dump()},
        "systems": {"plain": {"checkpoint": str(checkpoint)}, "small": small | {"training": {"epochs": 2}}},
        "transfers": {"student": {"system": "small", "dataset": "jsee", "start": str(span_model), "by": "labels"}},
        "extractions": {"all": {"model": "student", "threshold": 0.3, "int8": True}},
    }
    events["transfers"]["student"]["max_texts"] = 40
    write_json(Path("params.yaml"), {"device": "cpu", "events": events})

    for name in ("plain", "small"):
        adapt.main(name, train.ENCODERS / name, Path("work/cache/adapted"))
    assert not (train.ENCODERS / "plain" / "config.json").exists()
    train.main("student", 0, data, Path("student"), Path("curve.json"))
    weights = json.loads(Path("student/extractor.json").read_bytes())["model"]["weights"]
    assert weights.endswith("1 of 2 layers, adapted for 2 steps; also taught on 40 texts that span labelled")
    extract.main("all", corpus, Path("articles.jsonl"), Path("events.jsonl"), Path("events.csv"))
    found = [json.loads(line) for line in Path("events.jsonl").read_bytes().splitlines()]
    assert min(event["confidence"] for event in found) >= 0.3
    articles = list(read_labelled(Path("articles.jsonl")))  # as the stage `exercises` reads them
    assert [one.text for one in articles] == [one.text for one in read_records(corpus)]
    assert [event.trigger for one in articles for event in one.events] == [event["trigger"] for event in found]
