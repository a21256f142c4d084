"""The measures of DuEE's and CMNEE's own competitions, for figures that compare with published ones."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence

from perturblab.core.errors import InputError
from perturblab.events.data.records import Event, Record
from perturblab.events.scoring.matching import Tally, character_f1, match, slots


def duee_arguments(gold: Sequence[Event], predicted: Sequence[Event]) -> Tally:
    """Each prediction earns its best character F1 with a gold argument of its type and role. Repeats all count."""
    spellings = {slot: set().union(*texts.values()) for slot, texts in slots(gold).items()}
    credit = math.fsum(
        max((character_f1(text, one.text) for text in spellings.get((event.type, one.role), ())), default=0.0)
        for event in predicted
        for one in event.arguments
    )
    return Tally(credit, _count_arguments(predicted), _count_arguments(gold))


def cmnee_triggers(gold: Record, predicted: Sequence[Event]) -> Tally:
    """A trigger is right if its event type, text and offset are."""
    wanted, found = (Counter(map(_trigger, events)) for events in (gold.events, predicted))
    return Tally((wanted & found).total(), found.total(), wanted.total())


def cmnee_arguments(gold: Record, predicted: Sequence[Event]) -> Tally:
    """An argument counts only in an event whose type and trigger are right."""
    return _match_arguments(gold, predicted, _trigger)


def cmnee_arguments_any_trigger(gold: Record, predicted: Sequence[Event]) -> Tally:
    """An argument counts whatever its event's type and trigger."""
    return _match_arguments(gold, predicted, lambda _: None)


def has_offsets(record: Record) -> bool:
    """Categories, which are not in the text, need none."""
    triggers = (event.trigger_start is not None for event in record.events if event.trigger)
    arguments = (one for event in record.events for one in event.arguments)
    return all(triggers) and all(
        one.start is not None or (record.text and one.text not in record.text) for one in arguments
    )


def _match_arguments(gold: Record, predicted: Sequence[Event], identity: Callable[[Event], Hashable]) -> Tally:
    """Pair events one to one for the most shared arguments: those of one role, and of one span or coreferent ones."""
    entities = _entities(gold)

    def summary(event: Event) -> Counter[Hashable]:
        spans = ((one.role, (one.text.strip(), one.start)) for one in event.arguments)
        return Counter((identity(event), role, entities.get(span, span)) for role, span in spans)

    wanted, found = ([summary(event) for event in events] for events in (gold.events, predicted))
    credit = match(wanted, found, lambda one, other: (one & other).total()).credit
    return Tally(credit, _count_arguments(predicted), _count_arguments(gold.events))


def _entities(gold: Record) -> dict[tuple[str, int | None], int]:
    """The number of the thing that each span in `coref_arguments` refers to."""
    try:
        chains = enumerate(gold.extra.get("coref_arguments") or ())
        return {(one["text"].strip(), one["offset"][0]): number for number, chain in chains for one in chain}
    except (TypeError, LookupError, AttributeError):
        raise InputError(f"coref_arguments of {gold.id!r} must be lists of objects with text and offset") from None


def _trigger(event: Event) -> Hashable:
    return event.type, event.trigger, event.trigger_start


def _count_arguments(events: Sequence[Event]) -> int:
    return sum(len(event.arguments) for event in events)
