"""Settings of images, classifiers and attacks."""

from typing import Self

from pydantic import Field, PositiveInt, model_validator

from perturblab.settings.attacks import AttackSettings, RobustnessSettings, TuningSettings
from perturblab.settings.base import Name, OptionalPath, Section
from perturblab.settings.models import ModelSpec


class ModelSettings(ModelSpec):
    pairs: PositiveInt = 500


class ImageSettings(Section):
    folder: OptionalPath = None
    """None selects the demo's photos."""
    labels: OptionalPath = None
    labelled: bool = True
    limit: PositiveInt = 2000
    tuning_share: float = Field(default=0.2, ge=0, lt=1)

    @model_validator(mode="after")
    def _labels_have_a_use(self) -> Self:
        if self.labels and not (self.folder and self.labelled):
            raise ValueError("a labels file needs an image folder, and `labelled: true`")
        return self


class VisionSettings(Section):
    images: ImageSettings = Field(default_factory=ImageSettings)
    models: dict[Name, ModelSettings] = Field(default_factory=dict)
    attacks: dict[Name, AttackSettings] = Field(default_factory=dict)
    tuning: TuningSettings = Field(default_factory=TuningSettings)
    robustness: RobustnessSettings = Field(default_factory=RobustnessSettings)
