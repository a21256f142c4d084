"""A text and its events. Offsets are Python string indices; None means that the source gave none."""

from dataclasses import dataclass, field
from typing import Any

Schema = dict[str, tuple[str, ...]]
"""The roles of each event type."""


@dataclass(frozen=True, slots=True)
class Argument:
    role: str
    text: str
    start: int | None = None
    aliases: tuple[str, ...] = ()
    confidence: float | None = None


@dataclass(frozen=True, slots=True)
class Event:
    type: str
    trigger: str = ""
    trigger_start: int | None = None
    arguments: tuple[Argument, ...] = ()
    confidence: float | None = None


@dataclass(frozen=True, slots=True)
class Record:
    id: str
    text: str
    events: tuple[Event, ...] = ()
    label_source: str | None = None
    extra: dict[str, Any] = field(default_factory=dict)
    """The source's other fields, such as title, date and url, which are written back unchanged."""
