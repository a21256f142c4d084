from perturblab.events.data.records import Argument, Event
from perturblab.events.models.selection import select


def exercise(start, confidence, *countries):
    arguments = tuple(Argument("国家", text, place, confidence=chance) for text, place, chance in countries)
    return Event("演习", "演习", start, arguments, confidence)


def test_rival_triggers_and_mentions_add_up_in_the_surest_event():
    rivals = [exercise(10, 0.15, ("岚国", 0, 0.1)), exercise(30, 0.2, ("岚国", 0, 0.05), ("岚国", 20, 0.15))]
    assert select(rivals, 0.25) == (exercise(30, 0.2, ("岚国", 20, 0.3)),)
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
