"""Read and validate the whole of params.yaml."""

import logging
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationError, model_validator

from perturblab.core.errors import InputError, explain, first_problem
from perturblab.core.yaml_files import line_of, parse_yaml, yaml_text
from perturblab.settings.base import DERIVED, PARAMS, Section, leaves
from perturblab.settings.detect import DetectSettings
from perturblab.settings.events import EventSettings
from perturblab.settings.exercises import ExerciseSettings
from perturblab.settings.labels import LabelSettings
from perturblab.settings.news import NewsSettings
from perturblab.settings.schedule import ScheduleSettings
from perturblab.settings.vision import VisionSettings

logger = logging.getLogger(__name__)


class Settings(Section):
    profile: str = "demo"
    seed: int = Field(0, ge=0, lt=2**32)
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    news: NewsSettings = Field(default_factory=NewsSettings)
    labels: LabelSettings = Field(default_factory=LabelSettings)
    events: EventSettings = Field(default_factory=EventSettings)
    exercises: ExerciseSettings = Field(default_factory=ExerciseSettings)
    vision: VisionSettings = Field(default_factory=VisionSettings)
    detect: DetectSettings = Field(default_factory=DetectSettings)
    schedule: ScheduleSettings = Field(default_factory=ScheduleSettings)

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        self.detect.check_names(self.vision)
        if self.vision.models and not self.vision.attacks:
            raise ValueError("vision.attacks is empty; add an attack, or set vision.models to {} too")
        return self


def load_settings(path: Path = PARAMS) -> Settings:
    return parse_settings(yaml_text(path), path)


def parse_settings(text: str, path: Path) -> Settings:
    values = parse_yaml(text, path)
    for key, bare in _unquoted(values):
        problem = f'{".".join(map(str, key))}: DVC reads {bare} only in quotes; write "{bare}"'
        raise InputError(problem, path, line_of(text, key))
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        known = {name for section in _sections(Section) for name in section.model_fields}
        raise InputError(explain(error, known), path, line_of(text, first_problem(error)["loc"])) from None


def check_inputs(**sections: Section) -> None:
    """Name the settings whose files are absent. Only a stage that needs one fails, so that the others can run."""
    for key, path in leaves(sections):
        if isinstance(path, Path) and not (path.exists() or any(map(path.is_relative_to, DERIVED))):
            logger.warning("%s: %s does not exist", ".".join(map(str, key)), path)


def _unquoted(values: Any) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """DVC fails on a date, and passes over a key that is not text."""
    for key, value in leaves(values):
        if isinstance(value, date):
            yield key, value
        inner = values
        for depth, part in enumerate(key, 1):
            if isinstance(inner, dict) and not isinstance(part, str):
                yield key[:depth], part
            inner = inner[part]


def _sections(base: type[Section]) -> Iterator[type[Section]]:
    for section in base.__subclasses__():
        yield section
        yield from _sections(section)
