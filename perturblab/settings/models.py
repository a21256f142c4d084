"""What a classifier's name or description means, and which published files it stands for."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, PositiveFloat, ValidationError, model_validator
from ruamel.yaml import YAML, YAMLError

from perturblab.core.errors import InputError, explain
from perturblab.core.hub import Patterns
from perturblab.core.text import read_text
from perturblab.settings.base import OptionalPath, Section

_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_TRANSFORMERS_FILES: Patterns = [
    ("config.json",),
    ("preprocessor_config.json",),
    (*_WEIGHTS, "model-*.safetensors"),
    "*.index.json",
]

Side = Annotated[int, Field(gt=0, le=4096)]


class ModelSpec(Section):
    """Which classifier to load. What is left out comes with the published weights."""

    source: str = Field(min_length=1)
    """A name in timm, torchvision or Hugging Face, or `module:callable` for the user's own model."""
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

    @property
    def library(self) -> Literal["timm", "torchvision", "transformers"]:
        """Which library builds a published model. Where timm and torchvision both know a name, it is timm's."""
        if self.source.startswith(("timm/", "hf-hub:", "hf_hub:")):
            return "timm"
        if "/" in self.source:
            return "torchvision" if self.source.startswith("torchvision/") else "transformers"
        if tag := self.source.partition(".")[2]:
            return "torchvision" if tag.isupper() else "timm"
        import timm

        return "timm" if timm.is_model(self.source) else "torchvision"

    @property
    def hub_files(self) -> list[tuple[str, Patterns]]:
        """The hub repository that loading reads, if any, and its files. Other weights have fixed addresses."""
        if self.is_import_path or self.library == "torchvision":
            return []
        if self.library == "transformers":
            return [(self.source, _TRANSFORMERS_FILES[: 2 if self.weights else None])]
        if ":" in self.source:
            return [(self.source.partition(":")[2], [("config.json",), _WEIGHTS][: 1 if self.weights else None])]
        return [] if self.weights else _timm_files(self.source.removeprefix("timm/"))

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


def is_description(model: str | Path) -> bool:
    return Path(model).suffix.lower() in {".yaml", ".yml"}


def model_spec(model: str | Path) -> ModelSpec:
    """What `--model` means: a published model's name, or a YAML file that describes the user's own model."""
    path = Path(model)
    try:
        if not is_description(model):
            return ModelSpec(source=str(model))
        fields = YAML(typ="safe").load(read_text(path))
        if not isinstance(fields, dict):
            raise InputError("expected keys such as source, weights and input_size", path)
        return ModelSpec.model_validate(fields | {"files": path.parent / str(fields.get("files", ""))})
    except YAMLError as error:
        raise InputError(f"invalid YAML: {error}", path) from None
    except ValidationError as error:
        hint = "" if is_description(model) else " (an own model is described in a .yaml file)"
        raise InputError(explain(error, ModelSpec.model_fields) + hint, model) from None


def _timm_files(name: str) -> list[tuple[str, Patterns]]:
    """Nearly all of timm's weights lie under their own name. Once they are cached, that spares importing torch."""
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):  # not a valid name of a repository
        if isinstance(try_to_load_from_cache(f"timm/{name}", _WEIGHTS[0]), str):
            return [(f"timm/{name}", [_WEIGHTS])]
    import timm

    with suppress(RuntimeError):  # an unknown tag, which loading explains
        if (entry := timm.models.get_pretrained_cfg(name)) and entry.hf_hub_id:
            file = entry.hf_hub_filename
            return [(entry.hf_hub_id, [(file,) if file else _WEIGHTS])]
    return []
