"""Predictions in the layouts that the leaderboards take."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from perturblab.events.data.records import Record, with_offsets


def duee_lines(records: Iterable[Record]) -> Iterator[str]:
    """JSON Lines without triggers or offsets, which DuEE does not score."""
    for record in records:
        events = [
            {"event_type": event.type, "arguments": [{"role": a.role, "argument": a.text} for a in event.arguments]}
            for event in record.events
        ]
        yield json.dumps({"id": record.id, "text": record.text, "event_list": events}, ensure_ascii=False)


def fndee_lines(records: Iterable[Record]) -> Iterator[str]:
    """One array in the order of the test file, with offsets from a span's first character to just past its last."""
    yield json.dumps([_fndee_record(with_offsets(record)) for record in records], ensure_ascii=False)


def _fndee_record(record: Record) -> dict[str, Any]:
    events = [
        {
            "event_type": event.type,
            "trigger": _fndee_span(event.trigger, event.trigger_start),
            "arguments": [{"role": one.role} | _fndee_span(one.text, one.start) for one in event.arguments],
        }
        for event in record.events
    ]
    return {"id": record.id, "event_list": events}


def _fndee_span(text: str, start: int | None) -> dict[str, Any]:
    """A tagger's event has no trigger, but the scorer indexes every offset."""
    return {"text": text, "offset": [-1, -1] if start is None else [start, start + len(text)]}
