"""Turn pydantic's verdict on one object of a user's file into one message with file and line."""

from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from perturblab.core.errors import InputError

FORMAT_VERSION = 1
VERSION_FIELD = "perturblab_format"

M = TypeVar("M", bound=BaseModel)


def validated(model: type[M], raw: dict[str, Any], path: Path, line: int) -> M:
    refuse_newer(raw, path, line)
    try:
        return model.model_validate(raw)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{'.'.join(map(str, first['loc'])) or 'record'}: {first['msg']}", path, line) from None


def refuse_newer(raw: dict[str, Any], path: Path, line: int) -> None:
    if (version := raw.get(VERSION_FIELD)) not in (None, FORMAT_VERSION, str(FORMAT_VERSION)):
        raise InputError(f"written in format {version!r}, not {FORMAT_VERSION}; upgrade perturblab", path, line)
