"""Skipping, int8 and remembered answers."""

import csv
import json
import os
import shutil
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from perturblab.cli import extract as commands
from perturblab.events.data.formats import write_records
from perturblab.events.encoders.checkpoints import load_pretrained
from perturblab.events.encoders.int8 import Int8Encoder
from perturblab.events.models.extractor import Extractor
from perturblab.events.models.remembered import extract_remembered
from perturblab.events.models.skipping import Skipping, skippings
from perturblab.events.scoring import score
from perturblab.settings.events import SystemSettings
from tests.events.tiny import sample_inputs, toy_record, toy_records

RECORDS = toy_records(20, seed=4)


def test_skipping_keeps_the_sentences_around_a_trigger():
    text = "一。二。三演习。四！\nF-3.5 Drill. 六。七。八"
    assert Skipping(triggers=["演习"], reach=(1, 1)).applied(text).strip() == "二。三演习。四！"
    assert Skipping(triggers=["drill"], reach=(0, 1)).applied(text).strip() == "F-3.5 Drill. 六。"
    assert Skipping(triggers=["演习"], reach=None).applied(text) == text
    assert not Skipping(triggers=["访问"], reach=None).applied(text)


@given(st.lists(st.sampled_from(["演习", "。", ".", " ", "\n", "”", "晴"])).map("".join))
def test_skipping_moves_no_character_and_hides_no_trigger(text):
    kept = Skipping(triggers=["演习"], reach=(0, 0)).applied(text)
    assert kept.count("演习") == text.count("演习")
    assert not kept or all(new in (old, " ") for old, new in zip(text, kept, strict=True))


def test_skipping_is_not_tried_where_it_would_hide_arguments():
    near = toy_record("near", [("演习", "岚国", "海军", "北港")])
    (event,) = near.events
    far = replace(near, text=near.text + "晴。" * 20 + "东岛")
    far = replace(far, events=(replace(event, arguments=(replace(event.arguments[0], text="东岛", start=None),)),))
    assert [one.reach for one in skippings([near])] == [(1, 2), None]
    assert [one.reach for one in skippings([near, far])] == [None]
    assert not list(skippings([replace(near, events=(replace(event, trigger=""),))]))


@pytest.mark.parametrize("name", ["bert", "nezha", "roformer", "transformers"])
def test_int8_stays_close_at_any_length(checkpoint, name):
    encoder = load_pretrained(SystemSettings(encoder=name, checkpoint=str(checkpoint))).encoder.eval()
    ids, mask = sample_inputs()
    exact, small = encoder.read(ids, mask)[mask], Int8Encoder(encoder).read(ids, mask)[mask]
    assert not torch.equal(exact, small)
    assert (exact - small).norm() < 0.03 * exact.norm()


def test_the_command_takes_a_threshold_and_int8_and_writes_a_table(span_model, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ.copy())
    write_records(tmp_path / "texts.jsonl", RECORDS)
    command = ["extract", str(tmp_path / "texts.jsonl"), "--model", str(span_model), "--int8"]
    done = CliRunner().invoke(commands.app, [*command, "--threshold", "0.6", "--csv", str(tmp_path / "events.csv")])
    found = list(map(json.loads, done.stdout.splitlines()))
    events = [event for record in found for event in record["event_list"]]
    assert score(RECORDS, found)["exact"]["f1"] > 0.9
    assert min(one["confidence"] for event in events for one in (event, *event["arguments"])) >= 0.6
    with (tmp_path / "events.csv").open(encoding="utf-8-sig") as table:
        assert [row["event_type"] for row in csv.DictReader(table)] == [event["event_type"] for event in events]


def test_a_refresh_reads_only_what_is_new_and_is_never_stale(span_model, crf_model, tmp_path, monkeypatch):
    folder, store, read = shutil.copytree(span_model, tmp_path / "model"), tmp_path / "cache" / "answers", []

    def refresh(records, **options):
        extractor = Extractor.load(folder, "cpu", **options)
        expected, windows = extractor.extract_records(records), extractor.model.windows
        read.clear()
        monkeypatch.setattr(extractor.model, "windows", lambda text: read.append(text) or windows(text))
        found = list(extract_remembered(extractor, folder, records, store))
        assert [(one.id, one.extra) for one in found] == [(one.id, one.extra) for one in records]
        assert score(expected, found)["event"]["f1"] == 1
        return len(read)

    distinct = list({record.text: record for record in RECORDS}.values())
    assert refresh(distinct[:8]) == 8
    edited = replace(distinct[0], text=distinct[0].text + "晴")
    assert refresh([edited, replace(distinct[1], extra={"title": "新"}), *distinct[2:10]]) == 3
    assert refresh(distinct[:8], threshold=0.9) == 8
    shutil.copytree(crf_model, folder, dirs_exist_ok=True)
    assert refresh(distinct[:8], threshold=0.9) == 8
    store.write_text("damaged" * 100)
    assert refresh(distinct[:8], threshold=0.9) == 8
