"""Check one track's models and plugins before its heavy stages, and stamp them and their weights."""

from pathlib import Path
from typing import Literal

from perturblab.core.console import run_script
from perturblab.settings.load import check_inputs, load_settings
from stages.support.stamps import write_stamp


def main(track: Literal["events", "vision"], stamps: Path) -> None:
    settings = load_settings()
    section = getattr(settings, track)
    check_inputs(**{track: section})
    if track == "events":
        groups = {group: getattr(section, group) for group in ("systems", "transfers", "extractions")}
    else:
        write_stamp(stamps / "images.json", section.images)
        groups = {"models": section.models, "attacks": section.attacks, "detectors": settings.detect.detectors}
    stamps.mkdir(parents=True, exist_ok=True)
    for group, entries in groups.items():
        for name, entry in entries.items():
            if hasattr(entry, "check_plugins"):
                entry.check_plugins()
            write_stamp(stamps / group / f"{name}.json", entry)


if __name__ == "__main__":
    run_script(main)
