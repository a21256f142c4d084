"""Load a classifier by its timm name, its torchvision name or its import path."""

import dataclasses
import importlib
import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from ruamel.yaml import YAML, YAMLError
from torch import nn

from perturblab.core.errors import InputError
from perturblab.settings.vision import ModelSpec
from perturblab.vision.models.allocator import keep_freed_memory
from perturblab.vision.models.classifier import Classifier
from perturblab.vision.models.preprocessing import Preprocessing
from perturblab.vision.models.weights import load_weights

Classes = list[tuple[str, ...]]
_FEWEST_IMAGENET_CLASSES = 1000


def is_description(model: str) -> bool:
    return Path(model).suffix.lower() in {".yaml", ".yml"}


def model_spec(model: str) -> ModelSpec:
    """What `--model` means: a timm or torchvision name, or a YAML file that describes the user's own model."""
    path = Path(model)
    try:
        if not is_description(model):
            return ModelSpec(source=model)
        fields = YAML(typ="safe").load(path)
        if not isinstance(fields, dict):
            raise InputError("expected keys such as source, weights and input_size", path)
        return ModelSpec.model_validate(fields | {"files": path.parent / str(fields.get("files", ""))})
    except YAMLError as error:
        raise InputError(f"invalid YAML: {error}", path) from None
    except ValidationError as error:
        problems = (": ".join([*map(str, problem["loc"][:1]), problem["msg"]]) for problem in error.errors())
        raise InputError(f"{'; '.join(problems)} (an own model is described in a .yaml file)", model) from None


def load_classifier(spec: ModelSpec | str, device: torch.device | str = "cpu") -> Classifier:
    """`spec` is a model of params.yaml, or what `--model` takes."""
    if isinstance(spec, str):
        spec = model_spec(spec)
    classes = _own_classes(spec)
    if spec.is_import_path:
        network, code = _own(spec)
        preprocessing, description = Preprocessing((0, 0)), spec.source
    else:
        from perturblab.vision.models.published import build

        (network, preprocessing, description), code = build(spec, len(classes)), ""
    if spec.weights:
        load_weights(network, _own_file(spec, spec.weights))
        description = f"{spec.source} with {spec.weights}"
    classifier = Classifier(network, _overridden(preprocessing, spec), description, classes, code)
    if not classes and classifier.class_count >= _FEWEST_IMAGENET_CLASSES:
        from perturblab.vision.models.published import imagenet_classes

        classifier.classes = imagenet_classes(classifier.class_count)
    if torch.device(device).type == "cuda":
        # TF32 moves logits by more than the margin of a minimal adversarial example.
        torch.backends.cudnn.allow_tf32 = False
    else:
        keep_freed_memory()
    return classifier.to(device)


def _own(spec: ModelSpec) -> tuple[nn.Module, str]:
    """The network, and the code that decides its function."""
    module_name, _, attribute = spec.source.rpartition(":")
    try:
        with _importable(spec.files):
            module = importlib.import_module(module_name.removesuffix(".py").replace("/", "."))
            network = getattr(module, attribute)(**spec.arguments)
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"cannot build {spec.source}: {type(error).__name__}: {error}", spec.files) from error
    if not isinstance(network, nn.Module):
        raise InputError(f"{spec.source} must return a torch.nn.Module, not a {type(network).__name__}")
    return network, f"{spec.arguments}{inspect.getsource(module)}"


@contextmanager
def _importable(folder: Path | None) -> Iterator[None]:
    """Import from a folder and forget its modules afterwards: two models may each have a `model.py`."""
    root = Path(folder or "").resolve()
    before, writes_bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(root))
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        sys.path.remove(str(root))
        sys.dont_write_bytecode = writes_bytecode
        for name in set(sys.modules) - before:
            top = root / name.partition(".")[0]
            if top.is_dir() or top.with_suffix(".py").is_file():
                del sys.modules[name]


def _overridden(preprocessing: Preprocessing, spec: ModelSpec) -> Preprocessing:
    size = (spec.input_size,) * 2 if isinstance(spec.input_size, int) else spec.input_size
    given: dict[str, Any] = {
        "size": size,
        "mean": tuple(spec.mean or ()),
        "std": tuple(spec.std or ()),
        "crop_fraction": spec.crop_fraction,
    }
    return dataclasses.replace(preprocessing, **{key: value for key, value in given.items() if value})


def _own_file(spec: ModelSpec, name: str) -> Path:
    path = Path(spec.files or "", name)
    if not path.is_file():
        raise InputError("no such file", path)
    return path


def _own_classes(spec: ModelSpec) -> Classes:
    if not isinstance(spec.classes, str):
        return [(name,) for name in spec.classes or ()]
    path = _own_file(spec, spec.classes)
    try:
        return [(line.strip(),) for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    except UnicodeDecodeError:
        raise InputError("not UTF-8 text; save the file as UTF-8", path) from None
