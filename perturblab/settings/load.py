"""Read and validate the whole of params.yaml."""

from pathlib import Path

from pydantic import Field, ValidationError
from ruamel.yaml import YAML

from perturblab.core.errors import InputError
from perturblab.settings.base import Section
from perturblab.settings.detect import DetectSettings
from perturblab.settings.events import EventSettings
from perturblab.settings.labels import LabelSettings
from perturblab.settings.news import NewsSettings
from perturblab.settings.vision import VisionSettings

PARAMS = Path("params.yaml")


class Settings(Section):
    seed: int = 0
    device: str = "auto"
    news: NewsSettings = Field(default_factory=NewsSettings)
    labels: LabelSettings = Field(default_factory=LabelSettings)
    events: EventSettings = Field(default_factory=EventSettings)
    vision: VisionSettings = Field(default_factory=VisionSettings)
    detect: DetectSettings = Field(default_factory=DetectSettings)


def load_settings(path: Path = PARAMS) -> Settings:
    try:
        return Settings.model_validate(YAML(typ="safe").load(path))
    except ValidationError as error:
        raise InputError(str(error), path) from None
