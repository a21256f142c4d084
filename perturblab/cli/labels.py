"""Commands for labelled files: check, prelabel, convert and score."""

from pathlib import Path
from typing import Annotated

from typer import Option

from perturblab.core.console import new_app, print_json
from perturblab.core.errors import InputError
from perturblab.core.files import write_text

app = new_app()

SchemaFile = Annotated[Path | None, Option(help="Refuse event types and roles that this schema file lacks.")]


@app.command()
def check(file: Path, schema: SchemaFile = None) -> None:
    """Validate a DuEE, CMNEE/FNDEE or Label Studio file, and count what it holds."""
    from perturblab.events.data.card import describe, warn_of_unlearnable
    from perturblab.events.data.datasets import read_any
    from perturblab.events.data.schema import read_schema

    records = read_any(file, read_schema(schema) if schema else None)
    warn_of_unlearnable(records, file)
    print_json(describe(records))


@app.command()
def convert(file: Path, schema: SchemaFile = None) -> None:
    """Print a CMNEE/FNDEE file or a Label Studio export as DuEE records."""
    from perturblab.events.data.datasets import read_any
    from perturblab.events.data.schema import read_schema

    for record in read_any(file, read_schema(schema) if schema else None):
        print_json(record)


@app.command()
def prelabel(
    file: Path,
    model: Annotated[Path | None, Option(help="A trained model's folder, to label with instead of the rules.")] = None,
    device: Annotated[str, Option(help="auto, cpu, mps, cuda or cuda:N.")] = "auto",
    exercises: Annotated[bool, Option("--exercises", help="Only the texts that mention an exercise.")] = False,
    tasks: Annotated[bool, Option("--tasks", help="Print an array of Label Studio tasks instead.")] = False,
    config: Annotated[Path | None, Option(help="Write Label Studio's labelling config to this new file.")] = None,
) -> None:
    """Label texts by rules or with a model, and print DuEE records, the least certain first."""
    from perturblab.events.data.formats import read_records, to_duee
    from perturblab.events.data.label_studio.tasks import labelling_config, to_task
    from perturblab.events.labelling.prelabel import Prelabeller, about_exercises, certainty

    if config and config.exists():
        raise InputError("already exists; name a new file for --config", config)
    texts = list(about_exercises(read_records(file)) if exercises else read_records(file))
    prelabeller = Prelabeller(model, device)
    records = prelabeller.label(texts)
    if config:
        write_text(config, labelling_config(prelabeller.schema))
    if tasks:
        print_json([to_task(record, certainty(record)) for record in records])
    else:
        for record in records:
            print_json(to_duee(record))


@app.command()
def score(
    gold: Path,
    predicted: Path,
    resamples: Annotated[int, Option(min=0, max=100_000, help="Bootstrap draws for 95% intervals of F1.")] = 0,
    seed: Annotated[int, Option(min=0, help="Seeds the bootstrap.")] = 0,
) -> None:
    """Score predicted records against gold ones with the same id."""
    from perturblab.events import scoring
    from perturblab.events.data.formats import read_answers

    print_json(scoring.score(read_answers(gold), read_answers(predicted), resamples=resamples, seed=seed))
