"""Check files and folders, so that each file gets a verdict or a message."""

import logging
import mimetypes
from collections.abc import Iterator
from pathlib import Path

from perturblab.core.console import progress
from perturblab.core.errors import InputError
from perturblab.core.files import files_under
from perturblab.vision.data.pixels import find_images, printable, read_image
from perturblab.vision.guard.guard import Guard, Verdict

logger = logging.getLogger(__name__)

_NAMED = 10


def files_to_check(path: Path) -> list[Path]:
    """A file, or all under a folder that may be an image, hidden or not. The other files are named in a warning."""
    if not path.is_dir():
        if not path.is_file():
            raise InputError("no such file or folder", printable(path))
        return [path]
    images, others = set(find_images(path)), []
    seen = {file.resolve() for file in images}
    for file in sorted(files_under(path, follow_links=True)):
        if file.resolve() in seen:
            continue
        if _may_be_image(file, path):
            images.add(file)
        else:
            others.append(printable(file))
    if others:
        more = f" and {len(others) - _NAMED} more" * (len(others) > _NAMED)
        logger.warning("not images, so not checked: %s%s", ", ".join(others[:_NAMED]), more)
    if not images:
        raise InputError("holds no images", printable(path))
    return sorted(images)


def check_files(guard: Guard, files: list[Path]) -> Iterator[tuple[Path, Verdict]]:
    """A file that cannot be read is logged as an error, and left out."""
    size = guard.model.batch_size
    for start in progress(range(0, len(files), size), "checking"):
        read = []
        for file in files[start : start + size]:
            try:
                read.append((file, guard.read(file)))
            except InputError as error:
                logger.error("%s", error)
        yield from zip((file for file, _ in read), guard.check([pixels for _, pixels in read]), strict=True)


def _may_be_image(file: Path, folder: Path) -> bool:
    """A hidden file is one if it reads as one; any other, if it is named like one in a format that is not read."""
    if not any(part.startswith((".", "__MACOSX")) for part in file.relative_to(folder).parts):
        return (mimetypes.guess_type(f"file{file.suffix}")[0] or "").startswith("image/")
    try:
        read_image(file)
    except InputError:
        return False
    return True
