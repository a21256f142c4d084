"""Run DVC commands in a child process, with their output as a live log."""

import json
import logging
import re
import subprocess
import sys
import time
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path

from flows import dvc_worker
from flows.graph import BUSY_SECONDS
from flows.processes import Processes, RunError, release

_HINTS = ("To track the changes with git", "git add ", "To enable auto staging", "dvc config core", "Use `dvc push`")
_BUSY = "is busy, it is being blocked by"
_LEVEL = re.compile(r"(error|warning):", re.IGNORECASE)

Log = logging.Logger | logging.LoggerAdapter[logging.Logger]


class Dvc:
    """One command at a time. The process starts with the first."""

    def __init__(self, processes: Processes, env: Mapping[str, str], workspace: Path | None = None) -> None:
        command = [sys.executable, "-P", dvc_worker.__file__]
        self._start = lambda: processes.start(command, subprocess.PIPE, env, workspace)
        self._child: subprocess.Popen[str] | None = None

    def run(self, arguments: Sequence[str], log: Log, env: Mapping[str, str] | None = None) -> None:
        """Waits while a DVC command of the user's holds the files."""
        if not self._try(arguments, log, env):
            log.info("Waiting for the DVC command that is under way in this workspace")
            while not self._try(arguments, log, env):
                time.sleep(BUSY_SECONDS)

    def _try(self, arguments: Sequence[str], log: Log, env: Mapping[str, str] | None) -> bool:
        if self._child is None or self._child.poll() is not None:
            self._child = self._start()
        assert self._child.stdin and self._child.stdout
        print(json.dumps([arguments, env or {}]), file=self._child.stdin, flush=True)
        tail: deque[str] = deque(maxlen=3)
        is_busy = False
        for line in map(str.rstrip, self._child.stdout):
            if line.startswith(dvc_worker.DONE):
                if is_busy or line == f"{dvc_worker.DONE}0":
                    return not is_busy
                break
            is_busy = is_busy or (line.startswith("ERROR") and _BUSY in line)
            if line and not is_busy and not line.lstrip().startswith(_HINTS):
                tail.append(line)
                log.log(level_of(line), line)
        release(self._child)  # along with whatever the failed stage left running
        raise RunError("\n".join(tail) or "DVC was killed")


def level_of(line: str) -> int:
    return logging.getLevelNamesMapping()[found[1].upper() if (found := _LEVEL.match(line)) else "INFO"]
