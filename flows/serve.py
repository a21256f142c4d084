"""Serve the flow's deployments, scheduled from params.yaml, until interrupted."""

import sys

from flows.server import prefect_api
from perturblab.core.console import print_json, run_script
from perturblab.settings.load import load_settings

DESCRIPTIONS = {
    "news": "Crawl what is new and extract its events with the current model.",
    "full": "Bring every stage up to date.",
    "events": "Bring the event track up to date.",
    "vision": "Bring the vision track up to date.",
}


def main() -> None:
    settings = load_settings().schedule
    crons = {"news": settings.news, "full": settings.full}
    with prefect_api(serve_on=settings.port) as url:
        from prefect import serve
        from prefect.schedules import Cron

        from flows.experiments import baseline
        from flows.pipeline import pipeline

        baseline()
        deployments = [
            pipeline.to_deployment(
                track,
                description=description,
                parameters={"track": track, "record": True},
                schedules=[Cron(cron, timezone=settings.timezone.key)] if (cron := crons.get(track)) else [],
            )
            for track, description in DESCRIPTIONS.items()
        ]
        print_json({"ui": url.removesuffix("/api"), "deployments": {track: crons.get(track) for track in DESCRIPTIONS}})
        sys.stdout.flush()
        serve(*deployments, limit=1, print_starting_message=False)  # type: ignore[arg-type]


if __name__ == "__main__":
    run_script(main)
