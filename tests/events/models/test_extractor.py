import json
import shutil
from itertools import count, islice

import pytest

from perturblab.core.errors import InputError
from perturblab.events.data.formats import read_records, to_duee
from perturblab.events.data.records import Record
from perturblab.events.models import extractor as module
from perturblab.events.models.extractor import Extractor
from perturblab.events.scoring import score
from tests.events.tiny import SCHEMA, toy_record, toy_records

TWO_EXERCISES = [("演习", "岚国", "海军", "北港"), ("演习", "卡国", "空军", "东岛")]


def spans(events):
    return [(event.type, event.trigger_start, [(a.role, a.text, a.start) for a in event.arguments]) for event in events]


@pytest.fixture(scope="module")
def extractor(span_model):
    return Extractor.load(span_model)


def test_the_span_head_finds_nested_arguments_and_two_events_of_one_type(extractor):
    record = toy_record("two", TWO_EXERCISES)
    events = extractor.extract(record.text)
    assert extractor.schema == SCHEMA
    assert spans(events) == spans(record.events)
    assert all(0.25 <= one.confidence <= 1 for event in events for one in (event, *event.arguments))


def test_the_span_head_passes_the_ceiling_of_bio(extractor, crf_model):
    test = toy_records(60, seed=2)
    span, crf = (score(test, one.extract_records(test)) for one in (extractor, Extractor.load(crf_model)))
    assert min(span[measure]["f1"] for measure in ("exact", "trigger", "event")) > 0.9
    assert crf["exact"]["precision"] > 0.7
    assert crf["roles"]["部队"]["exact"]["recall"] == 0


def test_a_text_of_many_windows_is_read_to_its_end(extractor):
    record = toy_record("long", TWO_EXERCISES * 60)
    events = extractor.extract(record.text)
    assert events[-1].trigger_start == record.events[-1].trigger_start
    assert all(record.text.startswith(one.text, one.start) for event in events for one in event.arguments)


@pytest.mark.parametrize("name", ["span_model", "crf_model"])
def test_records_keep_their_order_and_fields_whatever_their_company(request, name):
    extractor = Extractor.load(request.getfixturevalue(name), "cpu")
    records = [Record("empty", "", extra={"url": "u"}), *toy_records(12, seed=3), Record("blank", " \n\u200b")]
    found = list(extractor.extract_records(records))
    assert [(one.id, one.text, one.extra) for one in found] == [(one.id, one.text, one.extra) for one in records]
    assert [spans(one.events) for one in found] == [spans(extractor.extract(one.text)) for one in records]
    assert {one.label_source for one in found} == {"model"}


@pytest.mark.parametrize("text", ["", "今天晴。" * 10])
def test_extraction_streams(extractor, text):
    numbers = count()
    endless = (Record(str(number), text) for number in numbers)
    assert [one.id for one in islice(extractor.extract_records(endless), 2)] == ["0", "1"]
    assert next(numbers) < 30_000


def test_a_text_past_the_limit_is_refused(extractor):
    with pytest.raises(InputError, match="more than 10,000,000 characters"):
        extractor.extract("晴" * (module.MAX_CHARACTERS + 1))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("extractor.json", lambda data: data.replace(b'"version": 2', b'"version": 3'), "is 3, newer than 2"),
        ("extractor.json", lambda data: data[:50], "damaged"),
        ("extractor.json", lambda data: data.replace(b'"hidden_size": 32', b'"hidden_size": 64'), "damaged"),
        ("model.safetensors", lambda data: data[:-8], "damaged"),
    ],
)
def test_a_newer_or_damaged_model_is_refused(span_model, tmp_path, name, change, message):
    folder = shutil.copytree(span_model, tmp_path / "model")
    (folder / name).write_bytes(change((folder / name).read_bytes()))
    with pytest.raises(InputError, match=message):
        Extractor.load(folder)


def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a model folder"):
        Extractor.load(tmp_path)


def test_the_command_prints_duee_records(cli, span_model, tmp_path):
    texts = tmp_path / "新闻 稿.jsonl"
    texts.write_text(json.dumps({"text": toy_record("", TWO_EXERCISES).text, "title": "题"}), encoding="utf-8-sig")
    done = cli("extract", "--model", span_model, "--device", "cpu", texts)
    assert done.returncode == 0, done.stderr
    (expected,) = Extractor.load(span_model, "cpu").extract_records(read_records(texts))
    assert json.loads(done.stdout) == to_duee(expected)
    assert len(expected.events) == 2
