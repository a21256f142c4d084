"""A text and its events. Offsets are Python string indices; None means that the source gave none.

Each class has attributes, and is also a read-only dict in DuEE's layout, so `json.dumps` takes it as it is.
"""

import re
from bisect import bisect_left
from dataclasses import dataclass, field, fields, replace
from typing import Any, NoReturn

FORMAT_VERSION = 1
VERSION_FIELD = "perturblab_format"

Schema = dict[str, tuple[str, ...]]
"""The roles of each event type."""

_LENGTH_LIMITS = (64, 128, 256, 512, 1024, 2048)
LENGTH_BINS = (*(f"up to {limit}" for limit in _LENGTH_LIMITS), f"over {_LENGTH_LIMITS[-1]}")


@dataclass(frozen=True, slots=True, eq=False)
class _AsDuee(dict[str, Any]):
    def __post_init__(self) -> None:
        dict.update(self, self.to_dict())

    def to_dict(self) -> dict[str, Any]:
        """A plain dict in DuEE's layout, which is the caller's to change."""
        raise NotImplementedError

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), tuple(getattr(self, one.name) for one in fields(self))

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} is read-only; change its to_dict(), or use dataclasses.replace")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


@dataclass(frozen=True, slots=True)
class Argument(_AsDuee):
    role: str
    text: str
    start: int | None = None
    aliases: tuple[str, ...] = ()
    confidence: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return _present(
            role=self.role,
            argument=self.text,
            argument_start_index=self.start,
            alias=list(self.aliases),
            confidence=self.confidence,
        )


@dataclass(frozen=True, slots=True)
class Event(_AsDuee):
    type: str
    trigger: str = ""
    trigger_start: int | None = None
    arguments: tuple[Argument, ...] = ()
    confidence: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return _present(
            event_type=self.type,
            trigger=self.trigger,
            trigger_start_index=self.trigger_start,
            arguments=[argument.to_dict() for argument in self.arguments],
            **{"class": self.type.partition("-")[0]},
            confidence=self.confidence,
        )


@dataclass(frozen=True, slots=True)
class Record(_AsDuee):
    id: str
    text: str
    events: tuple[Event, ...] = ()
    label_source: str | None = None
    extra: dict[str, Any] = field(default_factory=dict)
    """The source's other fields, such as title, date and url, which are written back unchanged."""

    def to_dict(self) -> dict[str, Any]:
        events = [event.to_dict() for event in self.events]
        own = _present(id=self.id, text=self.text, event_list=events, label_source=self.label_source)
        return own | self.extra | own | {VERSION_FIELD: FORMAT_VERSION}  # its own fields come first, and win


def length_bin(text: str) -> str:
    return LENGTH_BINS[bisect_left(_LENGTH_LIMITS, len(text))]


def without_spaces(text: str) -> str:
    """Two texts are the same if this is: copies of Chinese text differ freely in their white space."""
    return "".join(text.split())


def with_offsets(record: Record) -> Record:
    """Put a trigger without an offset at its first mention, and an argument at the mention nearest its trigger.

    An argument that is not in the text, such as a category, stays without one.
    """

    def located(span: str, start: int | None, near: int | None = None) -> int | None:
        if start is not None or not span:
            return start
        mentions = (match.start() for match in re.finditer(re.escape(span), record.text))
        return min(mentions, key=lambda mention: abs(mention - (near or 0)), default=None)

    events = []
    for event in record.events:
        trigger = located(event.trigger, event.trigger_start)
        arguments = tuple(replace(one, start=located(one.text, one.start, trigger)) for one in event.arguments)
        events.append(replace(event, trigger_start=trigger, arguments=arguments))
    return replace(record, events=tuple(events))


def _present(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
