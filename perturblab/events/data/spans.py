"""Compare texts, and find the spans that came without an offset."""

import re
from dataclasses import replace

from perturblab.events.data.records import Event, Record


def without_spaces(text: str) -> str:
    """Two texts are the same if this is: copies of Chinese text differ freely in their white space."""
    return "".join(text.split())


def with_offsets(record: Record) -> Record:
    """Put a trigger without an offset at its first mention, and an argument at the mention nearest its trigger."""
    return replace(record, events=tuple(_located(event, record.text) for event in record.events))


def _located(event: Event, text: str) -> Event:
    if event.trigger and event.trigger_start is None:
        event = replace(event, trigger_start=text.index(event.trigger))

    def nearest(span: str) -> int:
        mentions = (match.start() for match in re.finditer(re.escape(span), text))
        return min(mentions, key=lambda start: abs(start - (event.trigger_start or 0)))

    arguments = (replace(one, start=nearest(one.text)) if one.start is None else one for one in event.arguments)
    return replace(event, arguments=tuple(arguments))
