"""Run DVC commands in a child process, with their output as a live log."""

import json
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from flows import dvc_worker
from flows.processes import Processes, RunError, release

_HINTS = ("To track the changes with git", "git add ", "To enable auto staging", "dvc config core", "Use `dvc push`")


class Dvc:
    """One command at a time. The process starts with the first."""

    def __init__(self, processes: Processes, env: Mapping[str, str], workspace: Path | None = None) -> None:
        command = [sys.executable, "-P", dvc_worker.__file__]
        self._start = lambda: processes.start(command, subprocess.PIPE, env, workspace)
        self._child: subprocess.Popen[str] | None = None

    def run(self, arguments: Sequence[str], log: Callable[[str], None], env: Mapping[str, str] | None = None) -> None:
        if self._child is None or self._child.poll() is not None:
            self._child = self._start()
        assert self._child.stdin and self._child.stdout
        print(json.dumps([arguments, env or {}]), file=self._child.stdin, flush=True)
        tail: deque[str] = deque(maxlen=3)
        for line in map(str.rstrip, self._child.stdout):
            if line == f"{dvc_worker.DONE}0":
                return
            if line.startswith(dvc_worker.DONE):
                break
            if line and not line.lstrip().startswith(_HINTS):
                tail.append(line)
                log(line)
        release(self._child)  # along with whatever the failed stage left running
        raise RunError("\n".join(tail) or "DVC was killed")
