"""Classifiers of timm, torchvision and transformers. Importing those takes seconds, which an own model is spared."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import timm
from PIL import Image
from timm.data import ImageNetInfo, infer_imagenet_subset
from torch import nn
from torchvision import models

from perturblab.core.errors import InputError
from perturblab.core.hub import fetch
from perturblab.settings.models import ModelSpec
from perturblab.vision.models.preprocessing import Preprocessing

_EMBEDDING_WIDTHS = {0, 384, 512, 640, 768, 1024, 1152, 1280}
"""What timm lists as `num_classes` for weights that end in features or in a CLIP projection."""


@dataclass(frozen=True)
class Published:
    network: nn.Module
    preprocessing: Preprocessing
    description: str
    architecture: str
    classes: Sequence[tuple[str, ...]] = ()


def build(spec: ModelSpec, class_count: int) -> Published:
    builders = {"timm": _timm, "torchvision": _torchvision, "transformers": _transformers}
    return builders[spec.library](spec, class_count)


def imagenet_classes(class_count: int) -> list[tuple[str, ...]]:
    """The WordNet id, the full description and each synonym, for heads as wide as one of ImageNet's label sets."""
    if not (subset := infer_imagenet_subset({"num_classes": class_count})):
        return []
    info = ImageNetInfo(subset)
    lemmas = info.label_descriptions(as_dict=True)
    return [(wnid, lemmas[wnid], *lemmas[wnid].split(", ")) for wnid in info.label_names()]


def timm_preprocessing(network: Any) -> Preprocessing:
    """Also refuses a network without a head, whose features would pass for logits."""
    if not network.num_classes and isinstance(network.get_classifier(), nn.Identity | tuple | None):
        raise _no_head(network.pretrained_cfg.get("architecture", "this timm network"))
    config = timm.data.resolve_model_data_config(network)
    keys = ("mean", "std", "crop_pct", "crop_mode", "interpolation")
    return Preprocessing(tuple(config["input_size"][1:]), *(config[key] for key in keys))


def _timm(spec: ModelSpec, class_count: int) -> Published:
    name, arguments = spec.source.removeprefix("timm/"), _arguments(spec, class_count)
    if on_hub := ":" in name:
        with _building(spec.source):
            name = f"local-dir:{fetch(*spec.hub_files[0])}"
            width = timm.models._hub.load_model_config_from_path(name.partition(":")[2])[0].get("num_classes")
    elif "." in name and name not in (known := timm.list_pretrained(f"{name.split('.')[0]}.*")):
        raise InputError(f"unknown model {name!r}; timm has {', '.join(known)}") if known else _unknown(spec.source)
    else:
        width = getattr(timm.models.get_pretrained_cfg(name), "num_classes", None)
    # A head of another width than the weights' would be left at random.
    has_no_head = (
        width == 0 or ((not on_hub or ":timm/" in spec.source) and width in _EMBEDDING_WIDTHS) or ".fb_dino" in name
    )
    if not spec.weights and (has_no_head or arguments.get("num_classes", width) != width):
        raise _no_head(spec.source)
    with _building(spec.source):
        for repository, patterns in [] if on_hub else spec.hub_files:
            folder = fetch(repository, patterns)
            path = next(folder / file for file in patterns[0] if (folder / file).is_file())
            arguments = {"pretrained_cfg_overlay": {"file": str(path), "custom_load": False}} | arguments
        network = timm.create_model(name, pretrained=not spec.weights, **arguments)
    config: Any = network.pretrained_cfg
    tagged = ".".join(filter(None, [config["architecture"], config.get("tag")]))
    labels = config.get("label_names") if not spec.weights else None
    classes = [(str(label),) for label in labels] if isinstance(labels, list) else []
    description = f"timm {spec.source if on_hub else tagged}"
    return Published(network, timm_preprocessing(network), description, config["architecture"], classes)


def _torchvision(spec: ModelSpec, class_count: int) -> Published:
    name, _, tag = spec.source.removeprefix("torchvision/").partition(".")
    if name not in models.list_models(models):
        raise _unknown(spec.source)
    published = models.get_model_weights(name).__members__
    if (weights := published.get(tag or "DEFAULT")) is None:
        raise InputError(f"unknown weights {tag!r}; torchvision's {name} has {', '.join(published)}")
    arguments = _arguments(spec, class_count)
    if name in {"inception_v3", "googlenet"}:  # torchvision sets this only when it downloads the weights itself
        arguments = {"transform_input": True} | arguments
    with _building(spec.source):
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
    return Published(network, preprocessing, f"torchvision {name}.{weights.name}", name)


