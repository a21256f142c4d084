"""What the stored sets share: a versioned header, and digests of their inputs."""

import hashlib
import json
from pathlib import Path
from typing import Any

from perturblab.core.errors import InputError
from perturblab.core.files import write_json

VERSION = 1


def write_header(folder: Path, kind: str, fields: dict[str, Any]) -> None:
    write_json(folder / f"{kind}.json", {"format": f"perturblab-{kind}", "version": VERSION, **fields})


def read_header(folder: Path, kind: str) -> dict[str, Any]:
    path = folder / f"{kind}.json"
    try:
        header = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        header = None
    if not isinstance(header, dict) or header.pop("format", None) != f"perturblab-{kind}":
        raise InputError(f"not a folder that perturblab wrote: it has no valid {path.name}", folder)
    if (version := header.pop("version", None)) != VERSION:
        raise InputError(f"format version {version}, where this perturblab reads {VERSION}; upgrade it", path)
    return header


def claim(folder: Path, kind: str) -> dict[str, Any]:
    """The header of a folder that is about to be written; empty if it is new. A folder of other files is refused."""
    if not folder.exists() or (folder.is_dir() and all(path.name.startswith(".partial-") for path in folder.iterdir())):
        return {}
    return read_header(folder, kind)


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()
