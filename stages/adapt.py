"""Teach one system's derived encoder to match its BERT, if the system asks for that."""

from pathlib import Path

from perturblab.core.console import run_script
from perturblab.core.files import atomic_path
from perturblab.settings.load import load_settings


def main(name: str, encoder: Path, cache: Path) -> None:
    settings = load_settings()
    system = settings.events.systems[name]
    if not (system.adapt and settings.events.unlabelled):
        with atomic_path(encoder) as draft:
            draft.mkdir()
            (draft / "not-adapted").touch()
        return

    # Most systems need none of this, and torch takes seconds to import.
    from perturblab.core.runtime import seed_everything
    from perturblab.events.data.formats import read_records
    from perturblab.events.models.tuning import tune_process
    from perturblab.events.training.adaptation import adapt

    tune_process()
    seed_everything(0)
    adapt(system, (record.text for record in read_records(settings.events.unlabelled)), encoder, cache, settings.device)


if __name__ == "__main__":
    run_script(main)
