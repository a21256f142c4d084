"""Run the flow once, and print each stage's outcome."""

import sys

from flows.server import prefect_api
from perturblab.core.console import print_json, run_script
from perturblab.workspace.launch import Track


def main(track: Track = "full", jobs: int | None = None, ray: str | None = None, record: bool = False) -> None:
    with prefect_api():
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        from flows.pipeline import pipeline

        state = pipeline(track, jobs, ray, record, return_state=True)
        # Logs and task states are sent in the background, and the server may end with this block.
        APILogWorker.drain_all()
        EventsWorker.drain_all()
        if not state.is_completed():
            sys.exit(f"error: {state.message}")
        print_json(state.result())


if __name__ == "__main__":
    run_script(main)
