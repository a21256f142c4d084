"""Choose among a text's candidate events.

Labels mark one mention of a trigger or an argument where a text may have several, so the model spreads its
probability over them. An argument is judged by the sum over all its mentions, in all events of its type or a rival's.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from perturblab.events.data.records import Argument, Event

_BARE = 0.5
"""An event without arguments must be likelier than not."""
_TIE = 0.95


@dataclass
class _Candidate:
    """One trigger under all its rival types."""

    event: Event
    types: dict[str, float] = field(default_factory=dict)
    arguments: dict[tuple[str, str, int | None], float] = field(default_factory=lambda: defaultdict(float))

    @property
    def chance(self) -> float:
        return sum(self.types.values())


def select(
    events: Sequence[Event], threshold: float, rivals: Sequence[tuple[str, ...]] = (), exclusive: bool = False
) -> tuple[Event, ...]:
    """Keep what reaches the threshold. An event kept for its arguments is as sure as they.

    With `exclusive`, an argument goes only to the events that are about as sure of it as any is.
    """
    group_of = {name: group for group in rivals for name in group}
    candidates = _merge_rivals(events, group_of)
    claims: dict[tuple[object, str, str], dict[int, list[Argument]]] = defaultdict(lambda: defaultdict(list))
    for index, candidate in enumerate(candidates):
        group = group_of.get(candidate.event.type, candidate.event.type)
        for (role, text, start), chance in candidate.arguments.items():
            claims[group, role, text][index].append(Argument(role, text, start, confidence=chance))

    sure = {
        index for index, one in enumerate(candidates) if one.event.trigger and one.chance >= threshold and one.chance
    }
    kept: dict[int, list[Argument]] = {index: [] for index in sure if candidates[index].chance >= _BARE}
    votes: dict[int, Counter[str]] = defaultdict(Counter)
    for mentions in claims.values():
        shares = {index: sum(map(_chance, of_event)) for index, of_event in mentions.items()}
        total = round(min(1.0, sum(shares.values())), 4)
        if total < threshold:
            continue
        holds = {index: share / candidates[index].chance for index, share in shares.items() if index in sure}
        least = _TIE * max(holds.values(), default=0) if exclusive else 0.5
        owners = [index for index, hold in holds.items() if hold >= least]
        owners = owners or [max(shares, key=lambda index: candidates[index].chance)]
        for index in owners:
            kept.setdefault(index, []).append(replace(max(mentions[index], key=_chance), confidence=total))
            # The triggers that lend an argument their probability have a say in its event's type.
            for voter in (index, *(other for other in shares if other not in sure and other != index)):
                for name, chance in candidates[voter].types.items():
                    votes[index][name] += shares[voter] * chance / (candidates[voter].chance or 1)  # type: ignore[assignment]
    return tuple(_event(candidates[index], kept[index], votes[index], index in sure) for index in sorted(kept))


def _merge_rivals(events: Sequence[Event], group_of: dict[str, tuple[str, ...]]) -> list[_Candidate]:
    merged: dict[tuple[object, str, int | None], _Candidate] = {}
    for event in events:
        key = group_of.get(event.type, event.type), event.trigger, event.trigger_start
        candidate = merged.setdefault(key, _Candidate(event))
        candidate.types[event.type] = _chance(event)
        for argument in event.arguments:
            candidate.arguments[argument.role, argument.text, argument.start] += _chance(argument)
    return list(merged.values())


def _event(candidate: _Candidate, arguments: list[Argument], votes: Counter[str], sure: bool) -> Event:
    name = max(candidate.types, key=lambda name: (votes[name], candidate.types[name]))
    confidence = round(min(1.0, candidate.chance), 4) if sure else max(map(_chance, arguments))
    return replace(candidate.event, type=name, arguments=_without_overlaps(arguments), confidence=confidence)


def _without_overlaps(arguments: list[Argument]) -> tuple[Argument, ...]:
    """In one role of one event, overlapping spans are two readings of one argument: keep the surer."""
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
