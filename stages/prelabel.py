"""Draft labels for the articles on the schema's topic, and write Label Studio tasks for those not yet corrected."""

from pathlib import Path

from perturblab.core.console import run_script
from perturblab.core.files import atomic_path, write_json, write_text
from perturblab.events.data.corrections import read_corrections
from perturblab.events.data.formats import read_records, write_records
from perturblab.events.data.label_studio.tasks import labelling_config, to_tasks
from perturblab.events.data.schema import read_schema
from perturblab.events.labelling.keywords import Keywords
from perturblab.events.labelling.prelabel import Prelabeller, about_exercises, still_open
from perturblab.events.models.tuning import tune_process
from perturblab.settings.load import load_settings


def main(corpus: Path, out: Path) -> None:
    tune_process()
    settings = load_settings()
    labels, plugins = settings.labels, settings.events.named_plugins()
    schema, keywords = read_schema(labels.schema_file), Keywords.read(labels.schema_file)
    corrections = read_corrections(labels.corrections, schema)
    prelabeller = Prelabeller(labels.prelabel_model, settings.device, schema=schema, keywords=keywords, plugins=plugins)

    articles = list(read_records(corpus))
    open_ids = {article.id for article in still_open(articles, corrections)}
    articles = [article for article in articles if keywords.is_on_topic(article.text)]
    if prelabeller.is_about_exercises and not keywords.topic:
        articles = list(about_exercises(articles))
    to_do = prelabeller.label([article for article in articles if article.id in open_ids], corrections)
    done = prelabeller.draft([article for article in articles if article.id not in open_ids])
    with atomic_path(out) as draft:
        write_records(draft / "labelled.jsonl", to_do + done)
        write_json(draft / "tasks.json", to_tasks(to_do))
        write_text(draft / "config.xml", labelling_config(schema))


if __name__ == "__main__":
    run_script(main)
