"""`perturblab extract`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from perturblab.core.console import new_app, print_json, progress

app = new_app()


@app.command()
def extract(
    file: Annotated[Path, Argument(help='JSON Lines or a JSON array of objects with a "text".')],
    model: Annotated[Path, Option(help="A trained model's folder, such as work/events/models/span-jsee-0.")],
    device: Annotated[str, Option(help="auto, cpu, mps, cuda or cuda:N.")] = "auto",
) -> None:
    """Find the events in texts; print DuEE records with offsets and confidences."""
    from perturblab.events.data.formats import read_records, to_duee
    from perturblab.events.models.extractor import Extractor

    for record in progress(Extractor.load(model, device).extract_records(read_records(file)), "extracting"):
        print_json(to_duee(record))
