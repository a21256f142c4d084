"""What comes out of Label Studio: the submitted annotations in its JSON export."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from perturblab.core.errors import InputError
from perturblab.core.json_records import read_json_records
from perturblab.events.data.formats import text_id
from perturblab.events.data.records import Argument, Event, Record, Schema
from perturblab.events.data.schema import check_events
from perturblab.events.data.sources import HUMAN
from perturblab.events.data.spans import without_spaces
from perturblab.events.data.validation import refuse_newer, validated
from perturblab.events.labelling.label_studio.tasks import NO_TRIGGER, ROLE, TRIGGER

UNDATED = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Correction:
    record: Record
    first_submitted: datetime = UNDATED
    last_changed: datetime = UNDATED


class _Value(BaseModel):
    start: int = Field(ge=0)
    end: int
    text: str | None = None
    labels: list[str] = []
    choices: list[str] = []


class _Result(BaseModel):
    """A labelled span, the tick that a span is no trigger word, or a relation."""

    id: str | None = None
    from_name: str | None = None
    value: _Value | None = None
    from_id: str | None = None
    to_id: str | None = None


class _Annotation(BaseModel):
    result: list[_Result]
    was_cancelled: bool = False
    created_at: AwareDatetime = UNDATED
    updated_at: AwareDatetime = UNDATED


class _Data(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    text: str
    record_id: str | None = None
    fields: dict[str, Any] = {}


class _Task(BaseModel):
    id: int | None = None
    data: _Data
    annotations: list[_Annotation] = []


class _Span(NamedTuple):
    start: int
    text: str
    label: str
    region: str | None


def is_export(path: Path) -> bool:
    """Whether the file comes from Label Studio, in any of its JSON forms."""
    _, first = next(read_json_records(path), (0, {}))
    return "event_list" not in first and not first.keys().isdisjoint({"data", "annotation_id"})


def read_export(path: Path, schema: Schema | None = None) -> Iterator[Correction]:
    """The newest annotation of each task. Skipped tasks, drafts and predictions are nobody's verdict."""
    submitted = False
    for line, raw in read_json_records(path):
        if "data" not in raw:
            raise InputError("not Label Studio's full export; export as JSON, not JSON-MIN", path, line)
        task = validated(_Task, raw, path, line)
        refuse_newer(raw["data"], path, line)
        annotations = sorted((one for one in task.annotations if not one.was_cancelled), key=lambda one: one.updated_at)
        if not annotations:
            continue
        submitted, data = True, task.data
        try:
            events = _events(annotations[-1].result, data.text)
            if schema is not None:
                check_events(events, schema)
        except InputError as error:
            raise InputError(f"task {task.id or data.record_id}: {error}", path, line) from None
        record = Record(data.record_id or text_id(data.text), data.text, events, HUMAN, data.fields)
        yield Correction(record, min(one.created_at for one in annotations), annotations[-1].updated_at)
    if not submitted:
        raise InputError("holds no submitted annotation; submit tasks in Label Studio, then export as JSON", path)


def _events(results: list[_Result], text: str) -> tuple[Event, ...]:
    spans: dict[str, list[_Span]] = {TRIGGER: [], ROLE: []}
    mere_marks = set()
    for result in results:
        if result.value is None:
            continue
        if result.from_name == NO_TRIGGER:
            mere_marks |= {result.id} if result.value.choices else set()
        elif result.from_name in spans:
            start, span = _locate(result.value, text)
            if not result.value.labels:
                raise InputError(f"the span {span!r} has no label")
            spans[result.from_name] += [_Span(start, span, label, result.id) for label in result.value.labels]
        else:
            raise InputError(f"unknown tag {result.from_name!r}; use the labelling config that prelabel writes")

    triggers = sorted(spans[TRIGGER], key=lambda span: span.start)
    related = {frozenset((result.from_id, result.to_id)) for result in results if result.from_id}
    arguments: dict[_Span, list[Argument]] = {trigger: [] for trigger in triggers}
    for span in sorted(spans[ROLE], key=lambda span: span.start):
        owners = [one for one in triggers if len(triggers) == 1 or frozenset((one.region, span.region)) in related]
        if not owners:
            cure = "draw a relation to it from its trigger" if triggers else "mark the event's trigger"
            raise InputError(f"{span.label} {span.text!r} belongs to no event; {cure}")
        for owner in owners:
            arguments[owner].append(Argument(span.label, span.text, span.start))
    return tuple(
        Event(one.label, "", None, tuple(found))
        if one.region in mere_marks
        else Event(one.label, one.text, one.start, tuple(found))
        for one, found in arguments.items()
    )


def _locate(value: _Value, text: str) -> tuple[int, str]:
    """A span's offset and text, without the white space that a mouse picks up at its ends."""
    for start, end in _readings(value, text):
        span = text[start:end]
        if span.strip() and end <= len(text) and (value.text is None or _letters(span) == _letters(value.text)):
            return start + len(span) - len(span.lstrip()), span.strip()
    raise InputError(f"the span {value.text!r} is not at {value.start} to {value.end} of the text; mark it again")


def _readings(value: _Value, text: str) -> Iterator[tuple[int, int]]:
    """Label Studio counts characters; its older releases counted UTF-16 units, two for an emoji."""
    yield value.start, value.end
    units = text.encode("utf-16-le")
    start, end = (len(units[: 2 * index].decode("utf-16-le", "ignore")) for index in (value.start, value.end))
    yield start, end


def _letters(span: str) -> str:
    """Label Studio spells a line break in a span as a backslash and an n."""
    return without_spaces(span.replace("\\n", ""))
