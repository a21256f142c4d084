"""A guard on disk: names, numbers and arrays. It may come from anyone, so it is never trusted to name code."""

import hashlib
import inspect
import io
import re
from pathlib import Path
from statistics import fmean
from typing import Any
from zipfile import BadZipFile

import numpy as np
from pydantic import Field, JsonValue, PositiveInt, ValidationError

from perturblab.core.errors import InputError
from perturblab.core.files import atomic_path
from perturblab.core.fingerprints import code_digest, fingerprint
from perturblab.settings.base import Section
from perturblab.settings.detect import DETECTORS, Share
from perturblab.vision.data.storage import claim, read_header, write_header

VERSION = 2
FIRST_FUSION = "fusion-1"
"""The detector of every guard of version 1."""
_LEAST_GAIN = 0.2
"""The share of the way from chance to catching every attack that a guard must come."""
_STATE_FILE = re.compile(r"state-[0-9a-f]{16}\.npz")


class Calibration(Section):
    """What guard.json holds. Version 1 ends at `parameters`."""

    detector: str
    model: str
    model_fingerprint: str
    model_sources: list[str]
    """What `--model` was; for a file, its place relative to the guard and then its absolute place."""
    fpr: Share
    images: PositiveInt
    threshold: float
    parameters: list[list[float]]
    """The scale of the detector's signals."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    detector_code: str = ""
    state: JsonValue = None
    state_file: str | None = None
    probe_logits: list[float] = Field(default_factory=list)
    probe_signals: list[float] = Field(default_factory=list)
    """The model's and the detector's answers to one fixed image, which show a change that no digest sees."""
    test: list[dict[str, JsonValue]] = Field(default_factory=list)
    clean_scores: list[float] = Field(default_factory=list)
    clean_signals: list[list[float]] = Field(default_factory=list)
    seen: list[str] = Field(default_factory=list)
    """Short digests of the images that it was fitted on."""

    @property
    def weakness(self) -> str | None:
        """How the guard's last test found it little better than chance, if it did."""
        caught = {line.get("attack"): share for line in self.test if isinstance(share := line.get("detected"), float)}
        if not caught or fmean(caught.values()) >= self.fpr + _LEAST_GAIN * (1 - self.fpr):
            return None
        shares = ", ".join(f"{share:.0%} of {attack}" for attack, share in caught.items())
        return f"this guard is little better than chance: it flags {self.fpr:.0%} of clean images, and {shares}"


def claim_folder(folder: Path) -> dict[str, Any]:
    """Refuse a folder of other files."""
    return claim(folder, "guard", VERSION)


def write_guard(folder: Path, calibration: Calibration, arrays: list[np.ndarray]) -> None:
    """The arrays' file is named by its content, so an earlier guard stays whole until guard.json is replaced."""
    earlier, name = str(claim_folder(folder).get("state_file")), None
    if arrays:
        np.savez(content := io.BytesIO(), *arrays, allow_pickle=False)
        with atomic_path(folder / (name := _state_name(content.getvalue()))) as draft:
            draft.write_bytes(content.getvalue())
    version = 1 if calibration.detector == FIRST_FUSION and not calibration.test else VERSION
    fields = calibration.model_copy(update={"state_file": name}).model_dump(exclude_defaults=True)
    write_header(folder, "guard", fields, version)
    if earlier != name and _STATE_FILE.fullmatch(earlier):
        (folder / earlier).unlink(missing_ok=True)


def write_test(folder: Path, lines: list[dict[str, Any]]) -> None:
    """Replace a stored guard's test, and nothing else."""
    write_header(folder, "guard", read_header(folder, "guard", VERSION) | {"test": lines}, VERSION)


def read_guard(folder: Path) -> tuple[Calibration, list[np.ndarray]]:
    try:
        calibration = Calibration.model_validate(read_header(folder, "guard", VERSION))
        if (name := calibration.state_file) is None:
            return calibration, []
        if _STATE_FILE.fullmatch(name) and _state_name(content := (folder / name).read_bytes()) == name:
            with np.load(io.BytesIO(content), allow_pickle=False) as file:
                return calibration, [file[f"arr_{number}"] for number in range(len(file.files))]
    except (ValidationError, FileNotFoundError, ValueError, KeyError, EOFError, BadZipFile):
        pass
    raise damaged(folder)


def damaged(folder: Path) -> InputError:
    return InputError("this guard is damaged; fit it again", folder)


def detector_code(kind: type) -> str:
    """A digest of the class's module and the local modules that it imports, and likewise for the user's base classes.

    Of a class in a script or a notebook, only its own methods count: the rest may change freely.
    """
    is_built_in = DETECTORS.name_of(kind) in DETECTORS.builtins
    own = [kind] if is_built_in else [base for base in kind.__mro__[:-1] if _is_users(base)]
    return fingerprint(*map(_class_code, own))


def _is_users(kind: type) -> bool:
    return kind.__module__.partition(".")[0] not in ("perturblab", "abc", "typing", "torch")


def _class_code(kind: type) -> Any:
    module = inspect.getmodule(kind)
    if kind.__module__ != "__main__" and getattr(module, "__file__", None):
        return code_digest(module)  # type: ignore[arg-type]
    methods = [member for _, member in sorted(vars(kind).items()) if inspect.isfunction(member)]
    try:
        return [inspect.getsource(method) for method in methods]
    except OSError:  # typed at a prompt; the probe still tells
        return ""


def _state_name(content: bytes) -> str:
    return f"state-{hashlib.sha256(content).hexdigest()[:16]}.npz"
