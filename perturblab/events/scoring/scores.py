"""Micro precision, recall and F1 over documents: overall, by type, role and length, and between systems."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, cast

import numpy as np

from perturblab.core.errors import InputError
from perturblab.events.data.formats import Source, read_answers, text_id
from perturblab.events.data.records import LENGTH_BINS, Record, length_bin, without_spaces
from perturblab.events.data.sources import caveat, describe_sources
from perturblab.events.scoring import leaderboards, matching
from perturblab.events.scoring.statistics import Tallies, interval, paired_test, rates

logger = logging.getLogger(__name__)

ARGUMENT_CREDITS = {"char": matching.character_f1, "exact": matching.equality}
_BY_TEXT = {"trigger": matching.match_triggers, "event": matching.match_events, "duee": leaderboards.duee_arguments}
_BY_OFFSET = {
    "cmnee_trigger": leaderboards.cmnee_triggers,
    "cmnee_argument": leaderboards.cmnee_arguments,
    "cmnee_argument_any_trigger": leaderboards.cmnee_arguments_any_trigger,
}


@dataclass(frozen=True)
class Counts:
    measures: dict[str, Tallies]
    by_slot: dict[tuple[str, str], dict[str, Tallies]]
    """For each (event type, role), the argument measures, with all documents counted as one."""


def score(
    gold: Source,
    predicted: Source,
    *more_runs: Source,
    against: Source | Sequence[Source] | None = None,
    resamples: int = 0,
    seed: int = 0,
) -> dict[str, Any]:
    """Score records, plain dicts or files, matched by id. A gold record without a prediction is all misses.

    Each measure gets `precision`, `recall` and `f1`: with `more_runs` of the same system their means, and `f1_sd`.
    `resamples` adds a 95% interval, `f1_low` and `f1_high`. `against`, another system's run or a list of its runs,
    adds a paired test of the difference in `char` F1.
    """
    wanted = read_gold(gold)
    runs = [answers_to(wanted, run) for run in (predicted, *more_runs)]
    counts = count(wanted, runs)
    scores: dict[str, Any] = {
        name: rates(tallies) | (interval(tallies, resamples, seed) if resamples else {})
        for name, tallies in counts.measures.items()
    }
    if against is not None:
        theirs = count(wanted, [answers_to(wanted, run) for run in _as_runs(against)]).measures["char"]
        scores["against"] = rates(theirs) | paired_test(counts.measures["char"], theirs, resamples, seed)
    return scores | {
        "documents": len(wanted),
        "unanswered": max(run.count(None) for run in runs),
        "labels": describe_sources(wanted),
        "note": caveat(wanted),
        "roles": _by_slot_part(counts, 1),
        "types": _by_slot_part(counts, 0),
        "lengths": _by_length(counts, wanted),
    }


def read_gold(source: Source) -> list[Record]:
    """Sorted by id, so that neither rounding nor resampling depends on the order of a file."""
    if not (gold := sorted(read_answers(source), key=lambda record: record.id)):
        raise InputError("there are no gold records to score against")
    return gold


def answers_to(gold: Sequence[Record], predicted: Source) -> list[Record | None]:
    """The prediction for each gold record: the one with its id, or with its text where either came without an id."""
    by_id = {record.id: record for record in gold}
    by_text = {text_id(record.text): record for record in gold if record.text}
    found: dict[str, Record] = {}
    strays, edited = [], []
    for answer in read_answers(predicted):
        key = answer.id if answer.id in by_id or text_id(answer.text) not in by_id else text_id(answer.text)
        if (wanted := by_id.get(key) or by_text.get(key)) is None:
            strays.append(answer.id)
            continue
        if answer.text and wanted.text not in ("", answer.text):
            if _is_other_text(wanted.text, answer.text):
                raise InputError(f"the gold and the predicted record with the id {answer.id!r} are of different texts")
            edited.append(answer.id)
        found[key] = answer
    if strays:
        raise InputError(f"{len(strays)} predicted records have an id that no gold record has, such as {strays[0]!r}")
    if edited:
        logger.warning("%d predicted records differ in text from their gold record, such as %r", len(edited), edited[0])
    return [found.get(record.id) or found.get(text_id(record.text)) for record in gold]


def count(gold: Sequence[Record], runs: Sequence[Sequence[Record | None]]) -> Counts:
    """Tally every measure; CMNEE's only if every span has an offset."""
    everything = [*gold, *(answer for run in runs for answer in run if answer)]
    by_offset = _BY_OFFSET if all(map(leaderboards.has_offsets, everything)) else {}
    measures = {name: np.zeros((len(runs), len(gold), 3)) for name in (*ARGUMENT_CREDITS, *_BY_TEXT, *by_offset)}
    by_slot: dict[tuple[str, str], dict[str, Tallies]] = defaultdict(
        lambda: {name: np.zeros((len(runs), 1, 3)) for name in ARGUMENT_CREDITS}
    )
    for run, document in np.ndindex(len(runs), len(gold)):
        wanted, answer = gold[document], runs[run][document]
        found = answer.events if answer else ()
        gold_slots, predicted_slots = matching.slots(wanted.events), matching.slots(found)
        for slot in sorted(gold_slots.keys() | predicted_slots.keys()):
            for name, credit in ARGUMENT_CREDITS.items():
                tally = matching.match_arguments(gold_slots.get(slot, {}), predicted_slots.get(slot, {}), credit)
                measures[name][run, document] += tally
                by_slot[slot][name][run, 0] += tally
        for name, match_events in _BY_TEXT.items():
            measures[name][run, document] = match_events(wanted.events, found)
        for name, match_record in by_offset.items():
            measures[name][run, document] = match_record(wanted, found)
    return Counts(measures, dict(by_slot))


def _as_runs(against: Source | Sequence[Source]) -> list[Source]:
    if isinstance(against, str | PathLike | Mapping):
        return [against]
    items = list(against)
    return cast("list[Source]", items if items and not isinstance(items[0], Mapping) else [items])


def _is_other_text(gold: str, predicted: str) -> bool:
    """A system may lower a text's case or cut it short; ids that are row numbers may pair any two texts."""
    known, pieces = _pieces(gold), _pieces(predicted)
    return len(pieces & known) < len(pieces) / 2


def _pieces(text: str) -> set[str]:
    plain = without_spaces(text).lower()
    return {plain[start : start + 4] for start in range(len(plain) - 3)}


def _by_slot_part(counts: Counts, part: int) -> dict[str, Any]:
    groups = defaultdict(list)
    for slot, tallies in sorted(counts.by_slot.items()):
        groups[slot[part]].append(tallies)
    return {name: _argument_scores(groups[name]) for name in sorted(groups)}


def _by_length(counts: Counts, gold: Sequence[Record]) -> dict[str, Any]:
    bins = np.array([length_bin(record.text) if record.text else "" for record in gold])
    return {
        name: _argument_scores([{one: counts.measures[one][:, chosen] for one in ARGUMENT_CREDITS}])
        | {"documents": int(chosen.sum())}
        for name in LENGTH_BINS
        if (chosen := bins == name).any()
    }


def _argument_scores(groups: Sequence[dict[str, Tallies]]) -> dict[str, Any]:
    joined = {name: np.concatenate([group[name] for group in groups], axis=1) for name in ARGUMENT_CREDITS}
    _, predicted, gold = joined["char"].sum(axis=1).mean(axis=0).round().astype(int).tolist()
    return {name: rates(tallies) for name, tallies in joined.items()} | {"predicted": predicted, "gold": gold}
