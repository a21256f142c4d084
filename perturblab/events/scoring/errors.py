"""Sort the arguments that are not exactly right by what is wrong with them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from perturblab.events.data.formats import Source
from perturblab.events.data.records import Argument, Event, Record
from perturblab.events.scoring.matching import best_pairs, character_f1
from perturblab.events.scoring.scores import answers_to, read_gold

KINDS = ("boundary", "role", "type", "missed", "spurious")
_CONTEXT = 30  # characters on either side


class _Claim(NamedTuple):
    type: str
    argument: Argument

    @property
    def slot(self) -> tuple[str, str]:
        return self.type, self.argument.role


# Each step pairs what the earlier ones left. Those that the first pairs are right.
_STEPS: dict[str | None, Callable[[_Claim, _Claim], float]] = {
    None: lambda gold, found: gold.slot == found.slot and found.argument.text in _spellings(gold.argument),
    "boundary": lambda gold, found: (gold.slot == found.slot) * _overlap(gold, found),
    "type": lambda gold, found: (gold.argument.role == found.argument.role) * _overlap(gold, found),
    "role": lambda gold, found: _overlap(gold, found),
}


def find_errors(gold: Source, predicted: Source) -> list[dict[str, Any]]:
    """Every distinct (type, role, text) that `exact` does not credit, once, sorted by kind and then by record.

    An error is {id, kind, gold, predicted, context}; `missed` has no prediction, and `spurious` no gold argument.
    """
    wanted = read_gold(gold)
    pairs = zip(wanted, answers_to(wanted, predicted), strict=True)
    errors = [error for record, answer in pairs for error in errors_in(record, answer.events if answer else ())]
    return sorted(errors, key=lambda error: KINDS.index(error["kind"]))


def errors_in(record: Record, predicted: Iterable[Event]) -> Iterator[dict[str, Any]]:
    """The errors of the events predicted for one gold record."""
    wanted, found = _claims(record.events), _claims(predicted)
    for kind, fit in _STEPS.items():
        paired = {row: column for row, column, credit in best_pairs(wanted, found, fit) if credit}
        if kind:
            yield from (_error(record, kind, wanted[row], found[column]) for row, column in paired.items())
        wanted = [claim for row, claim in enumerate(wanted) if row not in paired]
        found = [claim for column, claim in enumerate(found) if column not in paired.values()]
    yield from (_error(record, "missed", claim, None) for claim in wanted)
    yield from (_error(record, "spurious", None, claim) for claim in found)


def _claims(events: Iterable[Event]) -> list[_Claim]:
    claims: dict[tuple[str, str, str], _Claim] = {}
    for event in events:
        for argument in event.arguments:
            key = event.type, argument.role, argument.text
            if key not in claims or argument.aliases:
                claims[key] = _Claim(event.type, argument)
    return [claims[key] for key in sorted(claims)]


def _spellings(argument: Argument) -> tuple[str, ...]:
    return argument.text, *argument.aliases


def _overlap(gold: _Claim, found: _Claim) -> float:
    """Zero unless the two share a place in the text, or the words of one hold the other's."""
    one, other = gold.argument, found.argument
    nested = any(text in other.text or other.text in text for text in _spellings(one))
    if one.start is not None and other.start is not None:
        nested |= one.start < other.start + len(other.text) and other.start < one.start + len(one.text)
    return max(character_f1(text, other.text) for text in _spellings(one)) if nested else 0.0


def _error(record: Record, kind: str, gold: _Claim | None, predicted: _Claim | None) -> dict[str, Any]:
    sides = {"gold": gold, "predicted": predicted}
    shown = next(claim.argument for claim in sides.values() if claim)
    start = max(0, record.text.find(shown.text) if shown.start is None else shown.start)
    described = {side: claim and {"event_type": claim.type} | claim.argument.to_dict() for side, claim in sides.items()}
    context = record.text[max(0, start - _CONTEXT) : start + len(shown.text) + _CONTEXT]
    return {"id": record.id, "kind": kind, **described, "context": context}
