"""What goes into Label Studio: the labelling config, and tasks with machine labels as predictions."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from perturblab.events.data.records import FORMAT_VERSION, VERSION_FIELD, Record, Schema, with_offsets, without_spaces

TEXT, TRIGGER, ROLE, NO_TRIGGER = "text", "trigger", "role", "no_trigger"
"""The names of the config's tags, by which results refer to them."""

_NO_TRIGGER_CHOICE = "Not a trigger word: only marks the event"


def labelling_config(schema: Schema) -> str:
    roles = list(dict.fromkeys(role for roles in schema.values() for role in roles))
    view = Element("View")
    SubElement(view, "Style").text = ".lsf-htx-richtext { line-height: 2.6; }"  # room for the relations' arrows
    for name, heading, labels in [
        (TRIGGER, "Event type: mark one trigger word per event", list(schema)),
        (ROLE, "Role: with several events, draw a relation from the trigger to each argument", roles),
    ]:
        SubElement(view, "Header", value=heading, size="5")
        group = SubElement(view, "Labels", name=name, toName=TEXT)
        for label in labels:
            SubElement(group, "Label", value=label)
    SubElement(view, "Text", name=TEXT, value="$text", granularity="symbol", showLabels="true")
    shown = {"perRegion": "true", "visibleWhen": "region-selected", "whenTagName": TRIGGER}
    choices = SubElement(view, "Choices", shown, name=NO_TRIGGER, toName=TEXT, choice="multiple")
    SubElement(choices, "Choice", value=_NO_TRIGGER_CHOICE)
    indent(view)
    return tostring(view, encoding="unicode") + "\n"


def to_tasks(records: Iterable[Record], limit: int | None = None) -> list[dict[str, Any]]:
    """A task for each distinct text. Scores rise along the list, so that sorting by them keeps its order."""
    distinct: dict[str, Record] = {}
    for record in records:
        if text := without_spaces(record.text):
            distinct.setdefault(text, record)
    return [to_task(record, rank / len(distinct)) for rank, record in enumerate(islice(distinct.values(), limit))]


def to_task(record: Record, score: float) -> dict[str, Any]:
    data = {"text": record.text, "record_id": record.id, "fields": record.extra, VERSION_FIELD: FORMAT_VERSION}
    # A project shows the predictions of one model_version only, so every round of prelabelling uses the same.
    prediction = {"model_version": "perturblab", "score": score, "result": list(_results(with_offsets(record)))}
    return {"data": data, "predictions": [prediction]}


def _results(record: Record) -> Iterator[dict[str, Any]]:
    regions: dict[tuple[Any, ...], str] = {}
    for number, event in enumerate(record.events):
        anchor = f"event{number}"
        if event.trigger:
            yield _region(anchor, TRIGGER, event.trigger, event.trigger_start, "labels", event.type)
        else:
            # A tagger finds no trigger, but the event still needs a span to carry its type and its relations.
            text, start = (
                (event.arguments[0].text, event.arguments[0].start) if event.arguments else (record.text[0], 0)
            )
            yield _region(anchor, TRIGGER, text, start, "labels", event.type)
            yield _region(anchor, NO_TRIGGER, text, start, "choices", _NO_TRIGGER_CHOICE)
        for argument in event.arguments:
            key = argument.role, argument.text, argument.start
            if key not in regions:
                regions[key] = f"argument{len(regions)}"
                yield _region(regions[key], ROLE, argument.text, argument.start, "labels", argument.role)
            yield {"type": "relation", "from_id": anchor, "to_id": regions[key], "direction": "right"}


def _region(region: str, tag: str, text: str, start: int | None, kind: str, label: str) -> dict[str, Any]:
    assert start is not None
    value = {"start": start, "end": start + len(text), "text": text, kind: [label]}
    return {"id": region, "from_name": tag, "to_name": TEXT, "type": kind, "value": value}
