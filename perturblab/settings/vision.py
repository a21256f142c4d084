"""Settings of images, classifiers and attacks."""

from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, PositiveFloat, PositiveInt, model_validator

from perturblab.settings.base import Name, OptionalPath, Section

Norm = Literal["l1", "l2", "linf"]

METHODS: dict[str, tuple[str, Norm, dict[str, JsonValue]]] = {
    "fgsm_linf": ("FastGradientMethod", "linf", {}),
    "bim_linf": ("BasicIterativeMethod", "linf", {"max_iter": 10}),
    "pgd_linf": ("ProjectedGradientDescent", "linf", {"max_iter": 10, "num_random_init": 1}),
    "pgd_l2": ("ProjectedGradientDescent", "l2", {"max_iter": 10, "num_random_init": 1}),
    "pgd_l1": ("SparseL1Descent", "l1", {}),
    "cw_linf": ("BatchedCarliniLinf", "linf", {}),
    "cw_l2": ("BatchedCarliniL2", "l2", {}),
}
"""The built-in attacks: ART class, norm and default options."""


def _number(value: Any) -> Any:
    try:
        return float(Fraction(value.replace(" ", ""))) if isinstance(value, str) else value
    except (ValueError, ZeroDivisionError, OverflowError):
        raise ValueError("expected a number or a fraction, such as 0.5 or 8/255") from None


Strength = Annotated[PositiveFloat, BeforeValidator(_number)]
Side = Annotated[int, Field(gt=0, le=4096)]


class ModelSpec(Section):
    """Which classifier to load. What is left out comes with the published weights."""

    source: str = Field(min_length=1)
    """A timm name, a torchvision name, or `module:callable` for the user's own model."""
    files: OptionalPath = None
    """The folder that holds the model's own code, weights and class list."""
    weights: str | None = None
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    classes: str | list[Annotated[str, Field(coerce_numbers_to_str=True)]] | None = None
    """The class names in output order, or a text file with one a line."""
    input_size: Side | tuple[Side, Side] | None = None
    mean: list[float] | None = None
    std: list[PositiveFloat] | None = None
    crop_fraction: float | None = Field(default=None, ge=0.25, le=1)

    @property
    def is_import_path(self) -> bool:
        return ":" in self.source and not self.source.startswith(("hf-hub:", "hf_hub:"))

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.is_import_path and not (self.weights and self.input_size and self.mean and self.std):
            raise ValueError(f"the model {self.source} needs weights, input_size, mean and std")
        if (self.weights or isinstance(self.classes, str)) and self.files is None:
            raise ValueError("weights and classes name files inside the folder `files`; set that too")
        if (len(self.mean or ()), len(self.std or ())) not in {(0, 0), (1, 1), (3, 3)}:
            raise ValueError("mean and std need three values each, or one each for a grey-scale model")
        if max((self.mean or []) + (self.std or []), default=0) > 1:
            raise ValueError("mean and std are for pixels in [0, 1]; divide them by 255")
        return self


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


class AttackSettings(Section):
    method: str
    """A key of METHODS, or the class name of any evasion attack in ART."""
    norm: Norm | None = None
    strength: Strength | None = None
    """The largest norm of a perturbation, for pixels in [0, 1]. None tunes it."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    eight_bit: bool = False

    @property
    def recipe(self) -> tuple[str, Norm, dict[str, JsonValue]]:
        """The ART class, the norm and the options."""
        name, norm, defaults = METHODS.get(self.method, (self.method, self.norm or "linf", {}))
        return name, norm, defaults | self.options

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.method not in METHODS and not (self.method[:1].isupper() and self.norm):
            raise ValueError(
                f"unknown attack {self.method!r}; use {', '.join(METHODS)}, or an ART class name together with a norm"
            )
        if self.norm and self.norm != self.recipe[1]:
            raise ValueError(f"{self.method} is not an {self.norm} attack")
        if reserved := {"eps", "norm", "targeted"} & set(self.options):
            raise ValueError(f"{min(reserved)} is not an option: attacks are untargeted, and set by strength and norm")
        if self.strength and self.recipe[1] == "linf" and self.strength >= 1:
            raise ValueError(f"pixels are in [0, 1]: write the strength as {self.strength:g}/255")
        if self.strength and self.eight_bit and self.strength * 255 < 1 - 1e-6:
            raise ValueError("an 8-bit example needs a strength of 1/255 or more")
        return self


class TuningSettings(Section):
    success_rate: float = Field(default=0.9, gt=0, le=1)
    images: PositiveInt = 100


class VisionSettings(Section):
    images: ImageSettings = Field(default_factory=ImageSettings)
    models: dict[Name, ModelSettings] = Field(default_factory=dict)
    attacks: dict[Name, AttackSettings] = Field(default_factory=dict)
    tuning: TuningSettings = Field(default_factory=TuningSettings)
