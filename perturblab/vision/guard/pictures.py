"""From whatever a service holds to a model's pixels."""

import io
import os
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from perturblab.core.errors import InputError
from perturblab.vision.data.pair_set import as_bytes
from perturblab.vision.data.pixels import as_rgb, read_image
from perturblab.vision.models.preprocessing import Preprocessing

Picture = str | os.PathLike | bytes | BinaryIO | Image.Image | np.ndarray | Tensor
"""A file's path, bytes or open stream; a PIL image; or pixels of any size, shaped (C, H, W), (H, W, C) or (H, W)."""

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)[:, None, None]


def as_pictures(images: Picture | Iterable[Picture], channels: int) -> Iterable[Picture]:
    """One picture as a list of one; a list or a batch as it is."""
    if isinstance(images, np.ndarray | Tensor):
        if images.ndim == 3 and channels == 1 and len(images) == 3:
            raise InputError("pixels shaped (3, H, W) may be one image or three; pass a list, or (3, 1, H, W)")
        is_batch = images.ndim > 3 or (images.ndim == 3 and len(images) not in (1, 3) and images.shape[2] > 4)
        return list(images) if is_batch else [images]
    is_one = isinstance(images, str | os.PathLike | bytes | bytearray | memoryview | Image.Image)
    return [images] if is_one or hasattr(images, "read") else images  # type: ignore[list-item, return-value]


def read_pixels(picture: Picture, preprocessing: Preprocessing) -> np.ndarray:
    """(C, H, W) as the model takes it: uint8, or float32 if it came as floats of the input size."""
    if isinstance(picture, np.ndarray | Tensor):
        pixels = _channels_first(picture)
        if pixels.dtype != np.uint8 and pixels.shape[1:] == preprocessing.size and len(pixels) in (1, 3):
            if len(pixels) > preprocessing.channels:  # kept as floats: rounding would undo a minimal attack
                pixels = (pixels * _LUMA).sum(0, keepdims=True)
            return np.ascontiguousarray(np.broadcast_to(pixels, (preprocessing.channels, *preprocessing.size)))
        picture = Image.fromarray(as_bytes(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0)))
    if isinstance(picture, Image.Image):
        try:
            image = as_rgb(ImageOps.exif_transpose(picture))
        except (OSError, ValueError) as error:
            raise InputError(f"not a readable image ({error})") from None
    elif isinstance(picture, str | os.PathLike):
        image = read_image(Path(picture))
    elif isinstance(picture, bytes | bytearray | memoryview):
        image = read_image(io.BytesIO(picture))
    elif hasattr(picture, "read") and not isinstance(picture, io.TextIOBase):
        image = read_image(picture)
    else:
        raise InputError(f"expected a path, bytes, a binary file, a PIL image or pixels; got {type(picture).__name__}")
    return np.ascontiguousarray(preprocessing(image))


def _channels_first(picture: np.ndarray | Tensor) -> np.ndarray:
    if isinstance(picture, Tensor):
        picture = (picture.float() if picture.is_floating_point() else picture).numpy(force=True)
    pixels = picture[None] if picture.ndim == 2 else picture
    if pixels.ndim == 3 and len(pixels) not in (1, 3):
        pixels = np.moveaxis(pixels, 2, 0)
    if pixels.ndim != 3 or len(pixels) not in (1, 3, 4) or not pixels.size:
        raise InputError(
            f"expected the pixels of one image, shaped (C, H, W), (H, W, C) or (H, W); got {picture.shape}"
        )
    if pixels.dtype == np.uint8:
        return pixels
    if not (pixels.dtype.kind == "f" and pixels.min() >= 0 and pixels.max() <= 1):
        raise InputError("pixels must be uint8, or floats in [0, 1] that are not yet normalised")
    return pixels.astype(np.float32)


def as_batch(pixels: Iterable[np.ndarray], device: torch.device) -> Tensor:
    tensors = (torch.tensor(one) for one in pixels)
    return torch.stack([one / 255 if one.dtype == torch.uint8 else one for one in tensors]).to(device)
