"""The file in which one stage of the evaluation leaves arrays for the next."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from perturblab.core.errors import InputError
from perturblab.core.files import atomic_path

VERSION = 1


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with atomic_path(path) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, version=VERSION, **arrays)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
    except (FileNotFoundError, ValueError, EOFError, BadZipFile):
        raise InputError("missing or damaged; run the stage that writes it", path) from None
    if (version := arrays.pop("version", None)) != VERSION:
        raise InputError(f"format version {version}, where this perturblab reads {VERSION}; upgrade it", path)
    return arrays


def findings_path(folder: Path, attack: str) -> Path:
    """Where a model's folder of scores holds those of one attack."""
    return folder / f"attack-{attack}.npz"
