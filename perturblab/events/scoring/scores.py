"""Micro precision, recall and F1 over documents, with bootstrap intervals."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from perturblab.core.errors import InputError
from perturblab.events.data.formats import Source, read_answers
from perturblab.events.data.records import Record
from perturblab.events.data.sources import caveat, describe_sources
from perturblab.events.scoring import matching

logger = logging.getLogger(__name__)

ARGUMENT_CREDITS = {"char": matching.character_f1, "exact": matching.equality}
EVENT_MATCHERS = {"trigger": matching.match_triggers, "event": matching.match_events}
MEASURES = (*ARGUMENT_CREDITS, *EVENT_MATCHERS)


def score(gold: Source, predicted: Source, *, resamples: int = 0, seed: int = 0) -> dict[str, Any]:
    """Score records matched by id; a gold record without a prediction is all misses.

    Each of MEASURES gets `precision`, `recall` and `f1`, and with `resamples` also `f1_low` and `f1_high`:
    the 95% percentile interval from resampling documents. `roles` holds the argument measures of each role.
    """
    pairs = _pair_up(read_answers(gold), read_answers(predicted))
    tallies = np.zeros((len(pairs), len(MEASURES), 3))
    by_role: dict[str, NDArray[np.float64]] = defaultdict(lambda: np.zeros((len(ARGUMENT_CREDITS), 3)))
    for tally, (wanted, found) in zip(tallies, pairs, strict=True):
        gold_slots, predicted_slots = matching.slots(wanted.events), matching.slots(found.events if found else ())
        for slot in sorted(gold_slots.keys() | predicted_slots.keys()):
            arguments = gold_slots.get(slot, {}), predicted_slots.get(slot, {})
            matched = [matching.match_arguments(*arguments, credit) for credit in ARGUMENT_CREDITS.values()]
            tally[: len(matched)] += matched
            by_role[slot[1]] += matched
        events = wanted.events, found.events if found else ()
        tally[len(ARGUMENT_CREDITS) :] = [match(*events) for match in EVENT_MATCHERS.values()]

    scores = dict(zip(MEASURES, map(_rates, tallies.sum(axis=0)), strict=True))
    if resamples:
        for rates, (low, high) in zip(scores.values(), _intervals(tallies, resamples, seed).tolist(), strict=True):
            rates.update(f1_low=low, f1_high=high)
    gold_records = [wanted for wanted, _ in pairs]
    return scores | {
        "documents": len(pairs),
        "unanswered": sum(found is None for _, found in pairs),
        "labels": describe_sources(gold_records),
        "note": caveat(gold_records),
        "roles": {role: _role_scores(by_role[role]) for role in sorted(by_role)},
    }


def _pair_up(gold: Iterable[Record], predicted: Iterable[Record]) -> list[tuple[Record, Record | None]]:
    """Sorted by id, so that neither rounding nor resampling depends on the order of the files."""
    wanted, found = ({record.id: record for record in records} for records in (gold, predicted))
    if not wanted:
        raise InputError("there are no gold records to score against")
    if strays := [key for key in found if key not in wanted]:
        raise InputError(f"{len(strays)} predicted records have an id that no gold record has, such as {strays[0]!r}")
    if odd := [key for key, one in found.items() if one.text and wanted[key].text not in ("", one.text)]:
        logger.warning("%d predicted records differ in text from their gold record, such as %r", len(odd), odd[0])
    return [(wanted[key], found.get(key)) for key in sorted(wanted)]


def _role_scores(tallies: NDArray[np.float64]) -> dict[str, Any]:
    _, predicted, gold = tallies[0]
    counts = {"predicted": int(predicted), "gold": int(gold)}
    return dict(zip(ARGUMENT_CREDITS, map(_rates, tallies), strict=True)) | counts


def _rates(tally: NDArray[np.float64]) -> dict[str, float]:
    credit, predicted, gold = tally
    rates = _ratio([credit, credit, 2 * credit], [predicted, gold, predicted + gold])
    return dict(zip(("precision", "recall", "f1"), rates.tolist(), strict=True))


def _intervals(tallies: NDArray[np.float64], resamples: int, seed: int) -> NDArray[np.float64]:
    random, count = np.random.default_rng(seed), len(tallies)
    draws = (np.bincount(random.integers(count, size=count), minlength=count) for _ in range(resamples))
    credit, predicted, gold = np.array([np.tensordot(draw, tallies, 1) for draw in draws]).T
    return np.percentile(_ratio(2 * credit, predicted + gold), [2.5, 97.5], axis=1).T


def _ratio(credit: ArrayLike, count: ArrayLike) -> NDArray[np.float64]:
    """Zero where nothing was counted, as there is then no credit either."""
    return np.divide(credit, np.maximum(count, 1))
