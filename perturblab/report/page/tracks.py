"""A track's tables as its last run left them, with their date and what has changed since."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from perturblab.core.results import read_rows
from perturblab.report.tables.answers import Answer, answers
from perturblab.report.tables.catalogue import ABOUT, ROWS
from perturblab.report.tables.table import Table, make_tables

_SECTIONS = {"events": ("seed", "labels", "events"), "vision": ("seed", "vision", "detect")}
_NAMED = 3


@dataclass(frozen=True)
class Track:
    name: str
    folder: Path
    made: str = ""
    profile: str = ""
    warning: str = ""
    tables: dict[str, Table] = field(default_factory=dict)
    answers: list[Answer] = field(default_factory=list)

    @classmethod
    def read(cls, name: str, folder: Path, settings: dict[str, Any]) -> "Track":
        if not (folder / ABOUT).is_file():
            return cls(name, folder, warning=f"The {name} track has not run.")
        about = json.loads((folder / ABOUT).read_bytes())
        then, now = ({key: one.get(key) for key in _SECTIONS[name]} for one in (about["settings"], settings))
        warning = ""
        if changed := list(_differences(then, now)):
            keys = ", ".join(changed[:_NAMED]) + f" and {len(changed) - _NAMED} more" * (len(changed) > _NAMED)
            warning = f"The {name} figures are out of date: {keys} changed since they were made."
        tables = make_tables(read_rows(folder / ROWS))
        made = written_time(datetime.fromisoformat(about["made"]))
        return cls(name, folder, made, about["settings"]["profile"], warning, tables, list(answers(tables)))


def written_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M %Z}"


def _differences(then: Any, now: Any, *path: str) -> Iterator[str]:
    if isinstance(then, dict) and isinstance(now, dict):
        for key in then | now:
            yield from _differences(then.get(key), now.get(key), *path, key)
    elif then != now:
        yield ".".join(path)
