"""Train one system on one data set with one seed."""

import json
from pathlib import Path

from perturblab.core.console import run_script
from perturblab.core.results import Basis, Row, write_rows
from perturblab.core.runtime import seed_everything
from perturblab.events.data.formats import read_labelled
from perturblab.events.data.schema import read_schema
from perturblab.events.models.tuning import tune_process
from perturblab.events.training.teacher import Teacher
from perturblab.events.training.trainer import train
from perturblab.settings.load import load_settings

ENCODERS = Path("work/events/encoders")


def main(name: str, seed: int, data: Path, model: Path, results: Path) -> None:
    """NAME is a key of events.systems or of events.transfers."""
    settings = load_settings()
    tune_process()
    seed_everything(seed)
    transfer = settings.events.transfers.get(name)
    system_name = transfer.system if transfer else name
    system = settings.events.systems[system_name]
    if system.adapt:
        system = system.on_adapted(ENCODERS / system_name)
    schema = read_schema(data / "schema.jsonl")
    records, dev = (list(read_labelled(data / f"{split}.jsonl", schema)) for split in ("train", "dev"))
    start, teacher = transfer.start if transfer else None, None
    if transfer and transfer.by == "labels":
        test = list(read_labelled(data / "test.jsonl"))
        start, teacher = None, Teacher(transfer.start, settings.events.unlabelled or (), transfer.max_texts, test)
    trained = train(
        *(system, settings.events.training, schema, records, dev, model),
        seed=seed,
        device=settings.device,
        start=start,
        teacher=teacher,
        plugins=settings.events.named_plugins(),
    )
    if trained:
        card = json.loads((data / "card.json").read_bytes())
        basis = Basis(card["data"], card["labels"], trained.weights, len(dev))
        key = {"dataset": data.name, "system": name, "seed": str(seed)}
        points = ((str(step), {"loss": loss, "dev_f1": f1}) for step, loss, f1 in trained.curve)
        write_rows(results, (Row("training_curve", key | {"step": step}, values, basis) for step, values in points))


if __name__ == "__main__":
    run_script(main)
