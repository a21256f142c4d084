"""Mark a text's predicted and gold arguments, and so the model's errors."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from perturblab.events.data.records import Argument, Record

VERDICTS = ("wrong", "missed", "right")
"""Where marks overlap, the earlier verdict gives the colour, so that no error hides under a hit."""


@dataclass(frozen=True)
class Mark:
    verdict: str
    event_type: str
    argument: Argument


@dataclass(frozen=True)
class Piece:
    text: str
    verdict: str = ""
    tooltip: str = ""


def mark_arguments(gold: Record, predicted: Record) -> list[Mark]:
    """Judge as the exact score does: by event type, role and text, a gold argument's aliases included."""
    wanted, found = dict(_arguments(gold)), dict(_arguments(predicted))
    spellings = {key: {(*key[:2], text) for text in (arg.text, *arg.aliases)} for key, arg in wanted.items()}
    accepted = set().union(*spellings.values())
    marks = [Mark("right" if key in accepted else "wrong", key[0], argument) for key, argument in found.items()]
    return marks + [Mark("missed", key[0], arg) for key, arg in wanted.items() if spellings[key].isdisjoint(found)]


def cut_into_pieces(text: str, marks: list[Mark]) -> Iterator[Piece]:
    spans = [(start, start + len(m.argument.text), m) for m in marks if (start := m.argument.start) is not None]
    edges = sorted({0, len(text), *(edge for start, end, _ in spans for edge in (start, end))})
    for left, right in pairwise(edges):
        covering = [mark for start, end, mark in spans if start <= left and right <= end]
        verdict = min((mark.verdict for mark in covering), key=VERDICTS.index, default="")
        tooltip = "; ".join(f"{mark.verdict}: {mark.event_type} / {mark.argument.role}" for mark in covering)
        yield Piece(text[left:right], verdict, tooltip)


def _arguments(record: Record) -> Iterator[tuple[tuple[str, str, str], Argument]]:
    for event in record.events:
        for argument in event.arguments:
            yield (event.type, argument.role, argument.text), argument
