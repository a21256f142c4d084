"""`perturblab train` and `perturblab extract`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from perturblab.core.console import new_app, print_json, progress
from perturblab.core.errors import InputError

app = new_app()

Device = Annotated[str, Option(help="auto, cpu, mps, cuda or cuda:N.")]
Plugin = Annotated[
    list[str] | None, Option(help="module:Class of a head or an encoder that the model may run. Repeat for both.")
]


@app.command()
def train(
    system: Annotated[str, Argument(help="bert_crf, nezha_crf, roformer_crf, roformer_fc or span.")],
    data: Annotated[Path, Argument(help="A labelled file, or a folder with train and dev files.")],
    out: Annotated[Path, Option("--out", "-o", help="The model's folder.")],
    dev: Annotated[Path | None, Option(help="A labelled file to choose the best weights on.")] = None,
    schema: Annotated[Path | None, Option(help="By default, the types and roles that occur.")] = None,
    settings: Annotated[
        list[str] | None, Option("--set", help="KEY=VALUE, such as layers=3, head=mine:Head or fgm.epsilon=0.3.")
    ] = None,
    start: Annotated[Path | None, Option(help="A trained model to start from.")] = None,
    plugin: Plugin = None,
    seed: int = 0,
    device: Device = "auto",
) -> None:
    """Train an event extractor; print where it is and what it stands on."""
    from perturblab.core.runtime import seed_everything
    from perturblab.events.models.tuning import tune_process
    from perturblab.events.training import systems

    tune_process()
    seed_everything(seed)
    given = {"dev": dev, "schema": schema, "seed": seed, "device": device, "start": start, "plugins": plugin or ()}
    extractor = systems.train(systems.settle(system, _parsed(settings or [])), data, out, **given)  # type: ignore[arg-type]
    print_json({"model": str(out), "weights": extractor.model.config.weights, "threshold": extractor.threshold})


@app.command()
def extract(
    file: Annotated[Path, Argument(help='JSON Lines, a JSON array or a CSV with a "text"; or a text on each line.')],
    model: Annotated[Path, Option(help="A trained model's folder, such as work/events/models/span-jsee-0.")],
    device: Device = "auto",
    threshold: Annotated[float | None, Option(help="The lowest confidence to report; by default the model's.")] = None,
    plugin: Plugin = None,
) -> None:
    """Find the events in texts; print DuEE records with offsets and confidences."""
    from perturblab.events.data.formats import read_records
    from perturblab.events.models.extractor import Extractor
    from perturblab.events.models.tuning import tune_process

    tune_process()
    extractor = Extractor.load(model, device, threshold=threshold, plugins=plugin or ())
    for record in progress(extractor.extract_records(read_records(file)), "extracting"):
        print_json(record)


def _parsed(assignments: list[str]) -> dict[str, Any]:
    """Values are YAML, as in params.yaml, and a dotted key reaches into a group."""
    from ruamel.yaml import YAML, YAMLError

    settings: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        *groups, name = key.split(".")
        try:
            group = settings
            for part in groups:
                group = group.setdefault(part, {})
            group[name] = YAML(typ="safe").load(text)
        except (YAMLError, TypeError, AttributeError):
            equals = ""
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, with the value in YAML; cannot read {assignment!r}")
    return settings
