"""What every section of params.yaml is built from."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints

NO_PATH = Path("data/none")
"""Stands for "no file" in params.yaml, because a DVC dependency cannot be null."""

OptionalPath = Annotated[Path | None, AfterValidator(lambda path: None if path == NO_PATH else path)]

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_]*$")]
"""Names become stage names, file names and command words, where `-` joins them."""


class Section(BaseModel):
    """A group of settings in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
