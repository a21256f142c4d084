"""Settings of labelling, data sets and splits."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, HttpUrl, PositiveFloat, PositiveInt, StringConstraints

from perturblab.settings.base import Name, OptionalPath, Section


class Download(Section):
    url: HttpUrl
    sha256: Annotated[str, StringConstraints(pattern=r"^[0-9a-fA-F]{64}$", to_lower=True)]


class ByDate(Section):
    """The newest `test` records are the test split, and the `dev` before them (as many, by default) the dev split."""

    test: PositiveInt
    dev: PositiveInt | None = None


class Dataset(Section):
    path: Path
    schema_file: OptionalPath = None
    description: str | None = None
    label_source: str | None = None
    max_train: PositiveInt | None = None
    by_date: ByDate | None = None


class Split(Section):
    shares: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (8, 1, 1)
    dev_slice: float = Field(default=0.05, gt=0, lt=1)


class LabelSettings(Section):
    schema_file: Path = Path("data/schemas/jsee.jsonl")
    prelabel_model: OptionalPath = None
    given: OptionalPath = None
    corrections: Path = Path("data/corrections")
    keep_machine_labels: bool = True
    downloads: dict[Name, Download] = Field(default_factory=dict)
    datasets: dict[Name, Dataset] = Field(default_factory=lambda: {"jsee": Dataset(path=Path("work/events/jsee"))})
    split: Split = Field(default_factory=Split)
