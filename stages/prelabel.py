"""Label the articles that mention an exercise, and write Label Studio tasks for those not yet corrected."""

from pathlib import Path

from perturblab.core.console import run_script
from perturblab.core.errors import InputError
from perturblab.core.files import atomic_path, write_json, write_text
from perturblab.events.data.corrections import find_labels, read_corrections
from perturblab.events.data.formats import read_records, write_records
from perturblab.events.data.label_studio.tasks import labelling_config, to_task
from perturblab.events.data.schema import read_schema
from perturblab.events.labelling.prelabel import Prelabeller, about_exercises, certainty
from perturblab.settings.load import load_settings


def main(corpus: Path, out: Path) -> None:
    settings = load_settings()
    labels = settings.labels
    schema = read_schema(labels.schema_file)
    corrections = read_corrections(labels.corrections, schema)
    prelabeller = Prelabeller(labels.prelabel_model, settings.device)
    if strays := [name for name, roles in prelabeller.schema.items() if not set(roles) <= set(schema.get(name, ()))]:
        labeller = labels.prelabel_model or "the rules"
        raise InputError(f"lacks the event type {strays[0]!r} of {labeller}, or one of its roles", labels.schema_file)

    articles = list(read_records(corpus))
    corrected = {one.id for one, found in zip(articles, find_labels(articles, corrections)[0], strict=True) if found}
    records = prelabeller.label(about_exercises(articles))
    with atomic_path(out) as draft:
        write_records(draft / "labelled.jsonl", records)
        write_json(draft / "tasks.json", [to_task(one, certainty(one)) for one in records if one.id not in corrected])
        write_text(draft / "config.xml", labelling_config(schema))


if __name__ == "__main__":
    run_script(main)
