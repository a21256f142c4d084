"""Fail a stage whose settings or inputs change under it.

DVC hashes a stage's deps and params after its command ends, so it would record such an edit as used, and enter the
result in its run cache. A failed stage is recorded nowhere.
"""

import atexit
import json
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import psutil

from perturblab.core.errors import InputError
from perturblab.core.files import files_under, write_json
from perturblab.core.yaml_files import read_yaml
from perturblab.settings.base import PARAMS
from stages.support.declarations import ABSENT, declaration, value_at
from stages.support.stamps import STAMPS, STATE, outdated

_RUN = STATE / "run.json"
_NAMED_CHANGES = 5


def watch(stage: str) -> None:
    """Refuse to start amid a run whose settings have moved, and check again when the process ends."""
    try:
        params = read_yaml(PARAMS)
        declared = declaration(stage, params)
    except InputError as error:
        sys.exit(f"error: {error}")
    stamps = [dep for dep in declared.deps if dep.is_relative_to(STAMPS) and dep.is_file()]
    files = _file_states(declared.deps)

    def changes() -> Iterator[str]:
        now = read_yaml(PARAMS)
        for key in declared.params:
            yield from setting_changes(value_at(params, key), value_at(now, key), key)
        yield from sorted({name for name, _ in files ^ _file_states(declared.deps)})
        yield from outdated(stamps)

    if stage == "settings":  # the first stage of every run
        write_json(_RUN, {"run": _run_id(), "params": json.loads(json.dumps(params, default=str, skipkeys=True))})
    _stop_if_any(_changes_since_run_began(params), "since this run began")
    _stop_if_any(outdated(stamps), "since the stages `settings` and `inputs` last ran")
    atexit.register(_stop_if_any, changes(), f"while {stage} ran")


def setting_changes(old: Any, new: Any, key: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from setting_changes(old.get(name, ABSENT), new.get(name, ABSENT), f"{key}.{name}".lstrip("."))
    elif old != new:
        yield f"{key} ({old} → {new})"


def _changes_since_run_began(params: dict[str, Any]) -> Iterator[str]:
    """Between two stages, an edit would leave each record true, but the run's results would mix two settings."""
    begun = json.loads(_RUN.read_bytes()) if _RUN.is_file() else {}
    if begun.get("run") == _run_id():
        yield from setting_changes(begun["params"], params)


def _run_id() -> str:
    """The flow names its runs. The stages of one `dvc repro` descend from one process, often through a shell."""
    if named := os.environ.get("PERTURBLAB_RUN"):
        return named
    dvc = next(parent for parent in psutil.Process().parents() if "DVC_STAGE" not in parent.environ())
    return str(dvc.pid)


def _file_states(deps: Iterable[Path]) -> set[tuple[str, tuple[int, int]]]:
    """By time rather than content, which also shows an edit that was taken back."""
    stats = ((file, file.stat()) for dep in deps for file in files_under(dep))
    return {(str(file), (stat.st_size, stat.st_mtime_ns)) for file, stat in stats}


def _stop_if_any(changes: Iterable[str], when: str) -> None:
    try:
        found = list(changes)
    except (InputError, OSError) as error:
        found = [str(error)]
    if found:
        more = f" and {len(found) - _NAMED_CHANGES} more" if len(found) > _NAMED_CHANGES else ""
        message = f"error: changed {when}: {', '.join(found[:_NAMED_CHANGES])}{more}; run the pipeline again"
        sys.stdout.flush()
        print(message, file=sys.stderr, flush=True)
        os._exit(1)  # at exit, no exception can set the status
