"""Tidy the server's record of runs after a time in which nothing served them."""

from datetime import UTC, datetime

from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Crashed, State

from flows.server import workspace_tag


def is_paused(deployment: str) -> bool:
    """Whether the user has switched the deployment's schedule off in the UI."""
    try:
        with get_client(sync_client=True) as client:
            return any(not schedule.active for schedule in client.read_deployment_by_name(deployment).schedules)
    except ObjectNotFound:
        return False


def close_dead_runs() -> None:
    """Call this only while no run is under way in the workspace."""
    for run in _runs("PENDING", "RUNNING", "CANCELLING"):
        _end(run, Crashed(message="It was under way when `perturblab serve` stopped."))


def drop_missed_runs(scheduled: set[str]) -> None:
    for run in missed_runs(_runs("SCHEDULED"), scheduled):
        _end(run, Cancelled(name="Missed", message="Its time passed while nothing could run it."))


def missed_runs(runs: list[FlowRun], scheduled: set[str]) -> list[FlowRun]:
    """A scheduled track's latest overdue run catches up on the others. Runs that the user asked for all stay."""
    now = datetime.now(UTC)
    overdue = [run for run in runs if run.auto_scheduled and (run.expected_start_time or now) < now]
    overdue.sort(key=lambda run: run.expected_start_time or now)
    latest = {run.parameters.get("track"): run for run in overdue}
    return [run for run in overdue if all(latest.get(track) is not run for track in scheduled)]


def _runs(*states: str) -> list[FlowRun]:
    wanted = FlowRunFilter.model_validate({"tags": {"all_": [workspace_tag()]}, "state": {"type": {"any_": states}}})
    runs: list[FlowRun] = []
    with get_client(sync_client=True) as client:
        while page := client.read_flow_runs(flow_run_filter=wanted, offset=len(runs)):
            runs += page
    return runs


def _end(run: FlowRun, state: State) -> None:
    with get_client(sync_client=True) as client:
        client.set_flow_run_state(run.id, state, force=True)
