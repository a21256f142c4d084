"""Turn pydantic's verdict on one object of a user's file into one message with file and line."""

from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from perturblab.core.errors import InputError
from perturblab.events.data.records import FORMAT_VERSION, VERSION_FIELD

M = TypeVar("M", bound=BaseModel)


def validated(model: type[M], raw: dict[str, Any], path: Path | str, line: int | None) -> M:
    refuse_newer(raw, path, line)
    try:
        return model.model_validate(raw)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{'.'.join(map(str, first['loc'])) or 'record'}: {first['msg']}", path, line) from None


def refuse_newer(raw: dict[str, Any], path: Path | str, line: int | None) -> None:
    if (version := raw.get(VERSION_FIELD)) not in (None, FORMAT_VERSION, str(FORMAT_VERSION)):
        raise InputError(f"written in format {version!r}, not {FORMAT_VERSION}; upgrade perturblab", path, line)
