"""Write the HTML report from whatever has run so far."""

from pathlib import Path

from perturblab.core.console import run_script
from perturblab.report.page.articles import Predictions
from perturblab.report.page.render import Sources, write_report
from perturblab.settings.load import load_settings
from stages.results import trained_models


def main(tables: Path, events: Path, vision: Path, out: Path, crawl: Path = Path("work/news/crawl")) -> None:
    settings = load_settings()
    predictions = [
        Predictions(model, events / "data" / dataset / "test.jsonl", events / "predictions" / f"{model}.jsonl")
        for model, dataset in trained_models(settings).items()
    ]
    sources = Sources(tables, crawl, events / "exercises", vision, predictions)
    write_report(out, sources, settings.model_dump(mode="json"))


if __name__ == "__main__":
    run_script(main)
