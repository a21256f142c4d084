"""Classifiers that timm and torchvision publish. Importing those takes seconds, which an own model is spared."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import timm
from huggingface_hub import snapshot_download, try_to_load_from_cache
from timm.data import ImageNetInfo, infer_imagenet_subset
from torch import nn
from torchvision import models

from perturblab.core.errors import InputError
from perturblab.settings.vision import ModelSpec
from perturblab.vision.models.preprocessing import Preprocessing

_HUB_FILE = "model.safetensors"


def build(spec: ModelSpec, class_count: int) -> tuple[nn.Module, Preprocessing, str]:
    """The network, its preprocessing and its description."""
    return (_torchvision if _is_torchvision(spec.source) else _timm)(spec, class_count)


def imagenet_classes(class_count: int) -> list[tuple[str, ...]]:
    """The WordNet id, the full description and each synonym, for heads as wide as one of ImageNet's label sets."""
    if not (subset := infer_imagenet_subset({"num_classes": class_count})):
        return []
    info = ImageNetInfo(subset)
    lemmas = info.label_descriptions(as_dict=True)
    return [(wnid, lemmas[wnid], *lemmas[wnid].split(", ")) for wnid in info.label_names()]


def _is_torchvision(name: str) -> bool:
    return name.startswith("torchvision/") or not (":" in name or timm.is_model(name.removeprefix("timm/")))


def _timm(spec: ModelSpec, class_count: int) -> tuple[nn.Module, Preprocessing, str]:
    name = spec.source.removeprefix("timm/")
    if "." in name and ":" not in name and name not in (known := timm.list_pretrained(f"{name.split('.')[0]}.*")):
        raise InputError(f"unknown model {name!r}; timm has {', '.join(known)}")
    with _downloading(spec.source):
        arguments = _arguments(spec, class_count)
        entry = None if spec.weights or ":" in name else timm.models.get_pretrained_cfg(name)
        if entry and entry.hf_hub_id and not entry.hf_hub_filename and (path := _hub_file(entry.hf_hub_id)):
            arguments = {"pretrained_cfg_overlay": {"file": str(path), "custom_load": False}} | arguments
        network = timm.create_model(name, pretrained=not spec.weights, **arguments)
    config = timm.data.resolve_model_data_config(network)
    preprocessing = Preprocessing(
        tuple(config["input_size"][1:]),
        *(config[key] for key in ("mean", "std", "crop_pct", "crop_mode", "interpolation")),
    )
    published: Any = network.pretrained_cfg
    tagged = ".".join(filter(None, [published["architecture"], published.get("tag")]))
    return network, preprocessing, f"timm {name if ':' in name else tagged}"


def _torchvision(spec: ModelSpec, class_count: int) -> tuple[nn.Module, Preprocessing, str]:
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
    with _downloading(spec.source):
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
    return network, preprocessing, f"torchvision {name}.{weights.name}"


def _arguments(spec: ModelSpec, class_count: int) -> dict[str, Any]:
    """Fine-tuned weights have a head as wide as their class list."""
    return ({"num_classes": class_count} if spec.weights and class_count else {}) | spec.arguments


@contextmanager
def _downloading(name: str) -> Iterator[None]:
    """Turn a failed download into one message."""
    try:
        with redirect_stdout(sys.stderr):  # torchvision announces downloads on stdout
            yield
    except TypeError as error:
        raise InputError(f"cannot build {name} with these arguments: {error}") from None
    except Exception as error:  # each HTTP client has its own exceptions
        reason = str(error).strip().partition("\n")[0].partition(". ")[0]
        raise InputError(
            f"cannot get the weights of {name} ({type(error).__name__}: {reason}). Check the name and the connection, "
            "or download them elsewhere and name the file as the model's `weights`."
        ) from None


def _hub_file(repository: str) -> Path | None:
    """A hub repository's safetensors file, if it has one.

    timm would ask the hub even for cached weights, and retry for a minute when there is no connection.
    """
    if isinstance(cached := try_to_load_from_cache(repository, _HUB_FILE), str):
        return Path(cached)
    path = Path(snapshot_download(repository, allow_patterns=[_HUB_FILE]), _HUB_FILE)
    return path if path.is_file() else None
