"""Write the HTML report."""

from pathlib import Path

from perturblab.core.console import run_script
from perturblab.report.page.render import Predictions, write_report
from perturblab.settings.load import load_settings
from stages.results import trained_models


def main(tables: Path, events: Path, vision: Path, out: Path) -> None:
    settings = load_settings()
    predictions = [
        Predictions(model, events / "data" / dataset / "test.jsonl", events / "predictions" / f"{model}.jsonl")
        for model, dataset in trained_models(settings).items()
    ]
    galleries = [vision / "gallery" / f"{model}.png" for model in settings.vision.models]
    tracks = {track: tables / track for track in ("events", "vision")}
    write_report(out, tracks, predictions, galleries, settings.model_dump(mode="json"))


if __name__ == "__main__":
    run_script(main)
