"""Match one document's predictions to its gold labels, one to one and for the highest total credit."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from scipy.optimize import linear_sum_assignment

from perturblab.events.data.records import Event

Spellings = dict[str, set[str]]
"""Each distinct argument text, with every spelling that counts for it: itself and its aliases."""

Slots = dict[tuple[str, str], Spellings]
"""The arguments of each (event type, role)."""


class Tally(NamedTuple):
    credit: float
    predicted: int
    gold: int


def character_f1(first: str, second: str) -> float:
    """DuEE's measure: the F1 between two bags of characters, case ignored."""
    one, other = _bag(first), _bag(second)
    shared = (one & other).total()
    return 2 * shared / (one.total() + other.total()) if shared else 0.0


def equality(first: str, second: str) -> float:
    return float(first == second)


def slots(events: Iterable[Event]) -> Slots:
    found: Slots = {}
    for event in events:
        for argument in event.arguments:
            spellings = found.setdefault((event.type, argument.role), {})
            spellings.setdefault(argument.text, {argument.text}).update(argument.aliases)
    return found


def match_arguments(gold: Spellings, predicted: Spellings, credit: Callable[[str, str], float]) -> Tally:
    def best_alias(gold_text: str, text: str) -> float:
        return max(credit(spelling, text) for spelling in gold[gold_text])

    return match(sorted(gold), sorted(predicted), best_alias)


def match_triggers(gold: Sequence[Event], predicted: Sequence[Event]) -> Tally:
    """A trigger is right if its text and event type are."""
    wanted, found = (Counter((e.type, e.trigger) for e in events if e.trigger) for events in (gold, predicted))
    return Tally((wanted & found).total(), found.total(), wanted.total())


def match_events(gold: Sequence[Event], predicted: Sequence[Event]) -> Tally:
    """An event is right if its type and all of its arguments are, with none missing and none added."""
    wanted, found = ([(event.type, slots([event])) for event in events] for events in (gold, predicted))
    return match(wanted, found, lambda one, other: one[0] == other[0] and _same_arguments(one[1], other[1]))


def _same_arguments(gold: Slots, predicted: Slots) -> bool:
    tallies = (match_arguments(gold[slot], predicted[slot], equality) for slot in gold)
    return gold.keys() == predicted.keys() and all(tally.credit == tally.predicted == tally.gold for tally in tallies)


def match[T](gold: Sequence[T], predicted: Sequence[T], credit: Callable[[T, T], float]) -> Tally:
    return Tally(sum(earned for _, _, earned in best_pairs(gold, predicted, credit)), len(predicted), len(gold))


def best_pairs[T](
    gold: Sequence[T], predicted: Sequence[T], credit: Callable[[T, T], float]
) -> list[tuple[int, int, float]]:
    """(gold index, predicted index, credit) of the pairs with the highest total credit."""
    if not gold or not predicted:
        return []
    credits = [[credit(wanted, found) for found in predicted] for wanted in gold]
    pairs = zip(*linear_sum_assignment(credits, maximize=True), strict=True)
    return [(row, column, credits[row][column]) for row, column in pairs]


@lru_cache(maxsize=4096)
def _bag(text: str) -> Counter[str]:
    return Counter(text.lower())
