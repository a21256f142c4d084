"""Load a classifier by its name or its description, or take one that is already in memory."""

import dataclasses
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from torch import nn

from perturblab.core.errors import InputError, explain
from perturblab.core.fingerprints import fingerprint
from perturblab.core.text import read_text
from perturblab.settings.models import ModelSpec, is_description, model_spec
from perturblab.vision.models.classifier import Classifier
from perturblab.vision.models.own import build_own, code_of, copy_of, load_weights, own_modules
from perturblab.vision.models.preprocessing import Preprocessing
from perturblab.vision.models.runtime import seeded

Model = str | Path | ModelSpec | nn.Module
Classes = list[tuple[str, ...]]
_FEWEST_IMAGENET_CLASSES = 1000


def load_classifier(
    model: Model,
    device: torch.device | str | None = None,
    *,
    input_size: int | tuple[int, int] | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    crop_fraction: float | None = None,
    classes: Sequence[str] | None = None,
) -> Classifier:
    """A timm, torchvision or Hugging Face name, a model.yaml, a model of params.yaml, or a network in memory.

    A network is copied, so the caller's is left as it was; it needs `input_size`, `mean` and `std`, unless it is
    timm's. Without a `device`, it stays on its own, and the others load on the CPU. A Classifier is returned as it is.
    """
    fields = {"input_size": input_size, "mean": mean, "std": std, "crop_fraction": crop_fraction, "classes": classes}
    given = {key: value for key, value in fields.items() if value is not None}
    if isinstance(model, Classifier):
        if given:
            raise InputError(f"a Classifier has its {min(given)} already; pass its `network` to set another")
        return model
    # Building a network draws its first weights, and gradients cannot pass through tensors made for inference.
    with seeded(0), torch.inference_mode(False):
        if isinstance(model, nn.Module):
            classifier = _from_memory(model, _with(ModelSpec(source=type(model).__name__), given))
        else:
            spec = _with(model if isinstance(model, ModelSpec) else model_spec(model), given)
            classifier = _own(spec) if spec.is_import_path else _published(spec)
            if not (given or isinstance(model, ModelSpec)):
                classifier.source = str(Path(model).resolve() if is_description(model) else model)
        if device is not None:
            classifier.to(device)
    if not classifier.classes and classifier.class_count >= _FEWEST_IMAGENET_CLASSES:
        from perturblab.vision.models.published import imagenet_classes

        classifier.classes = imagenet_classes(classifier.class_count)
    return classifier


def _with(spec: ModelSpec, given: dict[str, Any]) -> ModelSpec:
    try:
        return type(spec).model_validate(spec.model_dump() | given)
    except ValidationError as error:
        raise InputError(explain(error)) from None


def _from_memory(original: nn.Module, spec: ModelSpec) -> Classifier:
    network = copy_of(original)
    if hasattr(network, "pretrained_cfg"):
        from perturblab.vision.models.published import timm_preprocessing

        preprocessing = timm_preprocessing(network)
    elif spec.input_size and spec.mean:
        preprocessing = Preprocessing((0, 0))
    else:
        raise InputError(
            "a network in memory needs input_size, mean and std, with a value for each channel; "
            "mean=[0, 0, 0] and std=[1, 1, 1] give it RGB pixels in [0, 1]"
        )
    device = next((tensor.device for tensor in chain(network.parameters(), network.buffers())), torch.device("cpu"))
    description, code = f"{type(network).__name__} in memory", fingerprint(code_of(network))
    return Classifier(network, _overridden(preprocessing, spec), description, _classes(spec), code, device=device)


def _own(spec: ModelSpec) -> Classifier:
    weights, classes = _own_file(spec, str(spec.weights)), _classes(spec)
    with own_modules(spec.files):
        network, digest, text = build_own(spec)
    load_weights(network, weights)
    preprocessing, description = _overridden(Preprocessing((0, 0)), spec), f"{spec.source} with {spec.weights}"
    code = fingerprint(spec.source.rpartition(":")[2], spec.arguments, digest)
    return Classifier(network, preprocessing, description, classes, code, f"{spec.arguments}{text}")


def _published(spec: ModelSpec) -> Classifier:
    from perturblab.vision.models.published import build

    classes = _classes(spec)
    built = build(spec, len(classes))
    if spec.weights:
        load_weights(built.network, _own_file(spec, spec.weights))
    description = f"{spec.source} with {spec.weights}" if spec.weights else built.description
    code = fingerprint(built.architecture, spec.arguments)
    return Classifier(
        built.network, _overridden(built.preprocessing, spec), description, classes or built.classes, code, ""
    )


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


def _classes(spec: ModelSpec) -> Classes:
    if not isinstance(spec.classes, str):
        return [(name,) for name in spec.classes or ()]
    return [(line.strip(),) for line in read_text(_own_file(spec, spec.classes)).splitlines() if line.strip()]
