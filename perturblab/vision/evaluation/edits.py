"""Harmless edits: what cameras, editors and web sites do to a picture. A detector should let them pass."""

import io
import zlib
from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image, ImageFilter

Edit = Callable[[Image.Image, np.random.Generator], Image.Image]


def _noise(sigma: float, image: Image.Image, rng: np.random.Generator) -> Image.Image:
    pixels = np.asarray(image)
    return Image.fromarray(np.rint(pixels + rng.normal(0, sigma, pixels.shape)).clip(0, 255).astype(np.uint8))


def _jpeg(image: Image.Image, _rng: np.random.Generator) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=75)
    return Image.open(file)


def _resize(image: Image.Image, _rng: np.random.Generator) -> Image.Image:
    smaller = image.resize((max(1, image.width * 3 // 4), max(1, image.height * 3 // 4)), Image.Resampling.BICUBIC)
    return smaller.resize(image.size, Image.Resampling.BICUBIC)


def _palette(image: Image.Image, _rng: np.random.Generator) -> Image.Image:
    colours = image.convert("RGB")
    return colours.quantize(palette=colours.quantize(256 if image.mode == "RGB" else 16))


EDITS: dict[str, Edit] = {
    "noise_2": partial(_noise, 2),
    "noise_5": partial(_noise, 5),
    "jpeg_75": _jpeg,
    "resize": _resize,
    "blur": lambda image, _rng: image.filter(ImageFilter.GaussianBlur(1)),
    "palette": _palette,
    "web_palette": lambda image, _rng: image.convert("RGB").convert("P"),
}
"""Gaussian noise of σ = 2 and 5 levels; JPEG at quality 75; to 3/4 of the size and back; a Gaussian blur of 1 pixel;
dithering to the image's own 256 colours (16 greys), and to the 216 web colours."""


def edit_images(name: str, images: np.ndarray, seed: int = 0) -> np.ndarray:
    """uint8 (N, C, H, W) in and out. Noise is seeded by the pixels."""
    edited = np.empty(images.shape, np.uint8)
    for row, pixels in zip(edited, images, strict=True):
        image = Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))
        changed = EDITS[name](image, np.random.default_rng([seed, zlib.crc32(pixels.tobytes())]))
        row[:] = np.atleast_3d(np.asarray(changed.convert(image.mode))).transpose(2, 0, 1)
    return edited
