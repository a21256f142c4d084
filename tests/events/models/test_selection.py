from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from perturblab.events.data.records import Argument, Event
from perturblab.events.models.event_head import _judged_twice
from perturblab.events.models.selection import select
from perturblab.events.models.type_choice import TypeChooser
from perturblab.events.models.windows import Mention, TokenEvent, TokenSpan, Window


def exercise(start, confidence, *countries):
    arguments = tuple(Argument("国家", text, place, confidence=chance) for text, place, chance in countries)
    return Event("演习", "演习", start, arguments, confidence)


def test_rival_triggers_and_mentions_add_up_in_the_surest_event():
    rivals = [exercise(10, 0.15, ("岚国", 0, 0.1)), exercise(30, 0.2, ("岚国", 0, 0.05), ("岚国", 20, 0.15))]
    assert select(rivals, 0.25) == (exercise(30, 0.3, ("岚国", 20, 0.3)),)
    assert select(rivals, 0.35) == ()


def test_an_argument_goes_to_each_event_that_is_sure_of_it():
    first = exercise(10, 0.9, ("岚国", 0, 0.8), ("卡国", 20, 0.1))
    second = exercise(30, 0.9, ("岚国", 0, 0.7), ("卡国", 20, 0.8), ("维国", 25, 0.1))
    assert select([first, second, exercise(50, 0.6)], 0.25) == (
        exercise(10, 0.9, ("岚国", 0, 1.0)),
        exercise(30, 0.9, ("岚国", 0, 1.0), ("卡国", 20, 0.9)),
        exercise(50, 0.6),
    )


def test_overlapping_spans_in_one_role_of_one_event_are_rivals():
    candidates = [exercise(10, 0.9, ("岚国", 0, 0.8), ("岚国和卡国", 0, 0.6), ("卡国", 3, 0.7))]
    assert select(candidates, 0.25) == (exercise(10, 0.9, ("岚国", 0, 0.8), ("卡国", 3, 0.7)),)


def test_rival_types_of_one_trigger_become_one_event():
    alone, joint = exercise(10, 0.45, ("岚国", 0, 0.4)), replace(exercise(10, 0.5, ("岚国", 0, 0.45)), type="联演")
    assert len(select([alone, joint], 0.25)) == 2
    assert select([alone, joint], 0.25, [("演习", "联演")]) == (
        replace(exercise(10, 0.95, ("岚国", 0, 0.85)), type="联演"),
    )


def test_an_exclusive_argument_goes_to_the_event_that_is_surest_of_it():
    events = [
        exercise(10, 1.0, ("岚国", 0, 0.6), ("卡国", 3, 0.9)),
        exercise(30, 0.5, ("岚国", 0, 0.45), ("卡国", 3, 0.45)),
    ]
    found = select(events, 0.25, exclusive=True)
    assert [[argument.text for argument in event.arguments] for event in found] == [["卡国"], ["岚国", "卡国"]]


CHANCES = st.floats(0.01, 1)
ARGUMENTS = st.lists(st.tuples(st.sampled_from(["岚国", "卡国"]), st.integers(0, 5), CHANCES), max_size=3)


@given(st.lists(st.tuples(CHANCES, ARGUMENTS), max_size=4), st.sampled_from([0, 0.05, 0.25, 0.8]), st.booleans())
def test_nothing_below_the_threshold_is_reported_nor_a_doubtful_event_without_arguments(events, threshold, exclusive):
    candidates = [exercise(start, chance, *arguments) for start, (chance, arguments) in enumerate(events)]
    for event in select(candidates, threshold, exclusive=exclusive):
        assert min(one.confidence for one in (event, *event.arguments)) >= threshold
        assert event.arguments or event.confidence >= 0.5


def test_the_chooser_equals_scikit_learns_logistic_regression():
    features = np.random.default_rng(0).normal(size=(90, 3))
    names = np.array(["甲", "乙", "丙"])[(features + np.random.default_rng(1).normal(size=(90, 3))).argmax(1)]
    clues = [dict(zip("abc", map(float, row), strict=True)) for row in features]
    chooser = TypeChooser([("甲", "乙", "丙")])
    chooser.fit(list(zip(clues, map(str, names), strict=True)))
    with_bias = np.column_stack([np.full(90, 2), features])
    expected = LogisticRegression(alpha=2, fit_intercept=False, tol=1e-8).fit(with_bias, names).predict(with_bias)
    assert [chooser.choose([Event("甲")], lambda _, row=row: row, lambda *_: 0.5)[0].type for row in clues] == list(
        expected
    )


def test_an_arguments_confidence_moves_halfway_to_its_second_judgement():
    window = Window([5, 6, 7, 5, 8], 0, range(5))
    claims = [
        Mention(TokenSpan(0, 0), "甲", 0.6),
        Mention(TokenSpan(1, 2), "甲", 0.4),
        Mention(TokenSpan(4, 4), "乙", 0.8),
    ]
    apart = [
        Mention(TokenSpan(3, 3), "甲", 0.2),
        Mention(TokenSpan(2, 2), "甲", 1.0),
        Mention(TokenSpan(4, 4), "甲", 1.0),
    ]
    (event,) = _judged_twice([TokenEvent("演习", None, claims)], apart, window)
    # By the same words elsewhere, by an overlapping span, and by nothing in its role.
    assert [one.confidence for one in event.mentions] == pytest.approx([0.4, 0.7, 0.4])


def test_the_networks_belief_decides_where_the_clues_say_nothing():
    chosen = TypeChooser([("甲", "乙")]).choose(
        [Event("甲")], lambda _: {}, lambda _, name: 0.9 if name == "乙" else 0.1
    )
    assert chosen[0].type == "乙"
