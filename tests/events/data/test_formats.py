import json

import pytest

from perturblab.core.errors import InputError
from perturblab.events.data.formats import read_answers, read_labelled, read_records, to_duee, write_records
from perturblab.events.data.records import Argument, Event, Record, with_offsets
from perturblab.events.data.schema import read_schema

TEXT = "🚢岚西亚海军在银鸥湾演习"
RECORD = Record("7", TEXT, (Event("演习", "演习", 10, (Argument("地点", "银鸥湾", 7),)),))


def duee(record=None, event=None, argument=None):
    argument = {"role": "地点", "argument": "银鸥湾", "argument_start_index": 7, "alias": []} | (argument or {})
    event = {"event_type": "演习", "trigger": "演习", "trigger_start_index": 10, "arguments": [argument]} | (
        event or {}
    )
    return {"id": "7", "text": TEXT, "event_list": [event]} | (record or {})


def cmnee(offset=(7, 10)):
    arguments = [{"role": "地点", "text": "银鸥湾", "offset": offset}]
    event = {"event_type": "演习", "trigger": {"text": "演习", "offset": [10, 12]}, "arguments": arguments}
    return {"id": 7, "text": TEXT, "event_list": [event]}


@pytest.fixture
def save(tmp_path):
    def save(*records):
        path = tmp_path / "标注 1.jsonl"
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return path

    return save


@pytest.mark.parametrize(
    "raw",
    [
        duee(),
        cmnee(),
        duee({"id": 7.0, "perturblab_format": 1.0}),
        duee(argument={"argument_start_index": "7", "alias": None}),
    ],
)
def test_every_format_gives_the_same_record(save, tmp_path, raw):
    array = tmp_path / "array.json"
    array.write_text(json.dumps([raw], indent=2, ensure_ascii=False), encoding="utf-8-sig", newline="\r\n")
    assert list(read_records(save(raw))) == list(read_records(array)) == [RECORD]


def test_writing_and_reading_keeps_everything(tmp_path):
    events = (Event("演习", "", None, (Argument("地点", "银鸥湾", None, ("银鸥",), 0.5),), 0.25),)
    records = [RECORD, Record("8", TEXT, events, "model", {"title": "题", "date": None})]
    write_records(tmp_path / "out.jsonl", records)
    assert list(read_records(tmp_path / "out.jsonl")) == records
    assert to_duee(RECORD)["event_list"][0]["arguments"] == duee()["event_list"][0]["arguments"]


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (duee(argument={"argument_start_index": 8}), "地点 '银鸥湾'.*offset 8 holds '鸥湾演'; it stands at 7"),
        (duee(event={"trigger_start_index": 99}), "trigger '演习'.*offset 99"),
        (duee(argument={"argument_start_index": -5}), "greater than or equal"),
        (cmnee(offset=(7, 9)), "holds '银鸥'"),
        (duee(event={"trigger": "巡逻", "trigger_start_index": -1}), "is not in the text"),
        (duee(argument={"argument": ""}), "is empty"),
        (duee(argument={"role": "部队"}), "no role '部队'"),
        (duee(event={"event_type": "巡逻"}), "'巡逻' is not in the schema"),
        (duee(event={"arguments": "银鸥湾"}), "event_list.0.arguments"),
        (duee({"id": "first"}), "already stands on line 1"),
        (duee({"perturblab_format": 2}), "upgrade perturblab"),
        (duee({"title": "\ud83d"}), "surrogate"),
        ({"text": TEXT, "label": [[7, 10, "地点"]]}, "'label' looks like another tool's labels; .* DuEE"),
        ({"id": 7, "data": {"text": TEXT}, "annotations": [{}]}, "perturblab convert"),
        ({"id": "7", "content": TEXT, "event_list": []}, 'no "text".*content'),
    ],
)
def test_a_bad_record_is_named_with_file_and_line(save, raw, message):
    with pytest.raises(InputError, match=f"标注 1.jsonl:2: .*{message}"):
        list(read_labelled(save(duee({"id": "first"}), raw), {"演习": ("地点",)}))


@pytest.mark.parametrize(
    "argument",
    [
        {"text": " 银鸥湾", "offset": [7, 10]},
        {"text": "银鸥湾\u3000", "offset": [7, 10]},
        {"argument": " 银鸥湾", "argument_start_index": 7},
        {"argument": " 银鸥湾"},
    ],
)
def test_stray_white_space_around_a_span_is_dropped(argument):
    (record,) = read_labelled(duee(event={"arguments": [{"role": "地点"} | argument]}))
    assert with_offsets(record) == RECORD


def test_offsets_that_take_in_a_space_are_narrowed():
    arguments = [{"role": "place", "text": "Oslo", "offset": [8, 13]}]
    (record,) = read_labelled({"text": "drill in Oslo", "event_list": [{"event_type": "A", "arguments": arguments}]})
    assert record.events[0].arguments == (Argument("place", "Oslo", 9),)


def test_a_category_is_kept_without_an_offset():
    (record,) = read_labelled(duee(argument={"argument": "已结束", "argument_start_index": -1}))
    assert with_offsets(record).events[0].arguments == (Argument("地点", "已结束"),)


def test_a_missing_list_means_no_events_only_where_no_list_is_empty(save):
    assert [len(record.events) for record in read_labelled(save({"text": "晴"}, duee()))] == [0, 1]
    with pytest.raises(InputError, match=':1: the record has no "event_list"; a text without events needs'):
        list(read_labelled(save({"text": "晴"}, duee(), {"text": "雨", "event_list": []})))
    with pytest.raises(InputError, match=':1: the record has no "event_list"; labels are read from DuEE'):
        list(read_labelled(save({"text": "晴"}, {"text": "雨"})))


def test_a_repeated_text_without_an_id_counts_once_unless_its_labels_differ(save):
    record = duee({"id": None})
    assert len(list(read_labelled(save(record, record)))) == 1
    with pytest.raises(InputError, match=":2: the same text stands on line 1, with other labels"):
        list(read_labelled(save(record, record | {"event_list": []})))


def test_reading_streams(save):
    records = read_records(save(duee(), {"broken": True}))
    assert next(records) == RECORD


def test_a_text_without_an_id_gets_one_from_its_text(save):
    first, second, third = read_records(save({"text": "甲"}, {"text": "乙"}, {"text": "甲"}))
    assert first.id == third.id != second.id


def test_answers_need_neither_text_nor_offsets(save):
    event = {"event_type": "演习", "arguments": [{"role": "地点", "argument": "银鸥湾"}]}
    (record,) = read_answers(save({"id": 7, "event_list": [event]}))
    assert record == Record("7", "", (Event("演习", arguments=(Argument("地点", "银鸥湾"),)),))


def test_a_missing_offset_becomes_the_mention_nearest_the_trigger():
    record = Record("1", "北岭有雨。部队在北岭演习", (Event("演习", "演习", None, (Argument("地点", "北岭"),)),))
    assert with_offsets(record).events == (Event("演习", "演习", 10, (Argument("地点", "北岭", 8),)),)


@pytest.mark.parametrize(
    ("file", "schema", "documents", "events"),
    [
        ("duee/dev.json", "duee/event_schema.json", 1498, 1790),
        ("fndee/labelled.json", "fndee/schema.json", 1200, 2266),
        ("jsee/labelled.json", "jsee/event_schema.json", 300, 281),
    ],
)
def test_real_files(real_data, file, schema, documents, events):
    records = list(read_labelled(real_data / file, read_schema(real_data / schema)))
    assert (len(records), sum(len(record.events) for record in records)) == (documents, events)
