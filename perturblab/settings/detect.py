"""Settings of the detectors and their evaluation."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    JsonValue,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from perturblab.core.errors import InputError, explain
from perturblab.core.hub import Patterns
from perturblab.core.plugins import Registry, is_plugin
from perturblab.settings.attacks import Strength, parse_choice
from perturblab.settings.base import Name, Section
from perturblab.settings.models import is_description, model_spec
from perturblab.settings.vision import VisionSettings

CamName = Literal["score_cam", "grad_cam", "uniform"]
EditName = Literal["wn", "ei"]
FilterName = Literal["median", "wiener", "wiener_colour"]
Share = Annotated[float, Field(gt=0, lt=1)]
MaskCount = Annotated[int, Field(ge=12)]
"""Two for each round of sampled Score-CAM."""
PIXELS = "pixels"

DETECTORS: Registry[Any] = Registry(
    "detector",
    "perturblab.vision.detectors.base:Detector",
    {
        "cam": "perturblab.vision.detectors.cam:CamDetector",
        "fmd": "perturblab.vision.detectors.fmd:Fmd",
        "squeezing": "perturblab.vision.detectors.squeezing:Squeezing",
        "fusion": "perturblab.vision.detectors.fusion:Fusion",
        "second_opinion": "perturblab.vision.detectors.second_opinion:SecondOpinion",
    },
    given=1,
)

NAMED_DETECTORS: dict[str, dict[str, JsonValue]] = {
    "score_cam_wn": {"method": "cam", "cam": "score_cam", "edit": "wn"},
    "score_cam_ei": {"method": "cam", "cam": "score_cam", "edit": "ei"},
    "grad_cam_wn": {"method": "cam", "cam": "grad_cam", "edit": "wn"},
    "grad_cam_ei": {"method": "cam", "cam": "grad_cam", "edit": "ei"},
    "plain_noise": {"method": "cam", "cam": "uniform", "edit": "wn"},
    "fmd_median": {"method": "fmd", "filter": "median"},
    "fmd_wiener": {"method": "fmd", "filter": "wiener"},
    "fmd_wiener_colour": {"method": "fmd", "filter": "wiener_colour"},
    "squeezing": {"method": "squeezing"},
    "fusion": {"method": "fusion"},
    "second_opinion": {"method": "second_opinion"},
}
"""The built-in detectors by their usual names. Each name works as a method too."""


def published_only(name: str) -> str:
    """A stored guard holds the name of its second model, so that must never lead to code."""
    if is_description(name) or (":" in name and not name.startswith("hf-hub:")):
        raise ValueError(f"the second model must be a published one, or {PIXELS}")
    return name


SecondModel = Annotated[str, Field(min_length=1), AfterValidator(published_only)]


class _CamOptions(Section):
    cam: CamName = "score_cam"
    edit: EditName = "wn"
    layer: str | None = None
    exact: bool = False
    strength: PositiveFloat | None = None
    ospa: Share = 0.9
    draws: PositiveInt = 10
    seed: NonNegativeInt = 0
    masks: MaskCount | None = None


class _FmdOptions(Section):
    filter: FilterName = "median"
    wiener_k: PositiveFloat = 1.0


class _SecondOpinionOptions(Section):
    second: SecondModel | None = None


_BUILT_IN_OPTIONS: dict[str, type[Section]] = {
    "cam": _CamOptions,
    "fmd": _FmdOptions,
    "second_opinion": _SecondOpinionOptions,
}
"""The classes' own parameters, so that params.yaml is checked without importing torch."""


