"""Commands that make, configure and run a workspace."""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from perturblab.core.console import new_app, print_json

app = new_app()


@app.command()
def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="A new or empty folder, or a workspace to repair.")],
    update: Annotated[bool, Option("--update", help="Replace dvc.yaml, stages/ and flows/ after an upgrade.")] = False,
) -> None:
    """Make a workspace in which `dvc repro` runs the demo."""
    from perturblab.workspace.create import init_workspace

    print_json({"workspace": str(folder), "files": len(init_workspace(folder, update=update))})


@app.command()
def profile(name: Annotated[str, Argument(help="demo, cpu, paper, or a file of your own in profiles/.")]) -> None:
    """Rewrite params.yaml with a profile's settings, comments kept."""
    from perturblab.workspace.profiles import apply_profile

    print_json({"profile": name, "changed": apply_profile(name)})


@app.command()
def run(
    track: Annotated[Literal["full", "events", "vision", "news"], Option(help="What to bring up to date.")] = "full",
    jobs: Annotated[int | None, Option(min=1, help="Stages side by side [default: schedule.jobs].")] = None,
    ray: Annotated[str | None, Option(metavar="ADDRESS", help="Run the heavy stages on this Ray cluster.")] = None,
    record: Annotated[bool, Option("--record", help="Keep the result as a named DVC experiment.")] = False,
) -> None:
    """Run the pipeline once as a Prefect flow."""
    from perturblab.workspace.launch import flow_command, run_arguments

    os.execv(sys.executable, flow_command("run", *run_arguments(track, jobs, ray, record)))


@app.command()
def serve() -> None:
    """Start the Prefect server, its UI and the schedules."""
    from perturblab.workspace.launch import flow_command

    os.execv(sys.executable, flow_command("serve"))
