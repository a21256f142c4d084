"""Commands for labelled files: check, convert, prelabel, score and submission."""

import logging
import random
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from perturblab.core.console import new_app, print_json, progress
from perturblab.core.errors import InputError
from perturblab.core.files import write_json_lines, write_text

logger = logging.getLogger(__name__)
app = new_app()

SchemaFile = Annotated[Path | None, Option(help="Refuse event types and roles that this schema file lacks.")]
Device = Annotated[str, Option(help="auto, cpu, mps, cuda or cuda:N.")]
Plugins = Annotated[list[str] | None, Option(help="module:Class of the model's own head or encoder; repeatable.")]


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
    file: Annotated[Path, Argument(help='JSON or CSV records with a "text"; or a text on each line.')],
    schema: Annotated[
        Path | None, Option(help="Your event types and roles; by default the model's, or JsEE's.")
    ] = None,
    keyword: Annotated[list[str] | None, Option(help="Only the texts with one of these words: WORD,WORD.")] = None,
    trigger: Annotated[list[str] | None, Option(help="Draft an event at these words: TYPE=WORD,WORD.")] = None,
    model: Annotated[Path | None, Option(help="A trained model's folder, to draft with.")] = None,
    labelled: Annotated[list[Path] | None, Option(help="The exports so far, whose texts are left out.")] = None,
    exercises: Annotated[bool, Option("--exercises", help="Only the texts that mention an exercise.")] = False,
    order: Annotated[Literal["teaching", "random", "file"], Option(help="random suits a test set.")] = "teaching",
    limit: Annotated[int | None, Option(min=1, help="Only the first so many.")] = None,
    blank: Annotated[bool, Option("--blank", help="Leave the drafts out; they still decide the order.")] = False,
    tasks: Annotated[bool, Option("--tasks", help="Print an array of Label Studio tasks instead.")] = False,
    config: Annotated[Path | None, Option(help="Write Label Studio's labelling config to this file.")] = None,
    seed: Annotated[int, Option(min=0, help="Seeds the random order.")] = 0,
    plugin: Plugins = None,
    device: Device = "auto",
) -> None:
    """Draft labels by a model, rules or keywords; print DuEE records, first those that would teach a model most."""
    from perturblab.events.data.datasets import read_progress
    from perturblab.events.data.formats import read_records
    from perturblab.events.data.label_studio.tasks import labelling_config, to_tasks
    from perturblab.events.data.schema import read_schema
    from perturblab.events.labelling.keywords import Keywords
    from perturblab.events.labelling.prelabel import Prelabeller, about_exercises, still_open
    from perturblab.events.models.tuning import tune_process

    keywords = Keywords.read(schema, keyword or (), trigger or ())
    given = read_schema(schema) if schema else None
    learnt, held_out = read_progress(labelled or (), given)
    texts = [
        record for record in still_open(list(read_records(file)), learnt, held_out) if keywords.is_on_topic(record.text)
    ]
    texts = list(about_exercises(texts)) if exercises else texts
    if not texts:
        logger.warning("%s: no text is left to label", file)
    tune_process()
    prelabeller = Prelabeller(model, device, schema=given, keywords=keywords, plugins=plugin or ())
    if config:
        layout = labelling_config(prelabeller.schema)
        if config.exists() and config.read_bytes() != layout.encode():
            raise InputError("already exists; name a new file for --config", config)
        write_text(config, layout)

    if order == "random":
        random.Random(seed).shuffle(texts)
    records = prelabeller.label(texts, learnt) if order == "teaching" else prelabeller.draft(texts[:limit])
    if blank:
        records = [replace(record, events=(), label_source=None) for record in records]
    if tasks:
        print_json(to_tasks(records, limit))
    else:
        for record in records[:limit]:
            print_json({name: value for name, value in record.items() if not (blank and name == "event_list")})


@app.command()
def score(
    gold: Path,
    predicted: Annotated[list[Path], Argument(help="Several files are runs of one system, which are averaged.")],
    against: Annotated[list[Path] | None, Option(help="Another system's run, for a paired test; repeatable.")] = None,
    errors: Annotated[Path | None, Option(help="Write the first run's errors, sorted by kind, to this file.")] = None,
    resamples: Annotated[int, Option(min=0, max=100_000, help="Bootstrap draws for 95% intervals of F1.")] = 0,
    seed: Annotated[int, Option(min=0, help="Seeds the bootstrap.")] = 0,
) -> None:
    """Score predicted records against gold ones with the same id."""
    from perturblab.events import scoring
    from perturblab.events.data.datasets import read_any
    from perturblab.events.data.label_studio.annotations import is_export
    from perturblab.events.scoring.errors import find_errors

    if errors and errors.resolve() in {path.resolve() for path in (gold, *predicted, *(against or ()))}:
        raise InputError("is an input; name another file for --errors", errors)
    wanted = read_any(gold) if gold.is_dir() or is_export(gold) else gold
    scores = scoring.score(wanted, *predicted, against=against or None, resamples=resamples, seed=seed)
    if errors:
        write_json_lines(errors, find_errors(wanted, predicted[0]))
    print_json(scores)


@app.command()
def submission(
    file: Annotated[Path, Argument(help="A leaderboard's test file; without --model, predictions for one.")],
    leaderboard: Annotated[Literal["duee", "fndee"], Option(help="fndee is the leaderboard of CMNEE's texts.")],
    model: Annotated[Path | None, Option(help="A trained model's folder.")] = None,
    plugin: Plugins = None,
    device: Device = "auto",
) -> None:
    """Print predictions in a leaderboard's format."""
    from perturblab.events.data.formats import read_labelled, read_records
    from perturblab.events.results.submission import duee_lines, fndee_lines

    records = read_labelled(file)
    if model:
        from perturblab.events.models.extractor import Extractor
        from perturblab.events.models.tuning import tune_process

        tune_process()
        texts = list(read_records(file))
        extractor = Extractor.load(model, device, plugins=plugin or ())
        records = iter(progress(extractor.extract_records(iter(texts)), "extracting", len(texts)))
    for line in (duee_lines if leaderboard == "duee" else fndee_lines)(list(records)):
        print(line)
