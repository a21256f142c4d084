"""Find image files, and read them as they are meant to be seen."""

import io
import logging
import os
from pathlib import Path, PurePath
from typing import BinaryIO, NoReturn

import numpy as np
import pi_heif
from PIL import Image, ImageOps

from perturblab.core.errors import InputError
from perturblab.vision.data.storage import is_output

logger = logging.getLogger(__name__)

# Named, because Pillow would otherwise try every format, and hands some to outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "PPM", "AVIF")
_READ = ".jpg .jpeg .jpe .jfif .png .bmp .gif .webp .tif .tiff .ppm .pgm .pbm .avif .heic .heif .hif"
# Most raw files would open as TIFF, and give their thumbnail.
_NOT_READ = ".arw .cr2 .cr3 .dng .nef .orf .pef .raf .rw2 .srw .dcm .exr .hdr .ico .j2k .jp2 .jxl .psd .svg .tga"
SUFFIXES = frozenset(f"{_READ} {_NOT_READ}".split())
MAX_ASPECT = 100

_BITS_PER_SAMPLE, _MAX_SAMPLE_VALUE = 258, 281
_NEAR_BLACK = 16
_BROKEN = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, Image.DecompressionBombError)


def find_images(folder: Path, *, outputs: bool = True) -> list[Path]:
    """Every file under a folder that is an image by its suffix or its content, and every broken link, sorted.

    Hidden files are passed over, and linked folders followed once. Without `outputs`, so are the folders that
    perturblab wrote: they hold no clean images.
    """
    if not folder.is_dir():
        raise InputError("no such folder", folder)

    def refuse(error: OSError) -> NoReturn:
        raise InputError(f"cannot be read ({error.strerror})", error.filename)

    found: list[Path] = []
    seen = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := Path(parent).resolve()) in seen:
            folders.clear()
        elif not outputs and is_output(Path(parent), names):
            logger.info("left out %s, which perturblab wrote", printable(parent))
            folders.clear()
        else:
            seen.add(real)
            folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
            found += filter(_is_image, (Path(parent, name) for name in names if name[0] != "."))
    return sorted(found)


def printable(path: str | PurePath) -> str:
    """A path as text. Archives made on Chinese Windows unpack to names in GBK, which are not valid text as they are."""

    def decoded(part: bytes) -> str:
        try:
            return part.decode()
        except UnicodeDecodeError:
            return part.decode("gb18030", "backslashreplace")

    return "/".join(map(decoded, os.fsencode(path).split(b"/")))


def read_image(source: str | Path | BinaryIO) -> Image.Image:
    """An upright 8-bit RGB image, on white where it was transparent. Raises InputError for a broken file."""
    if not isinstance(source, str | Path):
        return _decoded(io.BytesIO(source.read()), "the image")
    path, name = Path(source), printable(source)
    if not path.is_file():
        raise InputError("a link to nothing" if path.is_symlink() else "no such file", name)
    if (suffix := path.suffix.lower()) in _NOT_READ.split():
        raise InputError(f"{suffix} images are not read; save it as PNG or JPEG", name)
    try:
        with path.open("rb") as file:
            return _decoded(file, name)
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror})", name) from None


def as_rgb(image: Image.Image, white: int | None = None) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips these at 255
        image = _eight_bit(np.asarray(image), white)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def to_image(pixels: np.ndarray) -> Image.Image:
    """From uint8 (C, H, W), with one channel or three."""
    return Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))


def _decoded(file: BinaryIO, name: str) -> Image.Image:
    try:
        image = _open(file)
        if max(image.size) > MAX_ASPECT * min(image.size):
            raise ValueError(f"one side is over {MAX_ASPECT} times the other")
        is_deep_colour = image.mode.startswith("RGB") and ";16" in str(getattr(image, "tile", ""))
        rgb = as_rgb(ImageOps.exif_transpose(image), white := _declared_white(image))
        if is_deep_colour and (white or np.asarray(rgb).max() < _NEAR_BLACK):  # Pillow keeps only the upper byte
            import cv2

            file.seek(0)
            values = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
            return rgb if values is None else _eight_bit(values[..., ::-1], white)
    except Image.UnidentifiedImageError:
        raise InputError("not a readable image", name) from None
    except _BROKEN as error:
        raise InputError(f"not a readable image ({str(error).strip()})", name) from None
    return rgb


def _is_image(path: Path) -> bool:
    if path.suffix.lower() in SUFFIXES or not path.exists():
        return True
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            if _is_heif(file):
                return True
            try:
                return bool(Image.open(file, formats=_FORMATS))
            except Image.UnidentifiedImageError:
                return False
            except _BROKEN:
                file.seek(0)
                return b"\0" in file.read(1024)  # a text that starts with "P1" or "BM" is no broken image
    except OSError:  # it may be an image, and reading it will say why it cannot be opened
        return True


def _open(file: BinaryIO) -> Image.Image:
    if not _is_heif(file):
        return Image.open(file, formats=_FORMATS)
    heif = pi_heif.open_heif(file)  # registering it instead would change Pillow for the whole process
    if heif.size[0] * heif.size[1] > 2 * (Image.MAX_IMAGE_PIXELS or np.inf):
        raise ValueError("it has too many pixels")
    return Image.frombytes(heif.mode, heif.size, heif.data, "raw", heif.mode, heif.stride)


def _is_heif(file: BinaryIO) -> bool:
    start = file.read(64)
    file.seek(0)
    return b"avi" not in start and pi_heif.is_supported(start)  # AVIF shares the container, and is Pillow's


def _declared_white(image: Image.Image) -> int | None:
    """A TIFF file may say that it uses fewer bits than it stores."""
    tags = getattr(image, "tag_v2", {})
    white = min(np.max(tags.get(_MAX_SAMPLE_VALUE, 65535)), 2 ** int(np.max(tags.get(_BITS_PER_SAMPLE, 16))) - 1)
    return int(white) if white in (1023, 4095, 16383) else None


def _eight_bit(values: np.ndarray, white: int | None) -> Image.Image:
    """Wide samples often hold narrow values, so white is the first usual one that the values fit."""
    low, high = values.min(), values.max()
    whites = [white] if white else [1, 255, 65535] if values.dtype.kind == "f" else [255, 65535]
    if not (low >= 0 and high <= whites[-1]):
        raise ValueError(f"its values are outside 0 to {whites[-1]}")
    white = next(white for white in whites if high <= white)
    if white != whites[0] and high < white * _NEAR_BLACK / 255:
        raise ValueError(f"its values end at {high:g}, which leaves open what white is; scale them to 255 or 65535")
    return Image.fromarray(np.rint(values / white * 255).astype(np.uint8))
