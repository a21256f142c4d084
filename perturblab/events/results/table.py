"""The events of a corpus as a table: one row an event, with the article that reports it."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from perturblab.core.files import write_csv, write_json_lines
from perturblab.core.json_records import read_json_records
from perturblab.events.data.formats import to_duee
from perturblab.events.data.records import Record, Schema

_ARTICLE = ("id", "date", "site", "title", "url")
_COLUMNS = (*_ARTICLE, "event_type", "trigger", "confidence")


def write_table(records: Iterable[Record], schema: Schema, json_lines: Path, csv: Path) -> None:
    """JSON Lines keeps each argument's offset and confidence; CSV has a column a role. Both stream."""
    write_json_lines(json_lines, _events(records))
    columns = {role: f"{role} (role)" if role in _COLUMNS else role for roles in schema.values() for role in roles}
    rows = (_flat(event, columns) for _, event in read_json_records(json_lines))
    write_csv(csv, [*_COLUMNS, *columns.values()], rows, bom=True)


def _events(records: Iterable[Record]) -> Iterator[dict[str, Any]]:
    for fields in map(to_duee, records):
        article = {name: fields.get(name) for name in _ARTICLE}
        yield from (article | event for event in fields["event_list"])


def _flat(event: dict[str, Any], columns: dict[str, str]) -> dict[str, Any]:
    cells: dict[str, list[str]] = {}
    for argument in event["arguments"]:
        cells.setdefault(columns[argument["role"]], []).append(argument["argument"])
    roles = {column: "；".join(dict.fromkeys(texts)) for column, texts in cells.items()}
    return {name: event.get(name) for name in _COLUMNS} | roles
