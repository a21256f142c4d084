"""Check the settings and the inputs that they name, and keep them with their defaults filled in."""

from pathlib import Path

from perturblab.core.console import run_script
from perturblab.core.errors import InputError
from perturblab.core.files import write_json
from perturblab.settings.load import PARAMS, Settings, load_settings, require_inputs
from stages.results import trained_models

MODELS = Path("work/events/models")


def main(out: Path) -> None:
    settings = load_settings()
    require_inputs(settings)
    require_trained(settings)
    if settings.vision.models and not settings.vision.attacks:
        raise InputError("vision.attacks is empty; add an attack, or set vision.models to {} too", PARAMS)
    write_json(out, settings.model_dump(mode="json"))


def require_trained(settings: Settings) -> None:
    """Dropping a system or a data set can leave an extraction or a transfer without its model."""
    named = {f"extractions.{name}.model": one.model for name, one in settings.events.extractions.items()}
    named |= {f"transfers.{name}.start": one.start for name, one in settings.events.transfers.items()}
    trained = trained_models(settings)
    for key, path in named.items():
        if path.parent == MODELS and path.name not in trained:
            choices = f"name one of {', '.join(trained)} there, or delete" if trained else "delete"
            raise InputError(f"events.{key}: no stage trains {path}; {choices} the entry", PARAMS)


if __name__ == "__main__":
    run_script(main)
