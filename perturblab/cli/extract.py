"""`perturblab train` and `perturblab extract`."""

import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from perturblab.core.console import new_app, print_json, progress
from perturblab.core.errors import InputError

if TYPE_CHECKING:
    from perturblab.events.data.records import Record

app = new_app()

Device = Annotated[str, Option(help="auto, cpu, mps, cuda or cuda:N.")]
Plugin = Annotated[
    list[str] | None, Option(help="module:Class of a head or an encoder that the model may run. Repeat for both.")
]


@app.command()
def train(
    system: Annotated[str, Argument(help="exercises, exercises_small, span, or the paper's, such as roformer_fc.")],
    data: Annotated[Path, Argument(help="A labelled file, or a folder with train and dev files.")],
    out: Annotated[Path, Option("--out", "-o", help="The model's folder.")],
    dev: Annotated[Path | None, Option(help="A labelled file to choose the best weights on.")] = None,
    schema: Annotated[Path | None, Option(help="By default, the types and roles that occur.")] = None,
    settings: Annotated[
        list[str] | None, Option("--set", help="KEY=VALUE, such as layers=3, head=mine:Head or fgm.epsilon=0.3.")
    ] = None,
    start: Annotated[Path | None, Option(help="A trained model to start from.")] = None,
    teacher: Annotated[Path | None, Option(help="A trained model that labels --unlabelled for this one.")] = None,
    unlabelled: Annotated[Path | None, Option(help="Texts for --teacher, and for the setting adapt.")] = None,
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
    extractor = systems.train(
        *(systems.settle(system, _parsed(settings or [])), data, out),
        dev=dev,
        schema=schema,
        seed=seed,
        device=device,
        start=start,
        teacher=teacher,
        unlabelled=unlabelled,
        plugins=plugin or (),
    )
    print_json({"model": str(out), "weights": extractor.model.config.weights, "threshold": extractor.threshold})


@app.command()
def extract(
    file: Annotated[Path, Argument(help='JSON Lines, a JSON array or a CSV with a "text"; or a text on each line.')],
    model: Annotated[Path, Option(help="A trained model's folder, such as work/events/models/span-jsee-0.")],
    device: Device = "auto",
    threshold: Annotated[float | None, Option(help="The lowest confidence to report; by default the model's.")] = None,
    csv: Annotated[Path | None, Option(help="Also write a table here, with a row for each event.")] = None,
    int8: Annotated[bool, Option("--int8", help="Run the encoder in 8-bit integers on the CPU: faster.")] = False,
    plugin: Plugin = None,
) -> None:
    """Find the events in texts; print DuEE records with offsets and confidences."""
    from perturblab.events.data.formats import read_records
    from perturblab.events.models.extractor import Extractor
    from perturblab.events.models.tuning import tune_process
    from perturblab.events.results.table import write_table

    if csv and csv.exists() and file.exists() and csv.samefile(file):
        raise InputError("is the file of texts too; choose another name for the table", csv)
    # A pipe can be read only once. A file's first reading also finds a bad record before any work is done.
    total = sum(1 for _ in read_records(file)) if file.is_file() else None
    tune_process()
    extractor = Extractor.load(model, device, threshold=threshold, int8=int8, plugins=plugin or ())
    found = _printed(progress(extractor.extract_records(read_records(file)), "extracting", total))
    if csv:
        with tempfile.TemporaryDirectory() as scratch:
            write_table(found, extractor.schema, Path(scratch, "events.jsonl"), csv)
    else:
        deque(found, maxlen=0)


def _printed(records: "Iterable[Record]") -> "Iterator[Record]":
    for record in records:
        print_json(record)
        yield record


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
