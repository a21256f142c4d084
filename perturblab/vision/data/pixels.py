"""Find image files, and read them as they are meant to be seen."""

import os
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from perturblab.core.errors import InputError

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm", ".avif"}
)
MAX_ASPECT = 100

# Named, because Pillow would otherwise try every format, and hands some to outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "PPM", "AVIF")


def find_images(folder: Path) -> list[Path]:
    """Every image file under a folder, sorted. Hidden files are passed over, and linked folders followed once."""
    if not folder.is_dir():
        raise InputError("no such folder", folder)
    found: list[Path] = []
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := Path(parent).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        found += (Path(parent, name) for name in names if name[0] != "." and Path(name).suffix.lower() in SUFFIXES)
    return sorted(found)


def read_image(path: Path) -> Image.Image:
    """An upright 8-bit RGB image, on white where it was transparent. Raises InputError for a broken file."""
    if not path.is_file():
        raise InputError("no such file", path)
    try:
        with Image.open(path, formats=_FORMATS) as image:
            if max(image.size) > MAX_ASPECT * min(image.size):
                raise ValueError(f"one side is over {MAX_ASPECT} times the other")
            return as_rgb(ImageOps.exif_transpose(image))
    except Image.UnidentifiedImageError:
        raise InputError("not a readable image", path) from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"not a readable image ({error})", path) from None


def as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips these at 255
        white = 1 if image.mode == "F" else 65535
        values = np.asarray(image)
        if not (values.min() >= 0 and values.max() <= white):
            raise ValueError(f"its values are outside 0 to {white}")
        image = Image.fromarray(np.rint(values / white * 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
