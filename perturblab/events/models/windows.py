"""Cut a text of any length into overlapping windows, and carry events between characters, tokens and windows."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

from perturblab.core.errors import InputError
from perturblab.events.data.records import Argument, Event, Record
from perturblab.events.encoders.tokenizer import Tokens

OVERLAP = 0.25
"""The share of a full window that its neighbour reads too."""


class TokenSpan(NamedTuple):
    """Tokens from `first` to `last`, both included."""

    first: int
    last: int

    def shifted(self, by: int) -> "TokenSpan":
        return TokenSpan(self.first + by, self.last + by)

    def overlaps(self, other: "TokenSpan") -> bool:
        return self.first <= other.last and other.first <= self.last


class Mention(NamedTuple):
    span: TokenSpan
    role: str
    confidence: float = 1.0


class TokenEvent(NamedTuple):
    type: str
    trigger: TokenSpan | None
    mentions: list[Mention]
    confidence: float = 1.0


@dataclass(frozen=True, slots=True)
class Window:
    """Spans count from the window's first token. It answers for those whose middle lies in its `core`."""

    ids: list[int]
    offset: int
    core: range
    events: Sequence[TokenEvent] = ()
    """The gold events, in training."""
    hints: Sequence[int] = ()
    """What the head's `hints` gave for each token."""

    def owns(self, span: TokenSpan) -> bool:
        return (span.first + span.last) // 2 in self.core


def cut(ids: list[int], size: int, hints: Sequence[int] = (), shared: float = OVERLAP) -> list[Window]:
    """The fewest equal windows of at most `size` tokens, whose cores hold each token once."""
    count, overlap = len(ids), int(size * shared)
    if not count:
        return []
    pieces = max(1, math.ceil((count - overlap) / (size - overlap)))
    starts = [index * (count - overlap) // pieces for index in range(pieces)]
    ends = [*(start + overlap for start in starts[1:]), count]
    borders = pairwise([0, *(start + overlap // 2 for start in starts[1:]), count])
    return [
        Window(ids[start:end], start, range(low - start, high - start), (), hints[start:end])
        for start, end, (low, high) in zip(starts, ends, borders, strict=True)
    ]


def with_gold(windows: Iterable[Window], record: Record, tokens: Tokens) -> list[Window]:
    """The windows with the gold events that show in them; an event whose trigger lies outside has none there."""
    events = [_to_tokens(event, record, tokens) for event in record.events]
    return [replace(window, events=_seen_from(window, events)) for window in windows]


def join(text: str, tokens: Tokens, found: Iterable[tuple[Window, list[TokenEvent]]]) -> tuple[Event, ...]:
    """Merge the windows' events. Arguments found away from a trigger go to the nearest event of their type."""
    events: dict[str, dict[TokenSpan | None, TokenEvent]] = {}
    strays: list[TokenEvent] = []
    for window, window_events in found:
        for event in window_events:
            mentions = [_shifted(mention, window.offset) for mention in event.mentions if window.owns(mention.span)]
            trigger = event.trigger and event.trigger.shifted(window.offset)
            if event.trigger and window.owns(event.trigger):
                events.setdefault(event.type, {})[trigger] = TokenEvent(event.type, trigger, mentions, event.confidence)
            elif mentions:
                strays.append(TokenEvent(event.type, trigger, mentions, event.confidence))

    triggers = {name: sorted(filter(None, of_type)) for name, of_type in events.items()}
    for stray in strays:
        nearest = _nearest(triggers.get(stray.type, []), stray.trigger or stray.mentions[0].span)
        of_type = events.setdefault(stray.type, {})
        of_type.setdefault(nearest, TokenEvent(stray.type, None, [], stray.confidence)).mentions.extend(stray.mentions)

    merged = [event for of_type in events.values() for event in of_type.values()]
    merged.sort(key=lambda event: (event.trigger or min(event.mentions).span, event.type))
    return tuple(_to_characters(event, text, tokens) for event in merged)


def _nearest(spans: list[TokenSpan], place: TokenSpan) -> TokenSpan | None:
    index = bisect_left(spans, place)
    return min(spans[max(index - 1, 0) : index + 1], key=lambda span: abs(span.first - place.first), default=None)


def _shifted(mention: Mention, by: int) -> Mention:
    return mention._replace(span=mention.span.shifted(by))


def _seen_from(window: Window, events: list[TokenEvent]) -> list[TokenEvent]:
    def shows(span: TokenSpan) -> bool:
        return window.offset <= span.first and span.last < window.offset + len(window.ids)

    seen: dict[tuple[str, TokenSpan | None], list[Mention]] = {}
    for event in events:
        trigger = event.trigger.shifted(-window.offset) if event.trigger and shows(event.trigger) else None
        mentions = [_shifted(mention, -window.offset) for mention in event.mentions if shows(mention.span)]
        if trigger or mentions:
            seen.setdefault((event.type, trigger), []).extend(mentions)
    return [TokenEvent(name, trigger, mentions) for (name, trigger), mentions in seen.items()]


def locate(tokens: Tokens, start: int, length: int) -> TokenSpan | None:
    """The tokens that a piece of the text touches; none if it is all spaces."""
    first = bisect_right(tokens.offsets, start, key=itemgetter(1))
    last = bisect_left(tokens.offsets, start + length, key=itemgetter(0)) - 1
    return TokenSpan(first, last) if length and first <= last else None


def _to_tokens(event: Event, record: Record, tokens: Tokens) -> TokenEvent:
    def find(text: str, start: int | None) -> TokenSpan | None:
        start = record.text.find(text) if start is None else start
        if start < 0:
            return None  # a category, which is not in the text
        if not record.text.startswith(text, start):
            raise InputError(f"{text!r} is not where record {record.id!r} says it is")
        return locate(tokens, start, len(text))

    mentions = [Mention(span, one.role) for one in event.arguments if (span := find(one.text, one.start))]
    return TokenEvent(event.type, find(event.trigger, event.trigger_start), mentions)


def _to_characters(event: TokenEvent, text: str, tokens: Tokens) -> Event:
    def quote(span: TokenSpan) -> tuple[str, int]:
        start, end = tokens.offsets[span.first][0], tokens.offsets[span.last][1]
        return text[start:end], start

    confidences = {(role, *quote(span)): confidence for span, role, confidence in sorted(event.mentions)}
    arguments = (Argument(*place, (), round(sure, 4)) for place, sure in confidences.items())
    trigger, start = quote(event.trigger) if event.trigger else ("", None)
    return Event(event.type, trigger, start, tuple(arguments), round(event.confidence, 4))
