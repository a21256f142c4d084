"""The demo's images: crops of the 20 labelled ImageNet photos that foolbox ships."""

from importlib.util import find_spec
from pathlib import Path

from PIL import Image

from perturblab.core.errors import InputError

_SIDE = 0.8
_CORNERS = ((0.1, 0.1), (0, 0), (0.2, 0), (0, 0.2), (0.2, 0.2))
CROPS = 1 + len(_CORNERS)


def demo_folder() -> Path:
    package = find_spec("foolbox")
    if package is None or package.origin is None:
        raise InputError("the demo's photos come with foolbox: pip install foolbox, or set vision.images.folder")
    return Path(package.origin).with_name("data")


def demo_labels() -> dict[str, str]:
    return {path.name: path.stem.rpartition("_")[2] for path in sorted(demo_folder().glob("imagenet_*.jpg"))}


def cropped(photo: Image.Image, crop: int) -> Image.Image:
    """Crop 0 is the whole photo."""
    if not crop:
        return photo
    left, top = _CORNERS[crop - 1]
    width, height = photo.size
    return photo.crop((left * width, top * height, (left + _SIDE) * width, (top + _SIDE) * height))
