"""Serve the flow's deployments, scheduled from params.yaml, until interrupted."""

import sys
from contextlib import suppress

from filelock import FileLock, Timeout

from flows.pages import serving_pages
from flows.server import RUNNING, prefect_api, workspace_tag
from perturblab.core.console import print_json, run_script
from perturblab.settings.load import load_settings

DESCRIPTIONS = {
    "news": "Crawl what is new, and bring the table of exercises up to date with the current model.",
    "full": "Bring every stage up to date.",
    "events": "Bring the event track up to date.",
    "vision": "Bring the vision track up to date.",
}


def main() -> None:
    settings = load_settings().schedule
    crons = {track: cron for track, cron in {"news": settings.news, "full": settings.full}.items() if cron}
    with prefect_api(serve_on=settings.port) as url, serving_pages(settings.port):
        from prefect import serve
        from prefect.schedules import Cron

        from flows.experiments import baseline
        from flows.history import close_dead_runs, drop_missed_runs, is_paused
        from flows.pipeline import pipeline

        baseline()
        active = {track for track in crons if not is_paused(f"{pipeline.name}/{track}")}
        drop_missed_runs(active)
        with suppress(Timeout), FileLock(RUNNING, blocking=False):
            close_dead_runs()
        zone = settings.timezone.key
        deployments = [
            pipeline.to_deployment(
                track,
                description=description,
                parameters={"track": track, "record": True},
                schedules=[Cron(crons[track], timezone=zone, active=track in active)] if track in crons else [],
                tags=[workspace_tag()],
            )
            for track, description in DESCRIPTIONS.items()
        ]
        print_json({"ui": url.removesuffix("/api"), "deployments": {track: crons.get(track) for track in DESCRIPTIONS}})
        sys.stdout.flush()
        # Pausing on shutdown could not be told from the user's own pause.
        serve(*deployments, limit=1, pause_on_shutdown=False, print_starting_message=False)  # type: ignore[arg-type]


if __name__ == "__main__":
    run_script(main)
