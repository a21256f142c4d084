"""Child processes that never outlive the flow."""

import os
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Self

TETHER = Path(__file__).with_name("tether.py")


class RunError(Exception):
    """A command failed or could not start."""


class Processes:
    """Leaving the block ends every process that was started in it."""

    def __init__(self) -> None:
        self._children: list[subprocess.Popen[str]] = []
        self._lock = threading.Lock()
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
        for child in self._children:
            release(child)

    def start(
        self, command: Sequence[str], output: int | IO[str], env: Mapping[str, str], cwd: Path | None = None
    ) -> "subprocess.Popen[str]":
        # Stages start `python`, which has to be this environment's even when it is not activated.
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        with self._lock:
            if self._closed:
                raise RunError("the run is ending")
            child = subprocess.Popen(
                [sys.executable, "-I", str(TETHER), *command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                cwd=cwd,
                env={**os.environ, "PATH": path, "PYTHONUNBUFFERED": "1", **env},
                errors="replace",
                start_new_session=True,
            )
            self._children.append(child)
        return child


def release(child: "subprocess.Popen[str]") -> None:
    """End a child and all that it started."""
    assert child.stdin
    with suppress(BrokenPipeError):
        child.stdin.close()
    child.wait()
