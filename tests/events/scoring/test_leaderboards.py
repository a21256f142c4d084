import json
from dataclasses import replace
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perturblab.events.data.formats import read_labelled
from perturblab.events.data.records import Argument, Event, Record
from perturblab.events.results.submission import duee_lines, fndee_lines
from perturblab.events.scoring import score

TEXT = "岚西亚海军演习，岚军巡逻，岚军返航"
NAVY, SHORT, AGAIN = (Argument("部队", text, start) for text, start in [("岚西亚海军", 0), ("岚军", 8), ("岚军", 13)])
CHAIN = [{"text": "岚西亚海军", "offset": [0, 5]}, {"text": "岚军", "offset": [8, 10]}]
GOLD = Record("1", TEXT, (Event("演习", "演习", 5, (NAVY,)),), extra={"coref_arguments": [CHAIN]})


def test_duees_rule_neither_pairs_nor_merges():
    gold = replace(GOLD, events=GOLD.events * 2)
    predicted = replace(GOLD, events=(Event("演习", arguments=(NAVY, SHORT, AGAIN)), Event("巡逻", arguments=(NAVY,))))
    credit = 1 + 4 / 7 + 4 / 7 + 0
    expected = {"precision": credit / 4, "recall": credit / 2, "f1": credit / 3}
    assert score([gold], [predicted])["duee"] == pytest.approx(expected)


def test_duees_dev_has_3696_arguments_of_which_3521_are_distinct(real_data):
    gold = list(read_labelled(real_data / "duee/dev.json"))
    scores = score(gold, gold[:1])
    assert (2 / scores["duee"]["recall"], 2 / scores["char"]["recall"]) == pytest.approx((3696, 3521))


@pytest.mark.parametrize(
    ("event", "trigger", "argument", "any_trigger"),
    [
        (Event("演习", "演习", 5, (SHORT,)), 1, 1, 1),  # coreferent
        (Event("演习", "演习", 5, (AGAIN,)), 1, 0, 0),  # the same words, but outside the chain
        (Event("演习", "演习", 5, (replace(NAVY, role="地点"),)), 1, 0, 0),
        (Event("演习", "巡逻", 10, (NAVY,)), 0, 0, 1),
        (Event("巡逻", "演习", 5, (NAVY,)), 0, 0, 1),
    ],
)
def test_cmnees_measures(event, trigger, argument, any_trigger):
    scores = score([GOLD], [replace(GOLD, events=(event,))])
    measures = ("cmnee_trigger", "cmnee_argument", "cmnee_argument_any_trigger")
    assert [scores[name]["f1"] for name in measures] == [trigger, argument, any_trigger]


def test_without_offsets_cmnees_measures_are_left_out():
    predicted = replace(GOLD, events=(Event("演习", arguments=(Argument("部队", "岚军"),)),))
    assert not [name for name in score([GOLD], [predicted]) if name.startswith("cmnee")]


events = st.lists(st.lists(st.sampled_from([NAVY, SHORT, AGAIN]), max_size=3), min_size=3, max_size=3)


@given(events, events)
def test_cmnees_pairing_equals_brute_force(gold, predicted):
    def shared(one, other):
        return sum(min(sum(a in thing for a in side) for side in (one, other)) for thing in ([NAVY, SHORT], [AGAIN]))

    records = [
        replace(GOLD, events=tuple(Event("演习", "演习", 5, tuple(a)) for a in side)) for side in (gold, predicted)
    ]
    best = max(sum(map(shared, gold, order)) for order in permutations(predicted))
    assert score(*records)["cmnee_argument"]["recall"] * sum(map(len, gold)) == pytest.approx(best)


def test_submissions_have_each_leaderboards_layout():
    (duee,), (fndee,) = (map(json.loads, lines([GOLD])) for lines in (duee_lines, fndee_lines))
    arguments = [{"role": "部队", "argument": "岚西亚海军"}]
    assert duee == {"id": "1", "text": TEXT, "event_list": [{"event_type": "演习", "arguments": arguments}]}
    event = {
        "event_type": "演习",
        "trigger": {"text": "演习", "offset": [5, 7]},
        "arguments": [{"role": "部队"} | CHAIN[0]],
    }
    assert fndee == [{"id": "1", "event_list": [event]}]
    assert score([GOLD], [duee])["duee"]["f1"] == score([GOLD], fndee)["cmnee_argument"]["f1"] == 1
