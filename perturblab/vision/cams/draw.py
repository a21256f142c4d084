"""Draw a map over its image."""

from pathlib import Path
from typing import Any

import cv2
from PIL import Image
from torch import Tensor

from perturblab.core.errors import InputError
from perturblab.core.files import atomic_path
from perturblab.settings.detect import CamName
from perturblab.vision.cams.layers import resolution_layers
from perturblab.vision.cams.lookup import build_cam
from perturblab.vision.data.classes import ClassNames
from perturblab.vision.data.pair_set import as_bytes
from perturblab.vision.data.pixels import printable, read_image, to_image
from perturblab.vision.models.classifier import Classifier

_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp")


def draw_cam(
    model: Classifier, image: Path, out: Path, method: CamName, label: str | None, layer: str | None, exact: bool
) -> dict[str, Any]:
    """Write the picture, and say what it shows."""
    if out.suffix.lower() not in _SUFFIXES or out.is_dir():
        raise InputError(f"the picture's name must end in one of {', '.join(_SUFFIXES)}", out)
    images = model.pixels(model.preprocessing(read_image(image))[None])
    probabilities = model.logits(images)[0].softmax(0)
    cam, predicted = build_cam(model, method, layer or resolution_layers(model)[-1], exact), int(probabilities.argmax())
    try:
        cam.label = shown = predicted if label is None else ClassNames(model.classes, model.class_count).index(label)
    except ValueError as error:
        raise InputError(f"--class: {error}") from None
    values = cam(images)[0, 0]
    with atomic_path(out) as draft:
        overlay(as_picture(images[0]), values, Image.Resampling.BILINEAR).save(draft)
    return {
        "path": printable(out),
        "label": shown,
        "name": model.class_names[shown] if model.classes else None,
        "probability": float(probabilities[shown]),
        "predicted": predicted,
        "method": method,
        "layer": cam.layer,
        "map_size": list(values.shape),
        "sampled": cam.sampled,
    }


def as_picture(image: Tensor) -> Image.Image:
    return to_image(as_bytes(image.numpy(force=True))).convert("RGB")


def overlay(picture: Image.Image, values: Tensor, resample: int = Image.Resampling.NEAREST) -> Image.Image:
    """`values` (h, w) in [0, 1] run from blue to red."""
    heat = cv2.applyColorMap(as_bytes(values.numpy(force=True)), cv2.COLORMAP_TURBO)[..., ::-1]
    return Image.blend(picture, Image.fromarray(heat).resize(picture.size, resample), 0.6)
