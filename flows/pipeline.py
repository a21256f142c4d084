"""The flow: bring one track, or all, up to date."""

import logging
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from importlib.util import find_spec
from typing import Annotated, Any, get_args

from filelock import FileLock, Timeout
from prefect import flow, get_run_logger
from prefect.exceptions import FailedRun
from prefect.runtime import flow_run
from prefect.states import Completed, Failed
from prefect.task_runners import ThreadPoolTaskRunner
from pydantic import Field

from flows import tracks
from flows.artifacts import publish
from flows.changes import describe_changes
from flows.dvc_client import level_of
from flows.experiments import baseline, latest_revision, record_experiment
from flows.graph import BUSY_SECONDS, Stage, is_running_a_stage, read_graph
from flows.history import drop_missed_runs
from flows.local import LocalRunner
from flows.processes import Processes, RunError
from flows.server import RUNNING
from flows.tasks import DONE, Runner, run_stages
from perturblab.core.errors import InputError
from perturblab.news.snapshot import read_snapshot
from perturblab.settings.load import load_settings
from perturblab.workspace.launch import Track

MAX_JOBS = 256


class IncompleteRunError(RunError):
    """Every stage ended well, but a site could not be read."""

    def __init__(self, message: str, summary: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.summary = summary


def _without_traceback(record: logging.LogRecord) -> bool:
    """A failed stage or a bad setting is the user's to fix; where the flow noticed it is noise."""
    error = record.exc_info and record.exc_info[1]
    if isinstance(error, RunError | InputError):
        record.exc_info = None
    return not isinstance(error, FailedRun | IncompleteRunError)  # the run's final state has said it


for logger in ("prefect.flow_runs", "prefect.task_runs"):
    logging.getLogger(logger).addFilter(_without_traceback)


def _run_name() -> str:
    """The experiment's name too."""
    return f"{flow_run.parameters['track']}-{datetime.now(UTC):%Y%m%d-%H%M%S}"


@flow(
    name="perturblab",
    flow_run_name=_run_name,
    task_runner=ThreadPoolTaskRunner(max_workers=MAX_JOBS),
    persist_result=False,
)
def pipeline(
    track: Track = "full",
    jobs: Annotated[int, Field(ge=1, le=MAX_JOBS)] | None = None,
    ray: str | None = None,
    record: bool = False,
) -> Any:
    """Run the stages of dvc.yaml that are out of date, and publish the results.

    Args:
        track: What to bring up to date: everything, one track, or only the news and their exercises.
        jobs: How many stages run side by side. Empty takes schedule.jobs from params.yaml.
        ray: The address of a Ray cluster for the heavy stages. Empty runs them here.
        record: Keep the result as a DVC experiment with this run's name, for `dvc metrics diff`.
    """
    with _only_run(), ExitStack() as stack:
        name, settings = str(flow_run.name), load_settings().schedule
        drop_missed_runs(set(get_args(Track)))
        if record:
            baseline()
        whole = read_graph()
        graph = tracks.select(whole, track)
        jobs = jobs or settings.jobs
        processes = stack.enter_context(Processes())
        local = LocalRunner(processes, jobs, str(flow_run.id))
        runners: dict[str, Runner] = dict.fromkeys(graph, local)
        if ray:
            if not find_spec("prefect_ray"):
                raise InputError("--ray needs the package's `ray` extra")
            from flows.cluster import connect

            cluster = stack.enter_context(connect(ray, local, whole, settings))
            runners |= {name: cluster for name, stage in graph.items() if stage.heavy}

        earlier = latest_revision()
        outcomes = run_stages(graph, runners, tracks.refreshed(track), jobs, settings.retries)
        if track == "news":
            _rebuild_report(processes, whole["report"])
        failed = [name for name, outcome in outcomes.items() if outcome == "failed"]
        summary: dict[str, Any] = {"stages": outcomes}
        if record and not failed:
            record_experiment(name)
            summary["experiment"] = name
        changes = describe_changes(earlier, summary.get("experiment")) if earlier and track != "news" else None
        has_crawled = outcomes.get("crawl") == "ran"
        publish(name, settings.port, (graph[one] for one in graph if outcomes[one] in DONE), changes, has_crawled)
        if failed:
            return Failed(message=f"failed stages: {', '.join(failed)}")
        return _after_crawl(graph["crawl"], summary) if has_crawled else summary


def _rebuild_report(processes: Processes, report: Stage) -> None:
    """Outside DVC, which would want both tracks first. The page shows what there is."""
    child = processes.start(["sh", "-c", str(report.command)], subprocess.PIPE, {})
    assert child.stdout
    for line in map(str.rstrip, child.stdout):
        get_run_logger().log(level_of(line), line)


def _after_crawl(crawl: Stage, summary: dict[str, Any]) -> Any:
    """The run has done all that it could, but a site that fails must not pass for a quiet day."""
    snapshot = read_snapshot(crawl.outs[0])
    summary |= {"new_articles": len(snapshot.new), "failed_sites": list(snapshot.failed)}
    if snapshot.failed:
        problems = "; ".join(f"site {site} failed: {snapshot.problems[site]}" for site in snapshot.failed)
        return Failed(name="Incomplete", message=problems, data=IncompleteRunError(problems, summary))
    return Completed(message=f"new articles: {len(snapshot.new)}", data=summary)


@contextmanager
def _only_run() -> Iterator[None]:
    lock = FileLock(RUNNING)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        get_run_logger().info("Waiting for the run that is under way in this workspace")
        lock.acquire()
    try:
        if is_running_a_stage():
            get_run_logger().info("Waiting for the DVC command that is under way in this workspace")
        while is_running_a_stage():
            time.sleep(BUSY_SECONDS)
        yield
    finally:
        lock.release()
