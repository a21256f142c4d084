"""Read DuEE and CMNEE/FNDEE records and bare texts, from a file or from memory, and write DuEE records."""

import hashlib
import json
import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, AliasChoices, AliasPath, BaseModel, BeforeValidator, ConfigDict, Field

from perturblab.core.errors import InputError
from perturblab.core.files import write_json_lines
from perturblab.core.text_records import read_text_records
from perturblab.events.data.records import VERSION_FIELD, Argument, Event, Record, Schema
from perturblab.events.data.schema import Label, check_events, validated, whole_number

logger = logging.getLogger(__name__)

Source = str | PathLike[str] | Mapping[str, Any] | Iterable[Mapping[str, Any] | str]
"""A file's path, one record, or any number of Records, plain dicts and bare texts."""

_FORMATS_READ = 'labels are read from DuEE and CMNEE/FNDEE records ("event_list"), and from Label Studio exports'
_LABEL_FIELD = re.compile("entit|relation|label|span|event|mention|annotation|trigger|argument$|ner_?tags|spo_", re.I)
_LABEL_COLUMN = re.compile("labels?|entities|events?|event_type|spans|trigger|role", re.I)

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
    text: str | None = _either("trigger", "trigger", "text")
    start: _Offset = _either("trigger_start_index", "trigger", "offset", 0)
    end: _Offset = _either("trigger_end_index", "trigger", "offset", 1)
    arguments: list[_Argument]
    confidence: float | None = None


class _Record(_Fields):
    model_config = ConfigDict(extra="allow")

    id: Annotated[Label | None, BeforeValidator(whole_number)] = None
    text: str | None = None
    event_list: list[_Event] | None = None
    label_source: Label | None = None


class _Place(NamedTuple):
    source: Path | str
    line: int | None = None

    def __str__(self) -> str:
        return f"on line {self.line}" if self.line else f"in {self.source}"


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
    """Whether the file holds an event, or what looks like labels in another tool's fields."""
    return any(raw.get("event_list") or _foreign_labels(raw) for _, raw in read_text_records(path))


def to_duee(record: Record) -> dict[str, Any]:
    return record.to_dict()


def write_records(path: Path, records: Iterable[Record]) -> None:
    write_json_lines(path, map(to_duee, records))


def text_id(text: str) -> str:
    """The id of a record that brings none."""
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _objects(source: Source) -> Iterator[tuple[_Place, dict[str, Any]]]:
    if isinstance(source, str | PathLike):
        path = Path(source)
        yield from ((_Place(path, line), raw) for line, raw in read_text_records(path))
        return
    if hasattr(source, "columns"):  # iterating over a data frame gives the names of its columns
        raise InputError('a data frame must be given as its rows: frame.to_dict("records")')
    for number, item in enumerate([source] if isinstance(source, Mapping) else source, 1):
        place = _Place(f"record {number}")
        if isinstance(item, str):
            yield place, {"text": item}
        elif isinstance(item, Mapping):
            raw = item.to_dict() if isinstance(item, Record) else dict(item)
            yield place, json.loads(json.dumps(raw, ensure_ascii=False, default=_plain), parse_constant=lambda _: None)
        else:
            raise InputError(f"expected a dict, a Record or a text, found {type(item).__name__}", *place)


