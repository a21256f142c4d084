"""Settings of the detectors and their evaluation."""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from perturblab.core.errors import InputError
from perturblab.settings.base import Name, Section
from perturblab.settings.vision import Strength, VisionSettings

CamName = Literal["score_cam", "grad_cam", "uniform"]
EditName = Literal["wn", "ei"]
FilterName = Literal["median", "wiener", "wiener_colour"]
Share = Annotated[float, Field(gt=0, lt=1)]


class CamDetectorSettings(Section):
    method: Literal["cam"]
    cam: CamName
    edit: EditName


class FmdSettings(Section):
    method: Literal["fmd"]
    filter: FilterName


class PlainDetectorSettings(Section):
    method: Literal["squeezing", "fusion"]


DetectorSettings = Annotated[CamDetectorSettings | FmdSettings | PlainDetectorSettings, Field(discriminator="method")]


class StudySettings(Section):
    """The layer and OSPA studies of Score-CAM with weighted noise."""

    models: list[Name] | None = None
    """None is the first model."""
    attacks: list[Name] | None = None
    """None is BIM and L2 PGD, as in the paper; without those, the first attack."""
    pairs: PositiveInt = 100
    layers: list[PositiveInt | str] | None = None
    """Layer names, or n for the last layer at the model's n-th resolution. None is one for each resolution."""
    ospa: list[Share] = Field(default=[0.6, 0.7, 0.8, 0.9, 0.95])


class AdaptiveSettings(Section):
    """The attack that knows the detector."""

    models: list[Name] | None = None
    """None is the first model."""
    images: PositiveInt = 100
    steps: int = Field(default=100, ge=2)
    strength: Annotated[Strength, Field(lt=1)] = 8 / 255


def selects(models: list[str] | None, vision: VisionSettings, model: str) -> bool:
    return model in (list(vision.models)[:1] if models is None else models)


def attack_names(chosen: list[str] | None, vision: VisionSettings, *published_methods: str) -> list[str]:
    """The chosen attacks; without a choice, those that the paper used, or else the first."""
    if chosen is not None:
        return chosen
    published = [name for name, attack in vision.attacks.items() if attack.method in published_methods]
    return published or list(vision.attacks)[:1]


class DetectSettings(Section):
    detectors: dict[Name, DetectorSettings] = Field(default_factory=dict)
    layers: dict[Name, str] = Field(default_factory=dict)
    """The CAM layer by model. A model that is not listed gets its middle layer."""
    exact_score_cam: bool = False
    ospa: Share = 0.9
    draws: PositiveInt = 10
    wiener_k: PositiveFloat = 1.0
    fmd_attacks: list[Name] | None = None
    """None is FGSM and BIM, as in the paper; without those, the first attack."""
    tuning_images: PositiveInt = 100
    clean_images: NonNegativeInt = 200
    control_pairs: NonNegativeInt = 100
    study: StudySettings = Field(default_factory=StudySettings)
    adaptive: AdaptiveSettings = Field(default_factory=AdaptiveSettings)

    @model_validator(mode="after")
    def _detectors_differ(self) -> Self:
        first: dict[Section, str] = {}
        for name, detector in self.detectors.items():
            if first.setdefault(detector, name) != name:
                raise ValueError(f"{first[detector]} and {name} are the same detector")
        return self

    def check_names(self, vision: VisionSettings) -> None:
        """Refuse a model or attack that the vision section does not have."""

        def check(key: str, names: Iterable[str] | None, section: str) -> None:
            if unknown := set(names or ()) - set(getattr(vision, section)):
                raise InputError(f"detect.{key} names {min(unknown)!r}, which is not in vision.{section}")

        check("layers", self.layers, "models")
        check("fmd_attacks", self.fmd_attacks, "attacks")
        check("study.models", self.study.models, "models")
        check("study.attacks", self.study.attacks, "attacks")
        check("adaptive.models", self.adaptive.models, "models")
