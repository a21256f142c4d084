"""Check one track's models and plugins before its heavy stages, and stamp them and their weights."""

from pathlib import Path
from typing import Literal

from perturblab.core.console import run_script
from perturblab.core.files import atomic_path
from perturblab.settings.attacks import AttackSettings
from perturblab.settings.detect import DetectorSettings
from perturblab.settings.events import EventSettings
from perturblab.settings.load import Settings, check_inputs, load_settings
from stages.support.stamps import any_models_code, write_stamp


def main(track: Literal["events", "vision"], out: Path) -> None:
    settings = load_settings()
    check_inputs(**{track: getattr(settings, track)})
    with atomic_path(out) as stamps:
        stamps.mkdir()
        if track == "events":
            stamp_events(settings.events, stamps)
        else:
            stamp_vision(settings, stamps)


def stamp_events(events: EventSettings, stamps: Path) -> None:
    for name, system in events.systems.items():
        system.check_plugins()
        code = [lookup.builtins.get(part, part) for lookup, part, _ in system.parts()]
        write_stamp(stamps / "systems" / f"{name}.json", system, code=code)
    for group, entries in ("transfers", events.transfers), ("extractions", events.extractions):
        for name, entry in entries.items():
            write_stamp(stamps / group / f"{name}.json", entry, code=any_models_code(events))


def stamp_vision(settings: Settings, stamps: Path) -> None:
    vision = settings.vision
    write_stamp(stamps / "images.json", vision.images)
    for name, model in vision.models.items():
        write_stamp(stamps / "models" / f"{name}.json", model)
    methods: dict[str, list[AttackSettings | DetectorSettings]] = {"robustness": [*vision.robustness.named.values()]}
    methods |= {f"attacks/{name}": [attack] for name, attack in vision.attacks.items()}
    methods |= {f"detectors/{name}": [detector] for name, detector in settings.detect.detectors.items()}
    for name, group in methods.items():
        for method in group:
            method.check_plugins()
        write_stamp(stamps / f"{name}.json", *group, code=[method.code for method in group])


if __name__ == "__main__":
    run_script(main)