class DetectorSettings(Section):
    """Options stand beside `method`, or under `options`."""

    method: Annotated[str, AfterValidator(DETECTORS.check_name)]
    options: dict[str, JsonValue] = Field(default_factory=dict)

    @classmethod
    def parse(cls, text: str) -> Self:
        """A command line's form, such as `fmd_wiener,wiener_k=2`."""
        try:
            return cls.model_validate(parse_choice(text))
        except ValidationError as error:
            raise InputError(f"{text}: {explain(error).removeprefix('method: ')}") from None

    @property
    def code(self) -> str:
        """The `module:Class` that runs."""
        return DETECTORS.builtins.get(self.method, self.method)

    @property
    def hub_files(self) -> list[tuple[str, Patterns]]:
        """The published weights that the detector's options name, as arguments of `hub.fetch`."""
        second = self.options.get("second") if self.method == "second_opinion" else None
        return [] if second in (None, PIXELS) else model_spec(str(second)).hub_files

    def paper_name(self, name: str) -> str:
        """What the papers' tables call the detector: its CAM, filter or method, unless it has other options too."""
        if set(self.options) - {"cam", "edit", "filter"}:
            return name
        defaults = {"cam": _CamOptions().cam, "fmd": _FmdOptions().filter}
        return str(self.options.get("cam") or self.options.get("filter") or defaults.get(self.method, self.method))

    def check_plugins(self) -> None:
        if is_plugin(self.method):
            DETECTORS.options(self.method, self.options)

    @model_validator(mode="before")
    @classmethod
    def _gather_options(cls, fields: Any) -> Any:
        if not (isinstance(fields, dict) and "method" in fields and isinstance(fields.get("options", {}), dict)):
            return fields
        named = NAMED_DETECTORS.get(str(fields["method"]), {"method": fields["method"]})
        beside = {key: value for key, value in (named | fields).items() if key not in cls.model_fields}
        return {"method": named["method"], "options": beside | fields.get("options", {})}

    @model_validator(mode="after")
    def _options_are_known(self) -> Self:
        if self.method in DETECTORS.builtins:
            known = _BUILT_IN_OPTIONS.get(self.method, Section)
            try:
                known.model_validate(self.options)
            except ValidationError as error:
                raise ValueError(explain(error, known.model_fields, "option")) from None
        return self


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
    """Of each descent. It stops early once the image looks clean."""
    restarts: NonNegativeInt = 2
    strength: Annotated[Strength, Field(lt=1)] = 8 / 255


class SampleSizes(Section):
    """How many images a benchmark takes, beside its pairs."""

    tuning_images: PositiveInt = 100
    """The most correctly classified images that a detector is fitted on."""
    clean_images: NonNegativeInt = 200
    """The fewest correctly classified images that false alarms are measured on."""
    control_pairs: NonNegativeInt = 100
    edit_images: NonNegativeInt = 0
    """The most images that each harmless edit is made on."""


def selects(models: list[str] | None, vision: VisionSettings, model: str) -> bool:
    return model in (list(vision.models)[:1] if models is None else models)


def attack_names(chosen: list[str] | None, vision: VisionSettings, *published_methods: str) -> list[str]:
    """The chosen attacks; without a choice, those that the paper used, or else the first."""
    if chosen is not None:
        return chosen
    published = [name for name, attack in vision.attacks.items() if attack.method in published_methods]
    return published or list(vision.attacks)[:1]


class DetectSettings(SampleSizes):
    detectors: dict[Name, DetectorSettings] = Field(default_factory=dict)
    layers: dict[Name, str] = Field(default_factory=dict)
    """The CAM layer by model. A model that is not listed gets its middle layer."""
    exact_score_cam: bool = False
    ospa: Share = 0.9
    draws: PositiveInt = 10
    wiener_k: PositiveFloat = 1.0
    fmd_attacks: list[Name] | None = None
    """None is FGSM and BIM, as in the paper; without those, the first attack."""
    study: StudySettings = Field(default_factory=StudySettings)
    adaptive: AdaptiveSettings = Field(default_factory=AdaptiveSettings)

    def completed(self, detector: DetectorSettings, model: str, seed: int) -> DetectorSettings:
        """The detector with those of the shared settings that it reads. Its own options come first."""
        shared: dict[str, JsonValue] = {}
        if detector.method == "cam":
            own = _CamOptions.model_validate(detector.options)
            shared = {"cam": own.cam, "edit": own.edit, "ospa": self.ospa}
            shared |= {"layer": self.layers.get(model)} if own.cam != "uniform" else {}
            shared |= {"exact": self.exact_score_cam} if own.cam == "score_cam" and not own.masks else {}
            shared |= {"draws": self.draws, "seed": seed} if own.edit == "wn" else {}
        elif detector.method == "fmd":
            name = _FmdOptions.model_validate(detector.options).filter
            shared = {"filter": name} if name == "median" else {"filter": name, "wiener_k": self.wiener_k}
        return DetectorSettings(method=detector.method, options=shared | detector.options)

    @model_validator(mode="after")
    def _detectors_differ(self) -> Self:
        names, detectors = list(self.detectors), [self.completed(one, "", 0) for one in self.detectors.values()]
        for name, detector in zip(names, detectors, strict=True):
            if (first := names[detectors.index(detector)]) != name:
                raise ValueError(f"{first} and {name} are the same detector")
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
