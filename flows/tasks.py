"""Run a graph of stages as Prefect tasks, each as soon as its inputs and a job are free."""

from collections.abc import Mapping
from graphlib import TopologicalSorter
from queue import SimpleQueue
from typing import Any, Protocol

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture
from prefect.states import Completed

from flows.dvc_client import Log
from flows.graph import Graph, Stage, stale_stages

RETRY_DELAY_SECONDS = 5
DONE = ("ran", "skipped")


class Runner(Protocol):
    def run(self, stage: Stage, refresh: bool, log: Log) -> None: ...


def run_stages(
    graph: Graph, runners: Mapping[str, Runner], refreshed: set[str], jobs: int, retries: int
) -> dict[str, str]:
    """Each stage's outcome: ran, skipped (up to date), failed, or blocked by a failure upstream."""
    stale = stale_stages(graph)
    edges = {name: [source for source in stage.upstream if source in graph] for name, stage in graph.items()}
    futures: dict[str, PrefectFuture[Any]] = {}
    outcomes: dict[str, str] = {}
    finished: SimpleQueue[str] = SimpleQueue()

    def submit(name: str) -> None:
        @task(
            name=name,
            task_run_name=name,
            description=graph[name].desc,
            retries=retries,
            retry_delay_seconds=RETRY_DELAY_SECONDS,
            cache_policy=NO_CACHE,
            persist_result=False,
        )
        def run_stage() -> Any:
            if name not in stale | refreshed:
                return Completed(name="Skipped", message="Up to date")
            return runners[name].run(graph[name], name in refreshed, get_run_logger())

        futures[name] = run_stage.submit(wait_for=[futures[source] for source in edges[name]], return_state=False)
        futures[name].add_done_callback(lambda _: finished.put(name))

    order = TopologicalSorter(edges)
    order.prepare()
    ready: set[str] = set()
    unsure: set[str] = set()  # an input was rewritten since DVC was last asked
    while order.is_active():
        ready.update(order.get_ready())
        if asked := {name for name in unsure if all(outcomes.get(source) in DONE for source in edges[name])}:
            stale = stale - asked | stale_stages(asked)
            unsure -= asked
        for name in [name for name in graph if name in ready][: jobs - (len(futures) - len(outcomes))]:
            ready.remove(name)
            submit(name)
        name = finished.get()
        outcomes[name] = _outcome(futures[name])
        unsure |= {below for below in graph if outcomes[name] == "ran" and name in edges[below]}
        order.done(name)
    return outcomes


def _outcome(future: PrefectFuture[Any]) -> str:
    future.wait()
    if future.state.is_completed():
        return "skipped" if future.state.name == "Skipped" else "ran"
    return "blocked" if future.state.is_pending() else "failed"
