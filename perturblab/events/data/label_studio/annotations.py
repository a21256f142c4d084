"""What comes out of Label Studio: the submitted annotations in its JSON export."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from perturblab.core.errors import InputError
from perturblab.core.json_records import read_json_records
from perturblab.core.text_records import read_text_records
from perturblab.events.data.formats import text_id
from perturblab.events.data.label_studio.tasks import NO_TRIGGER, ROLE, TRIGGER
from perturblab.events.data.records import (
    Argument,
    Event,
    Record,
    Schema,
    without_spaces,
)
from perturblab.events.data.schema import check_events, check_format, validated
from perturblab.events.data.sources import HUMAN

UNDATED = datetime.min.replace(tzinfo=UTC)
_PROBLEMS_LISTED = 20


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
    ground_truth: bool = False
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


class _Region(NamedTuple):
    start: int
    text: str
    label: str
    id: str | None


def is_export(path: Path) -> bool:
    """Whether the file comes from Label Studio, in any of its JSON forms."""
    _, first = next(read_text_records(path), (0, {}))
    is_task = isinstance(first.get("data"), dict) and "text" not in first
    return "event_list" not in first and (is_task or "annotation_id" in first)


def read_export(path: Path, schema: Schema | None = None) -> list[Correction]:
    """Each task's ground truth, or else its newest annotation. Skipped tasks, drafts and predictions do not count."""
    corrections, problems = [], []
    for line, raw in read_json_records(path):
        if "data" not in raw:
            raise InputError("not Label Studio's full export; export as JSON, not JSON-MIN", path, line)
        task = validated(_Task, raw, path, line)
        check_format(raw["data"], path, line)
        if submitted := [annotation for annotation in task.annotations if not annotation.was_cancelled]:
            try:
                corrections.append(_correction(task.data, submitted, schema))
            except InputError as error:
                problems.append((line, f"task {task.id or task.data.record_id}: {error}"))
    if problems:
        # Several at once, since each round of mending costs a new export.
        listed = "".join(f"\n  {problem}" for _, problem in problems[:_PROBLEMS_LISTED])
        advice = f"mend {len(problems)} of its tasks in Label Studio, and replace this export"
        raise InputError(f"{advice}:{listed}", path, problems[0][0])
    if not corrections:
        raise InputError("holds no submitted annotation; submit tasks in Label Studio, then export as JSON", path)
    return corrections


def _correction(data: _Data, annotations: list[_Annotation], schema: Schema | None) -> Correction:
    newest = max(reversed(annotations), key=lambda annotation: (annotation.ground_truth, annotation.updated_at))
    events = _events(newest.result, data.text)
    if schema is not None:
        check_events(events, schema)
    record = Record(data.record_id or text_id(data.text), data.text, events, HUMAN, data.fields)
    return Correction(record, min(annotation.created_at for annotation in annotations), newest.updated_at)


def _events(results: list[_Result], text: str) -> tuple[Event, ...]:
    if strays := {result.from_name for result in results if result.value} - {TRIGGER, ROLE, NO_TRIGGER}:
        raise InputError(f"unknown tag {strays.pop()!r}; use the labelling config that prelabel writes")
    triggers = _regions(results, TRIGGER, text)
    related = {frozenset((result.from_id, result.to_id)) for result in results if result.from_id}
    arguments: dict[_Region, list[Argument]] = {trigger: [] for trigger in triggers}
    for span in _regions(results, ROLE, text):
        owners = [one for one in triggers if len(triggers) == 1 or frozenset((one.id, span.id)) in related]
        if not owners:
            cure = "draw a relation to it from its trigger" if triggers else "mark the event's trigger"
            raise InputError(f"{span.label} {span.text!r} belongs to no event; {cure}")
        for owner in owners:
            arguments[owner].append(Argument(span.label, span.text, span.start))

    mere_marks = {one.id for one in results if one.from_name == NO_TRIGGER and one.value and one.value.choices}
    return tuple(
        Event(one.label, arguments=tuple(found))
        if one.id in mere_marks
        else Event(one.label, one.text, one.start, tuple(found))
        for one, found in arguments.items()
    )


def _regions(results: list[_Result], tag: str, text: str) -> list[_Region]:
    spans = []
    for result in results:
        if result.from_name == tag and result.value:
            start, words = _locate(result.value, text)
            if not result.value.labels:
                raise InputError(f"the span {words!r} has no label")
            spans += [_Region(start, words, label, result.id) for label in result.value.labels]
    return sorted(spans, key=lambda span: span.start)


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
