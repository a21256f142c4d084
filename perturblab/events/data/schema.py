"""Schema files in DuEE's layout, one object per event type, and the checks of what users' files hold."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, StringConstraints, ValidationError

from perturblab.core.errors import InputError, explain
from perturblab.core.files import write_json_lines
from perturblab.core.json_records import read_json_records
from perturblab.core.versions import check_version
from perturblab.events.data.records import FORMAT_VERSION, VERSION_FIELD, Event, Record, Schema

Label = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
"""The name of an event type or a role."""


class _EventType(BaseModel):
    event_type: Label
    role_list: list[Annotated[Label, BeforeValidator(lambda role: role.get("role") if type(role) is dict else role)]]


def read_schema(path: Path) -> Schema:
    schema: Schema = {}
    for line, raw in read_json_records(path):
        entry = validated(_EventType, raw, path, line)
        if entry.event_type in schema:
            raise InputError(f"event type {entry.event_type!r} is listed twice", path, line)
        schema[entry.event_type] = tuple(dict.fromkeys(entry.role_list))
    if not schema:
        raise InputError("lists no event types", path)
    return schema


def write_schema(path: Path, schema: Schema) -> None:
    entries = ({"event_type": name, "role_list": [{"role": role} for role in roles]} for name, roles in schema.items())
    write_json_lines(path, entries)


def infer_schema(records: Iterable[Record]) -> Schema:
    """The types and roles that the records use, sorted."""
    roles: dict[str, set[str]] = {}
    for record in records:
        for event in record.events:
            roles.setdefault(event.type, set()).update(argument.role for argument in event.arguments)
    return {name: tuple(sorted(roles[name])) for name in sorted(roles)}


def check_events(
    events: Iterable[Event], schema: Schema, path: Path | str | None = None, line: int | None = None
) -> None:
    """Refuse a type or role that the schema lacks."""
    for event in events:
        if event.type not in schema:
            raise InputError(f"event type {event.type!r} is not in the schema", path, line)
        for argument in event.arguments:
            if argument.role not in schema[event.type]:
                known = ", ".join(schema[event.type])
                raise InputError(f"{event.type!r} has no role {argument.role!r}; its roles are {known}", path, line)


def validated[M: BaseModel](model: type[M], raw: dict[str, Any], path: Path | str, line: int | None) -> M:
    """One object of a user's file, or one message with file and line."""
    check_format(raw, path, line)
    try:
        return model.model_validate(raw)
    except ValidationError as error:
        raise InputError(explain(error), path, line) from None


def check_format(raw: dict[str, Any], path: Path | str, line: int | None) -> None:
    check_version(whole_number(raw.get(VERSION_FIELD)) or FORMAT_VERSION, FORMAT_VERSION, path, line)


def whole_number(value: Any) -> Any:
    """pandas writes 7.0 for 7 in a column with an empty cell."""
    return int(value) if isinstance(value, float) and value.is_integer() else value
