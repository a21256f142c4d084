"""The stages and their edges, as DVC reads them from dvc.yaml. The one module that uses DVC's internal API."""

import json
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from dvc.exceptions import DvcException
from dvc.lock import LockError
from dvc.repo import Repo
from dvc.repo.experiments.refs import ExpRefInfo
from dvc.utils.serialize import load_yaml, modify_yaml

from perturblab.core.errors import InputError

LOCK_FILE = Path("dvc.lock")
BUSY_SECONDS = 2
"""Between tries at what a `dvc repro` of the user's holds: DVC's locks on files never wait."""

_ONE_THREAD = threading.Lock()


@dataclass(frozen=True)
class Stage:
    name: str
    desc: str
    command: str | list[str]
    upstream: tuple[str, ...]
    deps: tuple[Path, ...]
    outs: tuple[Path, ...]
    heavy: bool
    """Runs a model: worth sending to a cluster."""
    added_data: tuple[str, ...] = ()
    """The .dvc files of its inputs that were put under `dvc add`."""


Graph = dict[str, Stage]


def read_graph() -> Graph:
    with _repo() as repo:
        graph = repo.index.graph
        return {
            stage.addressing: Stage(
                name=stage.addressing,
                desc=stage.desc or "",
                command=stage.cmd,
                upstream=tuple(source.addressing for source in graph[stage] if source.cmd),
                deps=tuple(Path(dep.def_path) for dep in stage.deps),
                outs=tuple(Path(out.def_path) for out in stage.outs),
                heavy=isinstance(stage.meta, dict) and bool(stage.meta.get("heavy")),
                added_data=tuple(source.addressing for source in graph[stage] if not source.cmd),
            )
            for stage in repo.index.stages
            if stage.cmd
        }


def with_upstream(graph: Graph, targets: Iterable[str]) -> set[str]:
    """The targets and all that they need."""
    found: set[str] = set()
    pending = list(targets)
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += graph[name].upstream
    return found


def stale_stages(names: Iterable[str]) -> set[str]:
    """Those whose command, params, inputs or outputs differ from dvc.lock right now."""
    wanted = set(names)
    while True:
        with _repo() as repo, repo.lock, suppress(LockError):
            return {stage.addressing for stage in repo.index.stages if stage.addressing in wanted and stage.status()}
        time.sleep(BUSY_SECONDS)


def is_running_a_stage() -> bool:
    """Between two stages, DVC holds the lock that this waits for."""
    with _repo() as repo, repo.lock:
        claims = Path(repo.tmp_dir, "rwlock")
        writers = json.loads(claims.read_bytes()).get("write", {}) if claims.is_file() else {}
    return any(psutil.pid_exists(writer["pid"]) for writer in writers.values())


def lock_entries(workspace: Path = Path()) -> dict[str, Any]:
    return load_yaml(workspace / LOCK_FILE)["stages"] if (workspace / LOCK_FILE).is_file() else {}


def adopt_lock_entry(name: str, entry: dict[str, Any]) -> None:
    """Record a stage that ran in another copy of the workspace."""
    with _repo() as repo, repo.lock, modify_yaml(LOCK_FILE) as lock:
        lock.setdefault("schema", "2.0")
        lock.setdefault("stages", {})[name] = entry


def experiment_ref(baseline: str, name: str) -> str:
    return str(ExpRefInfo(baseline, name))


def default_remote() -> tuple[str, str] | None:
    """Its name and address. DVC has made a relative folder absolute."""
    with _repo() as repo:
        name = repo.config["core"].get("remote")
        return (name, repo.config["remote"][name]["url"]) if name in repo.config["remote"] else None


@contextmanager
def _repo() -> Iterator[Any]:
    try:
        with _ONE_THREAD, Repo(_wait_for_lock=True) as repo:
            yield repo
    except DvcException as error:
        raise InputError(str(error)) from None
