"""The flow: bring one track, or all, up to date."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from importlib.util import find_spec
from typing import Any

from filelock import FileLock, Timeout
from prefect import flow, get_run_logger
from prefect.states import Failed
from prefect.task_runners import ThreadPoolTaskRunner

from flows import tracks
from flows.artifacts import publish
from flows.experiments import baseline, record_experiment
from flows.graph import read_graph
from flows.local import LocalRunner
from flows.processes import Processes, RunError
from flows.server import STATE
from flows.tasks import Runner, run_stages
from perturblab.core.errors import InputError
from perturblab.settings.load import load_settings
from perturblab.workspace.launch import Track

MAX_JOBS = 256


def _without_traceback(record: logging.LogRecord) -> bool:
    """A failed stage or a bad setting is the user's to fix; where the flow noticed it is noise."""
    if record.exc_info and isinstance(record.exc_info[1], RunError | InputError):
        record.exc_info = None
    return True


for logger in ("prefect.flow_runs", "prefect.task_runs"):
    logging.getLogger(logger).addFilter(_without_traceback)


@flow(name="perturblab", task_runner=ThreadPoolTaskRunner(max_workers=MAX_JOBS), persist_result=False)
def pipeline(track: Track = "full", jobs: int | None = None, ray: str | None = None, record: bool = False) -> Any:
    """Run the stages of dvc.yaml that are out of date, and publish the tables."""
    with _only_run(), ExitStack() as stack:
        settings = load_settings().schedule
        if record:
            baseline()
        whole = read_graph()
        graph = tracks.select(whole, track)
        jobs = jobs or settings.jobs
        local = LocalRunner(stack.enter_context(Processes()), jobs)
        runners: dict[str, Runner] = dict.fromkeys(graph, local)
        if ray:
            if not find_spec("prefect_ray"):
                raise InputError("--ray needs the package's `ray` extra")
            from flows.cluster import connect

            cluster = stack.enter_context(connect(ray, local, whole, settings))
            runners |= {name: cluster for name, stage in graph.items() if stage.heavy}

        outcomes = run_stages(graph, runners, tracks.refreshed(track), jobs, settings.retries)
        publish(stage for name, stage in graph.items() if outcomes[name] in ("ran", "skipped"))
        summary: dict[str, Any] = {"stages": outcomes}
        if failed := [name for name, outcome in outcomes.items() if outcome == "failed"]:
            return Failed(message=f"failed stages: {', '.join(failed)}")
        if record:
            summary["experiment"] = f"{track}-{datetime.now(UTC):%Y%m%d-%H%M%S}"
            record_experiment(summary["experiment"])
            get_run_logger().info("Recorded as the DVC experiment %s", summary["experiment"])
        return summary


@contextmanager
def _only_run() -> Iterator[None]:
    lock = FileLock(STATE / "run.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        get_run_logger().info("Waiting for the run that is under way in this workspace")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
