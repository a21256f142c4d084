"""Settings of labelling, data sets and splits."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, HttpUrl, PositiveFloat, PositiveInt, StringConstraints

from perturblab.core.errors import InputError
from perturblab.settings.base import Name, OptionalPath, Section

JSEE_FOLDER = Path("work/events/jsee")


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
    corrected: bool | None = None
    """Whether labels.corrections apply to it; by default, only to the data set named jsee."""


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
    datasets: dict[Name, Dataset] = Field(default_factory=lambda: {"jsee": Dataset(path=JSEE_FOLDER)})
    split: Split = Field(default_factory=Split)

    def takes_corrections(self, name: str) -> bool:
        corrected = self.datasets[name].corrected
        return name == "jsee" if corrected is None else corrected

    def require_corrections_used(self) -> None:
        """Refuse corrections that would reach no split."""
        homes = (self.corrections.resolve(), JSEE_FOLDER.resolve())
        files = (path for path in self.corrections.rglob("[!.]*") if path.suffix.lower() in (".json", ".jsonl"))
        used = (
            self.takes_corrections(name) or one.corrected is False or any(map(one.path.resolve().is_relative_to, homes))
            for name, one in self.datasets.items()
        )
        if self.datasets and not any(used) and (file := next(files, None)):
            raise InputError("reaches no data set; set `corrected: true` on one of labels.datasets", file)
