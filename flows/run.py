"""Run the flow once, and print each stage's outcome."""

import sys

from flows.server import prefect_api, workspace_tag
from perturblab.core.console import print_json, run_script
from perturblab.workspace.launch import Track


def main(track: Track = "full", jobs: int | None = None, ray: str | None = None, record: bool = False) -> None:
    with prefect_api():
        from prefect import tags

        from flows.pipeline import IncompleteRunError, pipeline

        with tags(workspace_tag()):
            state = pipeline(track, jobs, ray, record, return_state=True)
        result = state.result(raise_on_failure=False) if state.data else None
        if isinstance(result, IncompleteRunError):
            print_json(result.summary)
        elif state.is_completed():
            print_json(result)
        else:
            sys.exit(f"error: {state.message}")


if __name__ == "__main__":
    run_script(main)
