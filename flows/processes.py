"""Child processes that stream their output and never outlive the flow."""

import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Self

TETHER = Path(__file__).with_name("tether.py")
DVC = (sys.executable, "-m", "dvc", "--wait-for-lock")


class CommandError(Exception):
    """A command ended with a failure; the message is its last output."""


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
            _release(child)

    def start(
        self, command: Sequence[str], output: int | IO[str], env: Mapping[str, str], cwd: Path | None = None
    ) -> "subprocess.Popen[str]":
        # Stages start `python`, which has to be this environment's even when it is not activated.
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        with self._lock:
            if self._closed:
                raise CommandError("the run is ending")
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

    def run(
        self, command: Sequence[str], log: Callable[[str], None], env: Mapping[str, str], cwd: Path | None = None
    ) -> None:
        child = self.start(command, subprocess.PIPE, env, cwd)
        assert child.stdout
        tail: deque[str] = deque(maxlen=4)
        with child.stdout:
            for line in filter(None, map(str.rstrip, child.stdout)):
                tail.append(line)
                log(line)
        status = child.wait()
        _release(child)
        if status:
            raise CommandError("\n".join(tail))


def _release(child: "subprocess.Popen[str]") -> None:
    assert child.stdin
    child.stdin.close()
    child.wait()
