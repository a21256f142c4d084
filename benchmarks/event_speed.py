"""RoFormerFC's training and extraction against the plain loop, on a folder that the split stage wrote."""

import random
from functools import partial
from pathlib import Path

import torch

from benchmarks.measure import record, timed
from benchmarks.plain_roformer import PlainRoFormer
from perturblab.core.console import run_script
from perturblab.core.runtime import seed_everything
from perturblab.events.data.formats import read_labelled
from perturblab.events.data.schema import read_schema
from perturblab.events.models.extractor import Extractor
from perturblab.events.models.windows import Window
from perturblab.events.training.assembly import assemble
from perturblab.events.training.learner import Learner
from perturblab.events.training.schedule import Schedule
from perturblab.settings.events import FgmSettings, SystemSettings, TrainingSettings


def main(
    data: Path,
    checkpoint: str = "google-bert/bert-base-chinese",
    layers: int = 3,
    batch_size: int = 16,
    steps: int = 4,
    documents: int = 320,
    extraction_batch: int = 16,
    device: str = "auto",
) -> None:
    """Both sides learn from the same `steps` batches' worth of windows, then read the same test documents."""
    seed_everything(0)
    fgm = FgmSettings()
    system = SystemSettings(encoder="roformer", checkpoint=checkpoint, layers=layers, fgm=fgm)
    settings = TrainingSettings(epochs=1, batch_size=batch_size)
    train, test = (list(read_labelled(data / f"{split}.jsonl")) for split in ("train", "test"))
    model, windows = assemble(system, settings, read_schema(data / "schema.jsonl"), train, None)
    windows, test = random.sample(windows, steps * batch_size), random.sample(test, min(documents, len(test)))
    learner = Learner(model, settings, fgm, device)

    def learn(some: list[Window]) -> None:
        for batch in Schedule(some, settings, 0).batches():
            learner.step(batch, 1.0)

    plain = PlainRoFormer(model)
    plain.learn(windows[:2], batch_size, fgm.epsilon)
    learn(windows[:2])
    plain_training, _ = timed(partial(plain.learn, windows, batch_size, fgm.epsilon))
    training, _ = timed(partial(learn, windows))
    learner.fgm = FgmSettings(clean_loss=True)  # the textbook's update, which learns from both passes
    training_both, _ = timed(partial(learn, windows))

    plain, extractor = PlainRoFormer(model), Extractor(model)
    list(plain.extract(test[:2], extraction_batch))
    list(extractor.extract_records(test[:2]))
    plain_extraction, _ = timed(lambda: list(plain.extract(test, extraction_batch)))
    extraction, _ = timed(lambda: list(extractor.extract_records(test)))
    batch = model.eval().batch(windows[:2])
    torch.testing.assert_close(model(batch) / 2, plain.loss(batch), rtol=0.02, atol=0)  # bfloat16 on a GPU

    figures = {
        "weights": model.config.weights,
        "training": {"windows": len(windows), "batch_size": batch_size} | _compared(plain_training, training),
        "training_with_clean_loss": _compared(plain_training, training_both),
        "extraction": {"documents": len(test)} | _compared(plain_extraction, extraction),
    }
    record(f"event_speed-{data.name}-{model.device.type}", figures)


def _compared(plain: float, ours: float) -> dict[str, float]:
    return {"plain_seconds": plain, "seconds": ours, "ratio": plain / ours}


if __name__ == "__main__":
    run_script(main)
