"""Join the corpus with corrections, given labels and machine labels."""

from pathlib import Path

from perturblab.core.console import run_script
from perturblab.core.errors import InputError
from perturblab.core.files import atomic_path
from perturblab.events.data.corrections import read_corrections
from perturblab.events.data.formats import read_labelled, read_records, write_records
from perturblab.events.data.schema import read_schema, write_schema
from perturblab.events.labelling.jsee import assemble
from perturblab.settings.load import load_settings


def main(corpus: Path, prelabelled: Path, out: Path) -> None:
    labels = load_settings().labels
    schema = read_schema(labels.schema_file)
    records = assemble(
        read_records(corpus),
        machine=list(read_labelled(prelabelled, schema)) if labels.keep_machine_labels else [],
        given=list(read_labelled(labels.given, schema)) if labels.given else [],
        corrections=read_corrections(labels.corrections, schema),
    )
    if not records:
        raise InputError(
            f"no article has labels yet; correct some of {prelabelled.with_name('tasks.json')}", labels.corrections
        )
    with atomic_path(out) as draft:
        write_records(draft / "labelled.jsonl", records)
        write_schema(draft / "schema.jsonl", schema)


if __name__ == "__main__":
    run_script(main)
