import csv
import json

from perturblab.events.data.records import Argument, Event, Record
from perturblab.events.results.table import write_table


def test_each_event_is_a_row(tmp_path):
    countries = [
        Argument("国家", text, start, confidence=0.5) for text, start in [("岚国", 0), ("卡国", 2), ("岚国", 4)]
    ]
    events = Event("演习", "演习", 6, tuple(countries), 0.9), Event("演习", "", None, (Argument("date", "岚"),), 0.3)
    records = [
        Record("a", "岚国卡国岚国演习", events, extra={"title": "=1+1", "date": "2025-01-06"}),
        Record("b", "晴"),
    ]
    write_table(iter(records), {"演习": ("国家", "date")}, tmp_path / "t.jsonl", tmp_path / "t.csv")

    first, _ = map(json.loads, (tmp_path / "t.jsonl").read_text("utf-8").splitlines())
    assert (first["title"], first["arguments"][1]["argument_start_index"]) == ("=1+1", 2)
    rows = list(csv.DictReader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["国家"], row["date (role)"], row["date"], row["title"]) for row in rows] == [
        ("岚国；卡国", "", "2025-01-06", "'=1+1"),
        ("", "岚", "2025-01-06", "'=1+1"),
    ]


def test_a_role_that_looks_like_a_formula_stays_text(tmp_path):
    record = Record("a", "@岚国", (Event("演习", arguments=(Argument("=2+2", "@岚国", 0),)),))
    write_table([record], {"演习": ("=2+2",)}, tmp_path / "t.jsonl", tmp_path / "t.csv")
    (row,) = csv.DictReader((tmp_path / "t.csv").read_text("utf-8-sig").splitlines())
    assert row["'=2+2"] == "'@岚国"
