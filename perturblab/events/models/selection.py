"""Choose among a text's candidate events.

Labels mark one mention of a trigger or an argument where a text may have several, so the model spreads its
probability over them. An argument is judged by the sum over all its mentions, in all events of its type.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from perturblab.events.data.records import Argument, Event


def select(candidates: Sequence[Event], threshold: float) -> tuple[Event, ...]:
    """Keep the events and arguments that reach the threshold, and the events that such arguments need."""
    claims: dict[tuple[str, str, str], dict[int, list[Argument]]] = defaultdict(lambda: defaultdict(list))
    for index, event in enumerate(candidates):
        for argument in event.arguments:
            claims[event.type, argument.role, argument.text][index].append(argument)

    kept: dict[int, list[Argument]] = {
        index: [] for index, event in enumerate(candidates) if event.trigger and _chance(event) >= threshold
    }
    sure = set(kept)
    for mentions in claims.values():
        shares = {index: sum(map(_chance, of_event)) for index, of_event in mentions.items()}
        total = round(min(1.0, sum(shares.values())), 4)
        if total < threshold:
            continue
        owners = [index for index, share in shares.items() if index in sure and share >= _chance(candidates[index]) / 2]
        for index in owners or [max(shares, key=lambda index: _chance(candidates[index]))]:
            kept.setdefault(index, []).append(replace(max(mentions[index], key=_chance), confidence=total))
    return tuple(replace(candidates[index], arguments=_without_rivals(kept[index])) for index in sorted(kept))


def _without_rivals(arguments: list[Argument]) -> tuple[Argument, ...]:
    """In one role of one event, overlapping spans are rival readings of one argument: keep the surest."""
    kept, taken = [], set[tuple[str, int]]()
    for argument in sorted(arguments, key=_chance, reverse=True):
        start, length, role = _place(argument)
        if taken.isdisjoint(cells := {(role, place) for place in range(start, start + length)}):
            kept.append(argument)
            taken |= cells
    return tuple(sorted(kept, key=_place))


def _chance(found: Event | Argument) -> float:
    return found.confidence or 0.0


def _place(argument: Argument) -> tuple[int, int, str]:
    return argument.start or 0, len(argument.text), argument.role
