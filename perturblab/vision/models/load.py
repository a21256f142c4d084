"""Load a classifier by its timm name, its torchvision name or its import path."""

import dataclasses
import importlib
import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import timm
import torch
from pydantic import ValidationError
from ruamel.yaml import YAML, YAMLError
from timm.data import ImageNetInfo, infer_imagenet_subset
from torch import nn
from torchvision import models

from perturblab.core.errors import InputError
from perturblab.settings.vision import ModelSpec
from perturblab.vision.models.allocator import keep_freed_memory
from perturblab.vision.models.classifier import Classifier
from perturblab.vision.models.preprocessing import Preprocessing
from perturblab.vision.models.weights import downloading, hub_file, load_weights

Classes = list[tuple[str, ...]]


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
    build = _own if spec.is_import_path else _torchvision if _is_torchvision(spec.source) else _timm
    network, preprocessing, description, code = build(spec, len(classes))
    if spec.weights:
        load_weights(network, _own_file(spec, spec.weights))
        description = f"{spec.source} with {spec.weights}"
    classifier = Classifier(network, _overridden(preprocessing, spec), description, classes, code)
    classifier.classes = classes or _imagenet_classes(classifier.class_count)
    if torch.device(device).type == "cuda":
        # TF32 moves logits by more than the margin of a minimal adversarial example.
        torch.backends.cudnn.allow_tf32 = False
    else:
        keep_freed_memory()
    return classifier.to(device)


def _is_torchvision(name: str) -> bool:
    return name.startswith("torchvision/") or not (":" in name or timm.is_model(name.removeprefix("timm/")))


def _timm(spec: ModelSpec, class_count: int) -> tuple[nn.Module, Preprocessing, str, str]:
    name = spec.source.removeprefix("timm/")
    if "." in name and ":" not in name and name not in (known := timm.list_pretrained(f"{name.split('.')[0]}.*")):
        raise InputError(f"unknown model {name!r}; timm has {', '.join(known)}")
    with downloading(spec.source):
        arguments = _arguments(spec, class_count)
        entry = None if spec.weights or ":" in name else timm.models.get_pretrained_cfg(name)
        if entry and entry.hf_hub_id and not entry.hf_hub_filename and (path := hub_file(entry.hf_hub_id)):
            arguments = {"pretrained_cfg_overlay": {"file": str(path), "custom_load": False}} | arguments
        network = timm.create_model(name, pretrained=not spec.weights, **arguments)
    config = timm.data.resolve_model_data_config(network)
    preprocessing = Preprocessing(
        tuple(config["input_size"][1:]),
        *(config[key] for key in ("mean", "std", "crop_pct", "crop_mode", "interpolation")),
    )
    published: Any = network.pretrained_cfg
    tagged = ".".join(filter(None, [published["architecture"], published.get("tag")]))
    return network, preprocessing, f"timm {name if ':' in name else tagged}", ""


def _torchvision(spec: ModelSpec, class_count: int) -> tuple[nn.Module, Preprocessing, str, str]:
    name, _, tag = spec.source.removeprefix("torchvision/").partition(".")
    known = models.list_models(models)
    if name not in known:
        close = get_close_matches(name, {*known, *timm.list_models()})
        hint = f"; did you mean {' or '.join(close)}?" if close else ""
        raise InputError(f"unknown model {spec.source!r}: not a timm name, a torchvision name or a .yaml file{hint}")
    published = models.get_model_weights(name).__members__
    if (weights := published.get(tag or "DEFAULT")) is None:
        raise InputError(f"unknown weights {tag!r}; torchvision's {name} has {', '.join(published)}")
    arguments = _arguments(spec, class_count)
    if name in {"inception_v3", "googlenet"}:  # torchvision sets this only when it downloads the weights itself
        arguments = {"transform_input": True} | arguments
    with downloading(spec.source):
        network = models.get_model(name, weights=None if spec.weights else weights, **arguments)
    preset = weights.transforms()
    side = preset.crop_size[0]
    preprocessing = Preprocessing(
        (side, side),
        tuple(preset.mean),
        tuple(preset.std),
        side / (preset.resize_size[0] + 1e-6),  # the resized side is rounded down
        interpolation=preset.interpolation.value,
    )
    return network, preprocessing, f"torchvision {name}.{weights.name}", ""


def _own(spec: ModelSpec, _class_count: int) -> tuple[nn.Module, Preprocessing, str, str]:
    module_name, _, attribute = spec.source.rpartition(":")
    try:
        with _importable(spec.files):
            module = importlib.import_module(module_name.removesuffix(".py").replace("/", "."))
            network = getattr(module, attribute)(**spec.arguments)
    except Exception as error:  # the user's code may raise anything
        raise InputError(f"cannot build {spec.source}: {type(error).__name__}: {error}", spec.files) from error
    if not isinstance(network, nn.Module):
        raise InputError(f"{spec.source} must return a torch.nn.Module, not a {type(network).__name__}")
    return network, Preprocessing((0, 0)), spec.source, f"{spec.arguments}{inspect.getsource(module)}"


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


def _arguments(spec: ModelSpec, class_count: int) -> dict[str, Any]:
    """Fine-tuned weights have a head as wide as their class list."""
    return ({"num_classes": class_count} if spec.weights and class_count else {}) | spec.arguments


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


def _imagenet_classes(class_count: int) -> Classes:
    """The WordNet id, the full description and each synonym, for heads as wide as one of ImageNet's label sets."""
    if not (subset := infer_imagenet_subset({"num_classes": class_count})):
        return []
    info = ImageNetInfo(subset)
    lemmas = info.label_descriptions(as_dict=True)
    return [(wnid, lemmas[wnid], *lemmas[wnid].split(", ")) for wnid in info.label_names()]
