from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perturblab.core.errors import InputError
from perturblab.events.data.records import Argument, Event, Record
from perturblab.events.encoders.tokenizer import WordPieces
from perturblab.events.models.windows import Mention, TokenEvent, TokenSpan, cut, join, with_gold
from tests.events.tiny import VOCABULARY, toy_record, toy_records

TOKENIZER = WordPieces(VOCABULARY)


def round_trip(record, size):
    tokens = TOKENIZER(record.text)
    windows = with_gold(cut(tokens.ids, size), record, tokens)
    return join(record.text, tokens, [(window, window.events) for window in windows])


def arguments(events):
    return sorted((event.type, one.role, one.text, one.start) for event in events for one in event.arguments)


@given(st.integers(0, 3000), st.integers(4, 600))
def test_cores_hold_every_token_once(count, size):
    windows = cut(list(range(count)), size)
    assert [window.ids[place] for window in windows for place in window.core] == list(range(count))
    assert all(len(window.ids) <= size for window in windows)
    assert (len(windows) > 1) == (count > size)


@pytest.mark.parametrize("size", [16, 23, 600])
def test_gold_arguments_and_triggers_survive_the_windows(size):
    for record in toy_records(40):
        events = round_trip(record, size)
        assert arguments(events) == arguments(record.events)
        assert [event.trigger_start for event in events] == [event.trigger_start for event in record.events]


def test_events_stay_apart_in_a_long_text():
    record = toy_record("long", [("演习", "岚国", "海军", "北港"), ("演习", "卡国", "空军", "东岛")] * 30)
    assert [arguments([event]) for event in round_trip(record, 80)] == [arguments([event]) for event in record.events]


def test_arguments_far_from_their_trigger_rejoin_it():
    text = "岚国" + "晴" * 100 + "演习"
    event = Event("演习", "演习", 102, (Argument("国家", "岚国", 0),))
    (found,) = round_trip(Record("far", text, (event,)), 16)
    assert (found.trigger_start, arguments([found])) == (102, arguments([event]))


def test_arguments_keep_their_spaces_case_and_emoji():
    text = "😀 岚国\u3000F-16 Block 🇫🇷 在北港"
    gold = Event("演习", arguments=(Argument("部队", "岚国\u3000F-16 Block 🇫🇷"), Argument("地点", " ", 1)))
    assert arguments(round_trip(Record("odd", text, (gold,)), 64)) == [("演习", "部队", gold.arguments[0].text, 2)]


def test_a_span_that_two_windows_find_is_reported_once():
    tokens = TOKENIZER("晴" * 28)
    windows = cut(tokens.ids, 16)
    found = [
        (one, [TokenEvent("演习", None, [Mention(TokenSpan(13, 14).shifted(-one.offset), "地点")])]) for one in windows
    ]
    assert arguments(join("晴" * 28, tokens, found)) == [("演习", "地点", "晴晴", 13)]


def test_a_wrong_offset_is_refused():
    record = toy_record("moved", [("访问", "岚国", "", "北港")])
    with pytest.raises(InputError, match="not where record 'moved' says"):
        round_trip(replace(record, text="晴" + record.text), 64)
