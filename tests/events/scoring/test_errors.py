from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perturblab.events.data.records import Argument, Event, Record
from perturblab.events.scoring import score
from perturblab.events.scoring.errors import find_errors

TEXT = "3月2日岚西亚海军在北岭附近以F-9演习，记者到场"


def record(*claims):
    events = (Event(name, arguments=(Argument(role, text, TEXT.index(text)),)) for name, role, text in claims)
    return Record("1", TEXT, tuple(events))


def test_each_kind():
    gold = record(
        ("A", "时间", "3月2日"),
        ("A", "部队", "岚西亚海军"),
        ("A", "地点", "北岭附近"),
        ("A", "装备", "F-9"),
        ("A", "目的", "演习"),
    )
    predicted = record(
        ("B", "时间", "3月2日"),
        ("A", "国家", "岚西亚"),
        ("A", "地点", "在北岭"),
        ("A", "部队", "记者"),
        ("A", "目的", "演习"),
    )
    errors = find_errors([gold], [predicted])
    assert [(e["kind"], *(e[side] and e[side]["argument"] for side in ("gold", "predicted"))) for e in errors] == [
        ("boundary", "北岭附近", "在北岭"),
        ("role", "岚西亚海军", "岚西亚"),
        ("type", "3月2日", "3月2日"),
        ("missed", "F-9", None),
        ("spurious", None, "记者"),
    ]
    assert (errors[2]["predicted"]["event_type"], errors[2]["id"], errors[2]["context"]) == ("B", "1", TEXT)


claims = st.lists(st.tuples(*map(st.sampled_from, ["AB", "xy", ["岚西亚", "岚西亚海军", "海军", "北岭"]])), max_size=6)


@given(claims, claims)
def test_the_errors_are_all_that_exact_does_not_credit(gold, predicted):
    errors = find_errors([record(*gold)], [record(*predicted)])
    for side, own, other in [("gold", gold, predicted), ("predicted", predicted, gold)]:
        listed = Counter((e[side]["event_type"], e[side]["role"], e[side]["argument"]) for e in errors if e[side])
        assert listed == Counter(set(own) - set(other))
    recall = score([record(*gold)], [record(*predicted)])["exact"]["recall"]
    assert sum(bool(error["gold"]) for error in errors) == pytest.approx((1 - recall) * len(set(gold)))
