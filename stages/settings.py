"""Check the settings and the inputs that they name, and keep them with their defaults filled in."""

from pathlib import Path

from perturblab.core.console import run_script
from perturblab.core.files import write_json
from perturblab.settings.load import load_settings, require_inputs


def main(out: Path) -> None:
    settings = load_settings()
    require_inputs(settings)
    write_json(out, settings.model_dump(mode="json"))


if __name__ == "__main__":
    run_script(main)