def _transformers(spec: ModelSpec, class_count: int) -> Published:
    from transformers import AutoConfig, AutoImageProcessor, AutoModelForImageClassification

    arguments = ({"num_labels": class_count} if spec.weights and class_count else {}) | spec.arguments
    with _building(spec.source):
        folder = fetch(*spec.hub_files[0])
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False, **arguments)
        preprocessing = _preprocessing_of(AutoImageProcessor.from_pretrained(folder, trust_remote_code=False), folder)
        if spec.weights:
            network = AutoModelForImageClassification.from_config(config, trust_remote_code=False)
        else:
            network, report = AutoModelForImageClassification.from_pretrained(
                folder, config=config, trust_remote_code=False, output_loading_info=True
            )
            if report["missing_keys"]:
                raise _no_head(spec.source)
    labels = [str(label) for _, label in sorted((config.id2label or {}).items())]
    is_imagenet = len(labels) == 1000 and labels[0].startswith("tench")  # whose WordNet ids the repository lacks
    classes = [] if spec.weights or is_imagenet else [(label, *label.split(", ")) for label in labels]
    return Published(network, preprocessing, f"transformers {spec.source}", config.model_type, classes)


def _preprocessing_of(processor: Any, folder: Path) -> Preprocessing:
    """An image processor's steps, as far as they are a resize, a centre crop and a normalisation."""
    size, crop = dict(processor.size), getattr(processor, "do_center_crop", None) and dict(processor.crop_size)
    shortest: Any = size.get("shortest_edge")
    height, width = (
        (crop["height"], crop["width"]) if crop else (size.get(side) or shortest for side in ("height", "width"))
    )
    fraction, mode = height / ((shortest or size["height"]) + 1e-6) if crop else 1.0, "center" if shortest else "squash"
    if crop_pct := getattr(processor, "crop_pct", None):  # ConvNeXt's, which squashes from 384 pixels on
        fraction, mode = (crop_pct, "center") if height < 384 else (1.0, "squash")
    if not (processor.do_rescale and abs(processor.rescale_factor * 255 - 1) < 1e-6) or any(
        getattr(processor, step, False) for step in ("do_flip_channel_order", "include_top", "rescale_offset")
    ):
        raise InputError(
            f"{type(processor).__name__} does more than resize, crop and normalise; describe it as an own model", folder
        )
    mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else ((0.0,) * 3, (1.0,) * 3)
    interpolation = Image.Resampling(int(processor.resample)).name.lower()
    return Preprocessing((height, width), tuple(mean), tuple(std), fraction, mode, interpolation)


def _arguments(spec: ModelSpec, class_count: int) -> dict[str, Any]:
    """Fine-tuned weights have a head as wide as their class list."""
    return ({"num_classes": class_count} if spec.weights and class_count else {}) | spec.arguments


def _unknown(name: str) -> InputError:
    close = get_close_matches(name.rpartition("/")[2], {*models.list_models(models), *timm.list_models()})
    hint = f"; did you mean {' or '.join(close)}?" if close else ""
    return InputError(
        f"unknown model {name!r}: not a name in timm, torchvision or Hugging Face, nor a .yaml file{hint}"
    )


def _no_head(name: str) -> InputError:
    return InputError(
        f"{name} has no trained classifier head, so it gives features and not logits. "
        "Choose weights that were fine-tuned on classes, or give your own as `weights`, with `classes`"
    )


@contextmanager
def _building(name: str) -> Iterator[None]:
    """Turn a failed download into one message."""
    try:
        with redirect_stdout(sys.stderr):  # torchvision announces downloads on stdout
            yield
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot build {name} as an image classifier: {str(error).splitlines()[0]}") from None
    except Exception as error:  # each HTTP client has its own exceptions
        reason = str(error).strip().partition("\n")[0].partition(". ")[0]
        raise InputError(
            f"cannot get the weights of {name} ({type(error).__name__}: {reason}). Check the name and the connection, "
            "or download them elsewhere and name the file as the model's `weights`."
        ) from None
