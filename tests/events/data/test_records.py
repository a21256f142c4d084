import copy
import json
import pickle
from dataclasses import asdict, replace
from datetime import date

import numpy as np
import pytest

from perturblab.core.errors import InputError
from perturblab.events.data.formats import read_records, write_records
from perturblab.events.data.records import Argument, Event, Record
from perturblab.events.scoring import score

RECORD = Record(
    "1", "北岭演习", (Event("演习", "演习", 2, (Argument("地点", "北岭", 0),), 0.5),), "model", {"url": "/1"}
)


def test_records_and_events_are_json_as_they_are_and_read_back():
    plain = json.loads(json.dumps([RECORD]))
    assert plain[0]["event_list"][0]["arguments"][0]["argument"] == RECORD.events[0].arguments[0].text == "北岭"
    assert plain == [RECORD.to_dict()]
    assert json.loads(json.dumps(RECORD.events)) == RECORD["event_list"]
    assert list(read_records(plain)) == [RECORD]


def test_a_record_is_still_a_frozen_dataclass():
    assert pickle.loads(pickle.dumps(RECORD)) == copy.deepcopy(RECORD) == RECORD
    assert replace(RECORD, events=())["event_list"] == []
    assert asdict(RECORD)["events"][0]["type"] == "演习"
    assert len({*RECORD.events, *copy.deepcopy(RECORD.events)}) == 1
    with pytest.raises(TypeError, match="to_dict"):
        RECORD["text"] = "南岭演习"


def test_dicts_texts_records_and_paths_all_become_records(tmp_path):
    write_records(tmp_path / "a.jsonl", [RECORD])
    for source in (tmp_path / "a.jsonl", str(tmp_path / "a.jsonl"), RECORD, [RECORD], iter([RECORD.to_dict()])):
        assert list(read_records(source)) == [RECORD]
    assert list(read_records(["北岭演习"])) == list(read_records({"text": "北岭演习"}))
    assert score(str(tmp_path / "a.jsonl"), [RECORD.to_dict()])["char"]["f1"] == 1
    with pytest.raises(InputError, match='record 2: the record has no "text"'):
        list(read_records([{"text": "北岭"}, {"body": "南岭"}]))


def test_a_data_frames_row_becomes_json():
    (record,) = read_records([{"id": np.int64(7), "text": "北岭", "date": date(2024, 1, 5), "title": float("nan")}])
    assert (record.id, record.extra) == ("7", {"date": "2024-01-05", "title": None})
