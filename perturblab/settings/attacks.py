"""Settings of attacks: their names, the options that they share, and the standard suite."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    JsonValue,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)
from ruamel.yaml import YAML, YAMLError

from perturblab.core.errors import InputError, explain, suggestion
from perturblab.core.hub import Patterns
from perturblab.core.plugins import Registry, is_plugin
from perturblab.settings.base import Section
from perturblab.settings.models import model_spec

Norm = Literal["l0", "l1", "l2", "linf"]

_BUILT_IN: dict[str, tuple[str, tuple[Norm, ...]]] = {
    "fgsm_linf": ("pgd:Fgsm", ("linf",)),
    "bim_linf": ("pgd:Bim", ("linf",)),
    "pgd_linf": ("pgd:Pgd", ("linf",)),
    "pgd_l2": ("pgd:PgdL2", ("l2",)),
    "pgd_l1": ("pgd:SparseL1Descent", ("l1",)),
    "patch": ("pgd:Patch", ("l0",)),
    "cw_linf": ("carlini:CarliniLinf", ("linf",)),
    "cw_l2": ("carlini:CarliniL2", ("l2",)),
    "cw_linf_original": ("toolbox:OriginalCarliniLinf", ("linf",)),
    "cw_l2_original": ("carlini:OriginalCarliniL2", ("l2",)),
    "apgd": ("auto_attack:Apgd", ("linf", "l2")),
    "square": ("auto_attack:Square", ("linf", "l2")),
    "autoattack": ("auto_attack:AutoAttack", ("linf", "l2")),
}
ATTACKS: Registry[Any] = Registry(
    "attack",
    "perturblab.vision.attacks.base:Attack",
    {name: f"perturblab.vision.attacks.{path}" for name, (path, _) in _BUILT_IN.items()},
    given=1,
)

_PGD = {"method": "pgd_linf", "strength": "8/255"}
_EOT = _PGD | {"eot": 3}
_TRANSFER = {
    "method": "bim_linf",
    "strength": "16/255",
    "surrogates": ["resnet18.a1_in1k"],
    "eot": 1,
    "options": {"decay": 1},
}
STANDARD: dict[str, Mapping[str, Any]] = {
    "fgsm": {"method": "fgsm_linf", "strength": "4/255"},
    "pgd": _PGD | {"strength": "4/255"},
    "auto_pgd": {"method": "apgd", "strength": "2/255", "options": {"max_iter": 20, "stop_early": False}},
    "l2": {"method": "pgd_l2", "strength": 1},
    "sparse": {"method": "pgd_l1", "strength": 16},
    "minimal": {"method": "cw_l2", "strength": 2},
    "targeted": _PGD | {"targeted": True, "options": {"max_iter": 20}},
    "confident": _PGD | {"confidence": 10},
    "grey": _PGD | {"grey": True},
    "low_frequency": _PGD | {"low_frequency": True},
    "jpeg": _PGD | {"jpeg": 75},
    "eot": _EOT,
    "eot_grey": _EOT | {"grey": True},
    "eot_jpeg": _EOT | {"jpeg": 75},
    "black_box": {"method": "square", "strength": "12/255", "options": {"queries": 300, "p_init": 0.05}},
    "sticker": {"method": "patch", "strength": 0.032},
    "transfer": _TRANSFER,
    "transfer_grey": _TRANSFER | {"grey": True},
    "transfer_jpeg": _TRANSFER | {"jpeg": 75},
}
"""The standard suite. Each family makes 8-bit images, and raises its strength for a model that withstands it."""


def _number(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    numerator, slash, denominator = value.partition("/")
    try:
        return float(numerator) / float(denominator if slash else 1)
    except (ValueError, ZeroDivisionError):
        raise ValueError("expected a number or a fraction, such as 0.5 or 8/255") from None


Strength = Annotated[PositiveFloat, BeforeValidator(_number)]
Names = Annotated[list[str], BeforeValidator(lambda value: value.split("+") if isinstance(value, str) else value)]


class AttackSettings(Section):
    method: str
    """A built-in name, `standard/FAMILY`, `module:Class`, or the class name of any evasion attack in ART."""
    norm: Norm | None = None
    strength: Strength | None = None
    """The largest norm of a perturbation, for pixels in [0, 1]. None tunes it."""
    raise_strength: bool = False
    """Double the strength for as long as it fools the model on less than a third of a few trial images."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    """For the attack's class."""
    eight_bit: bool = False
    targeted: bool = False
    confidence: NonNegativeFloat = 0
    grey: bool = False
    low_frequency: bool = False
    eot: int = Field(default=0, ge=0, le=256)
    jpeg: int | None = Field(default=None, ge=10, le=100)
    surrogates: Names = Field(default_factory=list)

    @classmethod
    def parse(cls, text: str, **given: Any) -> Self:
        """From the form of the command line: `apgd,strength=4/255,targeted,max_iter=20`.

        Keys that are not settings are options of the attack's class.
        """
        return cls.merged({}, parse_choice(text) | given)

    @classmethod
    def merged(cls, fields: Mapping[str, Any], changes: Mapping[str, Any]) -> Self:
        own = {key: value for key, value in changes.items() if key not in cls.model_fields}
        shared = {key: value for key, value in changes.items() if key in cls.model_fields}
        options = fields.get("options", {}) | shared.get("options", {}) | own
        try:
            return cls.model_validate({**fields, **shared, "options": options})
        except ValidationError as error:
            raise InputError(explain(error)) from None

    @property
    def is_from_art(self) -> bool:
        return self.method not in _BUILT_IN and not is_plugin(self.method)

    @property
    def code(self) -> str:
        """The `module:Class` that runs."""
        return (
            "perturblab.vision.attacks.toolbox:ArtAttack"
            if self.is_from_art
            else ATTACKS.builtins.get(self.method, self.method)
        )

    @property
    def hub_files(self) -> list[tuple[str, Patterns]]:
        return [files for name in self.surrogates for files in model_spec(name).hub_files]

    @property
    def own_folders(self) -> list[Path]:
        """Those of the surrogates that are the user's own."""
        return [folder for name in self.surrogates if (folder := model_spec(name).files)]

    def sample(self, pairs: int) -> dict[str, Any]:
        """How many images to read for so many pairs, and what share of them to keep apart for tuning."""
        return {"limit": 3 * pairs + 300, "tuning_share": 0 if self.strength else 0.2}

    def check_plugins(self) -> None:
        if is_plugin(self.method):
            ATTACKS.options(self.method, self.options)

    def check_strength(self, norm: str) -> None:
        if self.strength and norm == "linf" and self.strength >= 1:
            raise ValueError(f"pixels are in [0, 1]: write the strength as {self.strength:g}/255")
        if self.strength and norm == "l0" and self.strength > 1:
            raise ValueError("a strength in l0 is a share of the image, such as 0.03")
        if self.strength and norm != "l0" and self.eight_bit and self.strength * 255 < 1 - 1e-6:
            raise ValueError("an 8-bit example needs a strength of 1/255 or more")

    @model_validator(mode="before")
    @classmethod
    def _expanded(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        method = str(fields.get("method"))
        if method.partition("/")[0] == "standard" and not is_plugin(method):
            if (family := STANDARD.get(method.partition("/")[2])) is None:
                raise ValueError(f"name one family of the suite, as standard/pgd; it has {', '.join(STANDARD)}")
            options = family.get("options", {}) | fields.get("options", {})
            defaults = {"eight_bit": True, "raise_strength": "strength" not in fields}
            fields = {**defaults, **family, **fields, "method": family["method"], "options": options}
        elif method == "AutoAttack":  # ART's own cannot be imported
            fields = fields | {"method": "autoattack"}
        return fields | {"eight_bit": True} if fields.get("jpeg") else fields

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.is_from_art and not (self.method[:1].isupper() and self.norm):
            raise ValueError(
                f"unknown attack {self.method!r}; use {', '.join(_BUILT_IN)}, module:Class, "
                f"or an ART class name together with a norm{suggestion(self.method, _BUILT_IN)}"
            )
        norms = _BUILT_IN[self.method][1] if self.method in _BUILT_IN else ()
        if self.norm and norms and self.norm not in norms:
            raise ValueError(f"{self.method} is not an {self.norm} attack")
        if reserved := {"eps", "norm", "targeted"} & set(self.options):
            raise ValueError(f"{min(reserved)} is not an option: set strength, norm and targeted beside the method")
        if self.raise_strength and not self.strength:
            raise ValueError("raise_strength needs a strength to start from")
        self.check_strength(self.norm or next(iter(norms), ""))
        return self


class TuningSettings(Section):
    success_rate: float = Field(default=0.9, gt=0, le=1)
    images: PositiveInt = 100


class RobustnessSettings(Section):
    """Robust accuracy against the strength. Without strengths it is not measured."""

    strengths: list[Strength] = Field(default_factory=list)
    norm: Literal["l1", "l2", "linf"] = "linf"
    attacks: list[str] = Field(default=["autoattack"], min_length=1)
    """In the form of the command line."""
    images: PositiveInt = 100

    @property
    def named(self) -> dict[str, AttackSettings]:
        largest = max(self.strengths, default=None)
        return {text: AttackSettings.parse(text, norm=self.norm, strength=largest) for text in self.attacks}

    @model_validator(mode="after")
    def _has_attacks_in_its_norm(self) -> Self:
        try:
            if any(attack.jpeg for attack in self.named.values()):
                raise ValueError("saving as JPEG changes an image by more than the strength")
        except InputError as error:
            raise ValueError(str(error)) from None
        return self


def named_attacks(texts: Iterable[str]) -> dict[str, AttackSettings]:
    """Attacks in the form of the command line, by name; `standard` stands for every family of the suite."""
    named: dict[str, AttackSettings] = {}
    for text in texts:
        method, comma, rest = text.partition(",")
        if method == "standard":
            named |= {family: AttackSettings.parse(f"standard/{family}{comma}{rest}") for family in STANDARD}
        else:
            named[text.removeprefix("standard/")] = AttackSettings.parse(text)
    return named


def parse_choice(text: str) -> dict[str, Any]:
    """`name,key=value,switch` as {"method": name, key: value, switch: True}. Values are YAML, or fractions."""
    method, *items = (part.strip() for part in re.split(r",(?![^\[]*\])", text))
    pairs = (item.partition("=")[::2] for item in items if item)
    return {"method": method} | {key.strip().replace("-", "_"): _value(value.strip()) for key, value in pairs}


def _value(text: str) -> Any:
    if "/" in text:
        with suppress(ValueError):
            return _number(text)
    try:
        return YAML(typ="safe").load(text) if text else True
    except YAMLError:
        return text
