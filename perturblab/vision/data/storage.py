"""What the stored sets share: a versioned header, and a way to be replaced that spares the user's own files."""

import json
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from perturblab.core.errors import InputError
from perturblab.core.files import write_json
from perturblab.core.versions import check_version

VERSION = 1
_LITTER = (".partial-", ".DS_Store")


def write_header(folder: Path, kind: str, fields: dict[str, Any], version: int = VERSION) -> None:
    write_json(folder / f"{kind}.json", {"format": f"perturblab-{kind}", "version": version, **fields})


def read_header(folder: Path, kind: str, newest: int = VERSION) -> dict[str, Any]:
    if (header := _header(path := folder / f"{kind}.json")) is None:
        raise InputError(f"not a folder that perturblab wrote: it has no valid {path.name}", folder)
    check_version(header.pop("version", None), newest, path)
    return header


def claim(folder: Path, kind: str, newest: int = VERSION) -> dict[str, Any]:
    """The header of a folder that is about to be written; empty if it is new. A folder of other files is refused."""
    if not folder.exists() or (folder.is_dir() and all(path.name.startswith(_LITTER) for path in folder.iterdir())):
        return {}
    return read_header(folder, kind, newest)


def is_output(folder: Path, names: Iterable[str]) -> bool:
    """Whether one of these files of a folder is a header."""
    headers = (folder / name for name in names if name.endswith(".json") and name[:-5].isalpha())
    return any(_header(path) is not None for path in headers)


@contextmanager
def replacing(folder: Path, kind: str, earlier: Iterable[str]) -> Iterator[Path]:
    """Yield a scratch folder to write a set in. Its files then take the place of the `earlier` ones, and of no others.

    While they move, the header says so, and lists the files of both sets.
    """
    with tempfile.TemporaryDirectory(dir=_made(folder.absolute().parent), prefix=".partial-") as scratch:
        yield (draft := Path(scratch))
        header, old = f"{kind}.json", set(earlier)
        new = {path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file()} - {header}
        if taken := [name for name in sorted(new - old) if (folder / name).exists()]:
            raise InputError("perturblab did not write this file; move it, or choose another folder", folder / taken[0])
        write_header(folder, kind, {"unfinished": True, "files": sorted(old | new)})
        remove_files(folder, old)
        for name in [*new, header]:
            _made((folder / name).parent)
            shutil.move(draft / name, folder / name)


def remove_files(folder: Path, names: Iterable[str]) -> None:
    """Remove files that a header lists, and the folders inside that this empties."""
    inside = [folder / name for name in names if not Path(name).is_absolute() and ".." not in Path(name).parts]
    for path in inside:
        path.unlink(missing_ok=True)
    for parent in {path.parent for path in inside} - {folder}:
        with suppress(OSError):
            parent.rmdir()


class Scratch:
    """A temporary folder that lasts as long as something holds this object."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="perturblab-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


def load_array(path: Path) -> np.ndarray:
    try:
        return np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError, FileNotFoundError):
        raise InputError("missing or damaged; delete the set's folder and make it again", path) from None


def _made(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _header(path: Path) -> dict[str, Any] | None:
    try:
        with path.open("rb") as file:
            header = json.loads(start + file.read()) if b"perturblab-" in (start := file.read(4096)) else None
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
        return None
    return header if isinstance(header, dict) and header.pop("format", None) == f"perturblab-{path.stem}" else None
