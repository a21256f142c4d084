import json
from dataclasses import replace
from pathlib import Path

import pytest

from perturblab.core.results import Basis, Row, read_rows, write_rows
from perturblab.events.data.formats import write_records
from perturblab.events.data.records import Argument, Event, Record
from stages import significance


def answers(right, count=30):
    texts = ["海军"] * right + ["北岭"] * (count - right)
    return [Record(str(index), "", (Event("A", arguments=(Argument("x", text),)),)) for index, text in enumerate(texts)]


def test_the_stage_averages_seeds_and_pairs_systems_on_shared_texts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    transfer = {"system": "good", "dataset": "jsee", "start": "elsewhere"}
    events = {"systems": {"weak": {}, "good": {}}, "seeds": [0, 1], "transfers": {"moved": transfer}}
    Path("params.yaml").write_text(json.dumps({"events": events}))
    write_records(Path("data/jsee/test.jsonl"), [replace(one, label_source="rules") for one in answers(30)])
    runs = {
        "weak-jsee-0": answers(6),
        "weak-jsee-1": answers(12),
        "good-jsee-0": answers(27),
        "good-jsee-1": answers(27),
    }
    for name, run in (runs | {"moved": answers(10, 10)}).items():
        write_records(Path(f"predictions/{name}.jsonl"), run)
        row = Row("events", {}, {}, Basis("toy", "rules", name[:4], len(run)))
        write_rows(Path("results", "evaluate" if name in runs else "evaluate_transfer", f"{name}.json"), [row])

    significance.main(Path("data"), Path("predictions"), Path("results"), Path("out.json"))
    rows = {tuple(row.key.values())[1:]: row for row in read_rows(Path("out.json"))}
    lead, moved = rows["good", "weak"], rows["moved", "good"]
    assert len(rows) == 3
    assert (lead.values["difference"], lead.basis.weights) == (pytest.approx(0.6), "good against weak")
    assert lead.values["p_value"] < lead.values["p_holm"] < 0.01
    assert (moved.values["difference"], moved.values["p_value"], moved.basis.samples) == (0, 1, 10)
    assert "rule-made" in lead.note
    assert "one seed" in moved.note
