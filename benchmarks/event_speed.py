"""RoFormerFC's training and extraction against transformers' Trainer with pytorch-crf, on any labelled data set."""

import random
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import torch

from benchmarks.measure import now, record, timed
from benchmarks.plain_roformer import PlainRoFormer
from perturblab.core.console import run_script
from perturblab.core.runtime import seed_everything
from perturblab.events.data.datasets import split_dataset
from perturblab.events.data.records import Record
from perturblab.events.models.extractor import Extractor
from perturblab.events.models.tuning import tune_process
from perturblab.events.scoring import score
from perturblab.events.training.assembly import assemble
from perturblab.events.training.learner import Learner
from perturblab.events.training.schedule import Schedule
from perturblab.settings.events import FgmSettings, SystemSettings, TrainingSettings
from perturblab.settings.labels import Dataset, Split

_EVALUATIONS = 5


def main(
    data: Path,
    checkpoint: str = "google-bert/bert-base-chinese",
    layers: int = 3,
    batch_size: int = 16,
    steps: int = 100,
    documents: int = 320,
    extraction_batch: int = 16,
    device: str = "auto",
) -> None:
    """Both sides learn from the same windows, and from the clean and the perturbed loss; then they read the same texts.

    The peer keeps to float32 where perturblab does, and the times leave out the evaluations on dev.
    """
    tune_process()
    seed_everything(0)
    fgm = FgmSettings(clean_loss=True)
    system = SystemSettings(encoder="roformer", checkpoint=checkpoint, layers=layers, fgm=fgm)
    settings = TrainingSettings(epochs=steps, max_steps=steps, batch_size=batch_size, learning_rate=2e-4)
    dataset = split_dataset(Dataset(path=data), Split(), 0)
    dev, test = _sample(dataset.splits["dev"], documents // 2), _sample(dataset.splits["test"], documents)
    model, windows = assemble(system, settings, dataset.schema, dataset.splits["train"])
    windows = _sample(windows, steps * batch_size)
    learner, extractor = Learner(model, settings, fgm, device), Extractor(model)
    plain = PlainRoFormer(model)
    with torch.no_grad():
        loss = plain.eval()(**plain.inputs(windows[:2]))["loss"]
        torch.testing.assert_close(model.eval()(model.batch(windows[:2])) / 2, loss, rtol=0.02, atol=0)

    ours, schedule = Curve(dev, extractor.extract_records, steps), Schedule(windows, settings, 0)
    for step, batch in enumerate(schedule.batches(), 1):
        learner.step(batch, schedule.rate(step))
        ours.after_step(step)
    theirs = Curve(dev, lambda records: plain.extract(records, extraction_batch), steps)
    plain.learn(windows, settings, fgm.epsilon, theirs.after_step)

    reached = min(max(f1 for _, f1 in curve.points) for curve in (ours, theirs))
    plain = PlainRoFormer(model)
    plain_extraction, _ = timed(lambda: list(plain.extract(test, extraction_batch)))
    extraction, _ = timed(lambda: extractor.extract_records(test))
    figures = {
        "weights": model.config.weights,
        "training": {"steps": steps, "batch_size": batch_size} | _compared(theirs.seconds, ours.seconds),
        "to_dev_f1": {"f1": reached, "documents": len(dev)} | _compared(theirs.until(reached), ours.until(reached)),
        "seconds_and_dev_f1": {"plain": theirs.points, "ours": ours.points},
        "extraction": {"documents": len(test)} | _compared(plain_extraction, extraction),
    }
    record(f"event_speed-{data.stem}-{model.device.type}", figures)


class Curve:
    """Dev F1 against seconds of training, counted from the end of the first step, which holds the set-up."""

    def __init__(self, dev: list[Record], extract: Callable[[list[Record]], Iterable[Record]], steps: int) -> None:
        self._dev, self._extract, self._steps = dev, extract, steps
        self.seconds, self._since = 0.0, 0.0
        self.points: list[tuple[float, float]] = []

    def after_step(self, step: int) -> None:
        if step == 1:
            self._since = now()
        elif step * _EVALUATIONS % self._steps < _EVALUATIONS:
            self.seconds += now() - self._since
            self.points.append((self.seconds, score(self._dev, list(self._extract(self._dev)))["char"]["f1"]))
            self._since = now()

    def until(self, wanted: float) -> float:
        return next(seconds for seconds, f1 in self.points if f1 >= wanted)


def _sample(items: Sequence, most: int) -> list:
    return random.sample(items, min(most, len(items)))


def _compared(plain: float, ours: float) -> dict[str, float]:
    return {"plain_seconds": plain, "seconds": ours, "ratio": plain / ours}


if __name__ == "__main__":
    run_script(main)