def _plain(value: Any) -> Any:
    """NumPy's numbers and arrays, and dates, as a data frame's rows hold them."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _read_fields(source: Source) -> Iterator[tuple[_Place, _Record]]:
    for place, raw in _objects(source):
        try:
            json.dumps(raw, ensure_ascii=False, allow_nan=False).encode()
        except ValueError:
            raise InputError("holds Infinity or half an emoji (a lone surrogate)", *place) from None
        if isinstance(raw.get("data"), dict) and "text" in raw["data"] and "text" not in raw:
            raise InputError("a Label Studio task; `perturblab convert` turns an export into records", *place)
        fields = validated(_Record, raw, *place)
        if "text" in raw:
            fields.text = fields.text or ""  # null is an empty cell
            fields.id = fields.id or text_id(fields.text)
            for span in _spans(fields):
                _trim(span, fields.text)
        yield place, fields


def _labelled_fields(source: Source) -> Iterator[tuple[_Place, _Record]]:
    """DuEE-Fin leaves out the list of a text without events. Beside an empty list, a missing one means unlabelled."""
    seen: dict[str, tuple[_Place, int]] = {}
    unlisted: list[_Place] = []
    has_events = has_empty_list = False
    for place, fields in _read_fields(source):
        if fields.event_list is None:
            if name := _foreign_labels(fields.model_extra or {}):
                raise InputError(f"{name!r} looks like another tool's labels; {_FORMATS_READ}", *place)
            unlisted.append(place)
        has_events |= bool(fields.event_list)
        has_empty_list |= fields.event_list == []
        if unlisted and has_empty_list:
            raise InputError('the record has no "event_list"; a text without events needs an empty one', *unlisted[0])
        if fields.id is None:
            raise InputError('the record has neither "id" nor "text"', *place)
        labels = hash(_record(fields).events)
        if fields.id not in seen:
            seen[fields.id] = place, labels
            yield place, fields
        elif fields.id != text_id(fields.text or ""):
            raise InputError(f"id {fields.id!r} already stands {seen[fields.id][0]}", *place)
        elif labels != seen[fields.id][1]:
            raise InputError(f"the same text stands {seen[fields.id][0]}, with other labels", *place)
    if unlisted and not has_events:
        raise InputError(f'the record has no "event_list"; {_FORMATS_READ}', *unlisted[0])
    if unlisted:
        problem = '%s: %d records have no "event_list", and count as texts without events; the first is %s'
        logger.warning(problem, unlisted[0].source, len(unlisted), unlisted[0])


def _foreign_labels(raw: dict[str, Any]) -> str | None:
    for name, value in raw.items():
        if value and (_LABEL_FIELD.search(name) if isinstance(value, list | dict) else _LABEL_COLUMN.fullmatch(name)):
            return name
    return None


def _spans(fields: _Record) -> Iterator[_Event | _Argument]:
    for event in fields.event_list or ():
        if event.text:
            yield event
        yield from event.arguments


def _trim(span: _Event | _Argument, text: str) -> None:
    """Mend a span whose words and offsets differ only in the white space at their ends, as some of CMNEE's do."""
    if not (span.text and (bare := span.text.strip())) or _at_offsets(span, text) == span.text:
        return
    if span.start is None:
        span.text = span.text if span.text in text else bare
        return
    found = _at_offsets(span, text) or ""
    if span.end is None and text.startswith(bare, span.start):
        span.text = bare
    elif found.strip() == bare:
        span.text, span.start, span.end = bare, span.start + found.index(bare), None


def _at_offsets(span: _Event | _Argument, text: str) -> str | None:
    if span.start is None:
        return None
    return text[span.start : span.start + len(span.text or "") if span.end is None else span.end]


def _checked_record(fields: _Record, schema: Schema | None, place: _Place) -> Record:
    if fields.text is None:
        raise InputError(f'the record has no "text"; its fields are {sorted(fields.model_extra or ())}', *place)
    for span in _spans(fields):
        if problem := _span_problem(span, fields.text):
            name = f"argument {span.role}" if isinstance(span, _Argument) else "trigger"
            raise InputError(f"{name} {span.text!r} of record {fields.id!r} {problem}", *place)
    record = _record(fields)
    if schema is not None:
        check_events(record.events, schema, *place)
    return record


def _span_problem(span: _Event | _Argument, text: str) -> str | None:
    if not span.text:
        return "is empty"
    found = _at_offsets(span, text)
    if found is None:  # an argument may be a category, which is not in the text
        return None if span.text in text or isinstance(span, _Argument) else "is not in the text"
    if found == span.text:
        return None
    hint = f"it stands at {text.find(span.text)}" if span.text in text else "it is not in the text"
    return f"misses its text: offset {span.start} holds {found[:80]!r}; {hint}"


def _record(fields: _Record) -> Record:
    events = tuple(map(_event, fields.event_list or ()))
    extra = {name: value for name, value in (fields.model_extra or {}).items() if name != VERSION_FIELD}
    return Record(fields.id or "", fields.text or "", events, fields.label_source, extra)


def _event(event: _Event) -> Event:
    arguments = tuple(Argument(a.role, a.text, a.start, a.alias or (), a.confidence) for a in event.arguments)
    return Event(event.event_type, event.text or "", event.start if event.text else None, arguments, event.confidence)
