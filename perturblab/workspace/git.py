"""Call git."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from perturblab.core.errors import InputError


def git(*arguments: str, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    """Git's output; its failure is an InputError."""
    environment = {**os.environ, **(env or {})}
    done = subprocess.run(["git", *arguments], cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise InputError(done.stderr.strip())
    return done.stdout.strip()
