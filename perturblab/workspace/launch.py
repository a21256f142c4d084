"""Start the workspace's flows as a process, so that the library imports neither Prefect nor DVC."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any, Literal

from perturblab.settings.base import PARAMS
from perturblab.settings.load import load_settings

Track = Literal["full", "events", "vision", "news"]


def flow_command(module: str, *arguments: str, workspace: Path = Path()) -> list[str]:
    """The command of `flows.MODULE`, once the workspace's settings are known to be valid."""
    load_settings(workspace / PARAMS)
    return [sys.executable, "-m", f"flows.{module}", *arguments]


def run_arguments(track: Track, jobs: int | None, ray: str | None, record: bool) -> list[str]:
    options = {"--track": track, "--jobs": jobs, "--ray": ray}
    return [f"{flag}={value}" for flag, value in options.items() if value is not None] + ["--record"] * record


def run_flow(
    track: Track = "full",
    *,
    jobs: int | None = None,
    ray: str | None = None,
    record: bool = False,
    workspace: Path = Path(),
) -> dict[str, Any]:
    """Run the flow once and return each stage's outcome. Raises CalledProcessError if the run fails."""
    command = flow_command("run", *run_arguments(track, jobs, ray, record), workspace=workspace)
    return json.loads(subprocess.run(command, cwd=workspace, stdout=subprocess.PIPE, check=True).stdout)
