"""Read DuEE and CMNEE/FNDEE records, as JSON Lines or one array, and write DuEE records."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, AliasChoices, AliasPath, BaseModel, ConfigDict, Field

from perturblab.core.errors import InputError
from perturblab.core.files import write_json_lines
from perturblab.core.json_records import read_json_records
from perturblab.events.data.records import VERSION_FIELD, Argument, Event, Record, Schema
from perturblab.events.data.schema import Label, check_events
from perturblab.events.data.validation import validated

# Converters commonly write -1 for "no offset".
_Offset = Annotated[Annotated[int, Field(ge=-1)] | None, AfterValidator(lambda index: None if index == -1 else index)]


def _either(duee: str, *cmnee: Any) -> Any:
    """An optional field under its CMNEE path or its DuEE name."""
    return Field(None, validation_alias=AliasChoices(AliasPath(*cmnee), duee))


class _Fields(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


class _Argument(_Fields):
    role: Label
    text: str = Field(validation_alias=AliasChoices("argument", "text"))
    start: _Offset = _either("argument_start_index", "offset", 0)
    end: _Offset = _either("argument_end_index", "offset", 1)
    alias: tuple[str, ...] | None = None
    confidence: float | None = None


class _Event(_Fields):
    event_type: Label
    trigger: str | None = _either("trigger", "trigger", "text")
    start: _Offset = _either("trigger_start_index", "trigger", "offset", 0)
    end: _Offset = _either("trigger_end_index", "trigger", "offset", 1)
    arguments: list[_Argument]
    confidence: float | None = None


class _Record(_Fields):
    model_config = ConfigDict(extra="allow")

    id: Label | None = None
    text: str | None = None
    event_list: list[_Event] | None = None
    label_source: Label | None = None


Source = str | PathLike[str] | Mapping[str, Any] | Iterable[Mapping[str, Any] | str]
"""A file's path, one record, or any number of Records, plain dicts and bare texts."""


def read_records(source: Source, schema: Schema | None = None) -> Iterator[Record]:
    """Stream texts, labelled or not. Every offset is checked, and every label if there is a schema."""
    for place, fields in _read_fields(source):
        yield _checked_record(fields, schema, place)


def read_labelled(source: Source, schema: Schema | None = None) -> Iterator[Record]:
    """As `read_records`, for gold data: ids are distinct, and a text without labels is no text without events."""
    for place, fields in _labelled_fields(source):
        yield _checked_record(fields, schema, place)


def read_answers(source: Source) -> Iterator[Record]:
    """Read records for scoring, which needs ids and event lists but neither texts nor offsets."""
    for _, fields in _labelled_fields(source):
        yield _record(fields)


def has_labels(path: Path) -> bool:
    return any(raw.get("event_list") for _, raw in read_json_records(path))


def to_duee(record: Record) -> dict[str, Any]:
    return record.to_dict()


def write_records(path: Path, records: Iterable[Record]) -> None:
    write_json_lines(path, map(to_duee, records))


def text_id(text: str) -> str:
    """The id of a record that brings none."""
    return hashlib.sha256(text.encode()).hexdigest()[:32]


_Place = tuple[Path | str, int | None]


def _objects(source: Source) -> Iterator[tuple[_Place, Any]]:
    if isinstance(source, str | PathLike):
        yield from (((Path(source), line), raw) for line, raw in read_json_records(Path(source)))
        return
    for number, item in enumerate([source] if isinstance(source, Mapping) else source, 1):
        place = f"record {number}", None
        if isinstance(item, Record):
            yield place, item.to_dict()
        elif isinstance(item, str):
            yield place, {"text": item}
        elif isinstance(item, Mapping):
            yield place, json.loads(json.dumps(dict(item), default=_plain), parse_constant=lambda _: None)
        else:
            raise InputError(f"expected a dict, a Record or a text, found {type(item).__name__}", *place)


def _plain(value: Any) -> Any:
    """NumPy's numbers and arrays, and dates, as a data frame's rows hold them."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _read_fields(source: Source) -> Iterator[tuple[_Place, _Record]]:
    for place, raw in _objects(source):
        try:
            json.dumps(raw, ensure_ascii=False, allow_nan=False, default=_plain).encode()
        except ValueError:
            raise InputError("holds NaN, Infinity or half an emoji (a lone surrogate)", *place) from None
        fields = validated(_Record, raw, *place)
        if fields.id is None and fields.text is not None:
            fields.id = text_id(fields.text)
        yield place, fields


def _labelled_fields(source: Source) -> Iterator[tuple[_Place, _Record]]:
    places: dict[str, _Place] = {}
    for place, fields in _read_fields(source):
        if fields.id is None:
            raise InputError('the record has neither "id" nor "text"', *place)
        if fields.event_list is None:
            raise InputError('the record has no "event_list"; a text without events needs an empty one', *place)
        if fields.id in places:
            name, line = places[fields.id]
            raise InputError(f"id {fields.id!r} already stands {f'on line {line}' if line else f'in {name}'}", *place)
        places[fields.id] = place
        yield place, fields


def _checked_record(fields: _Record, schema: Schema | None, place: _Place) -> Record:
    if fields.text is None:
        raise InputError(f'the record has no "text"; its fields are {sorted(fields.model_extra or ())}', *place)
    for event in fields.event_list or ():
        spans = [("trigger", event.trigger, event.start, event.end)] if event.trigger else []
        spans += [(f"argument {one.role}", one.text, one.start, one.end) for one in event.arguments]
        for name, span, start, end in spans:
            if problem := _span_problem(fields.text, span, start, end):
                raise InputError(f"{name} {span!r} of record {fields.id!r} {problem}", *place)
    record = _record(fields)
    if schema is not None:
        check_events(record.events, schema, *place)
    return record


def _span_problem(text: str, span: str, start: int | None, end: int | None) -> str | None:
    if not span:
        return "is empty"
    if start is None:
        return None if span in text else "is not in the text"
    found = text[start : start + len(span) if end is None else end]
    if found == span:
        return None
    hint = f"it stands at {text.find(span)}" if span in text else "it is not in the text"
    return f"misses its text: offset {start} holds {found[:80]!r}; {hint}"


def _record(fields: _Record) -> Record:
    events = tuple(map(_event, fields.event_list or ()))
    extra = {name: value for name, value in (fields.model_extra or {}).items() if name != VERSION_FIELD}
    return Record(fields.id or "", fields.text or "", events, fields.label_source, extra)


def _event(event: _Event) -> Event:
    arguments = tuple(Argument(a.role, a.text, a.start, a.alias or (), a.confidence) for a in event.arguments)
    start = event.start if event.trigger else None
    return Event(event.event_type, event.trigger or "", start, arguments, event.confidence)
