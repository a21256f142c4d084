"""Settings of the table of exercises."""

from pathlib import Path

from perturblab.settings.base import Section


class ExerciseSettings(Section):
    labels: Path = Path("work/events/jsee/labelled.jsonl")
