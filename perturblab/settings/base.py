"""What every section of params.yaml is built from."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints

PARAMS = Path("params.yaml")

DERIVED = (Path("work"), Path("data/archive"))
"""Where the pipeline writes. Any other path in the settings is an input."""

NO_PATH = Path("data/none")
"""Stands for "no file" in params.yaml, because a DVC dependency cannot be null."""

OptionalPath = Annotated[Path | None, AfterValidator(lambda path: None if path == NO_PATH else path)]

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_]*$")]
"""Names become stage names, file names and command words, where `-` joins them."""


class Section(BaseModel):
    """A group of settings in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def leaves(value: Any, key: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Each single value within sections, mappings and lists, and the keys that lead to it."""
    if value and isinstance(value, BaseModel | dict | list):
        for name, item in enumerate(value) if isinstance(value, list) else dict(value).items():
            yield from leaves(item, (*key, name))
    else:
        yield key, value
