"""Check the settings before any work, keep them with their defaults filled in, and stamp the code and the texts."""

from pathlib import Path

from perturblab.core.console import run_script
from perturblab.core.errors import InputError
from perturblab.core.files import write_json
from perturblab.core.yaml_files import read_yaml
from perturblab.settings.base import PARAMS
from perturblab.settings.load import check_inputs, load_settings
from stages.results import GATHERED, require_trained
from stages.support.declarations import ABSENT, required_keys, value_at
from stages.support.stamps import any_models_code, write_code_stamp, write_stamp


def main(out: Path, stamps: Path) -> None:
    settings, written = load_settings(), read_yaml(PARAMS)
    if missing := [key for key in required_keys() if value_at(written, key) is ABSENT]:
        raise InputError(f"lacks {missing[0]}; `perturblab init . --update` adds the default", PARAMS)
    require_trained(settings)
    labels = settings.labels
    labels.require_corrections_used()
    check_inputs(news=settings.news, labels=labels, exercises=settings.exercises)
    for folder in GATHERED:
        folder.mkdir(parents=True, exist_ok=True)
    write_json(out, settings.model_dump(mode="json"))
    for script in Path("stages").glob("*.py"):
        write_code_stamp(stamps / "code" / f"{script.stem}.json", script)
    code = any_models_code(settings.events) if labels.prelabel_model else []
    write_stamp(stamps / "labels.json", labels.model_copy(update={"datasets": {}}), code=code)
    for name, dataset in labels.datasets.items():
        write_stamp(stamps / "datasets" / f"{name}.json", dataset)


if __name__ == "__main__":
    run_script(main)
