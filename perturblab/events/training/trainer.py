"""Train a system, keep the weights that score best on the dev split, and write the model folder."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from perturblab.core.console import progress as progress_bar
from perturblab.core.errors import InputError
from perturblab.core.files import atomic_path
from perturblab.core.runtime import seed_everything
from perturblab.events.data.records import Record, Schema
from perturblab.events.models.extractor import Extractor
from perturblab.events.models.model import EventModel
from perturblab.events.models.storage import check_replaceable, write_model
from perturblab.events.scoring import score
from perturblab.events.training.assembly import assemble
from perturblab.events.training.learner import Learner
from perturblab.events.training.progress import Checkpoint, Point, Progress
from perturblab.events.training.schedule import Schedule
from perturblab.events.training.seen import Seen
from perturblab.settings.events import SystemSettings, TrainingSettings

logger = logging.getLogger(__name__)


class Trained(NamedTuple):
    curve: list[Point]
    weights: str
    """What the weights started from."""


def train(
    system: SystemSettings,
    settings: TrainingSettings,
    schema: Schema,
    records: Sequence[Record],
    dev: Sequence[Record],
    folder: Path,
    *,
    seed: int = 0,
    device: str = "auto",
    start: Path | None = None,
) -> Trained | None:
    """Of several processes, only the first writes the folder and returns a result.

    A killed run goes on from FOLDER.checkpoint, and ends with the weights that it would have reached unharmed.
    """
    check_replaceable(folder)
    if not any(event.arguments for record in dev for event in record.events):
        logger.warning("the dev records hold no arguments, so the last weights are kept")
    seed_everything(seed)
    model, windows = assemble(system, settings, schema, records, start)
    seen = (Seen.read(start) if start else Seen()).continued(record.text for record in [*records, *dev])
    learner = Learner(model, settings, system.fgm, device)
    schedule = Schedule(windows, settings, seed)
    inputs = system, settings, schema, windows, dev, seed
    checkpoint = Checkpoint(Path(f"{folder.resolve()}.checkpoint"), learner, inputs)
    progress = checkpoint.resume()

    for batch in progress_bar(schedule.batches(progress.step), "training", schedule.steps - progress.step):
        progress.step += 1
        # Dropout follows from the step, so no generator's state needs saving.
        torch.manual_seed(np.random.SeedSequence([seed, progress.step, learner.rank]).generate_state(1).item())
        progress.losses.append(learner.step(batch, schedule.rate(progress.step)))
        if learner.rank == 0 and progress.step in schedule.evaluated_steps:
            _evaluate(model, dev, progress)
        if learner.rank == 0 and progress.step % settings.checkpoint_steps == 0 and progress.step < schedule.steps:
            checkpoint.save(progress)

    if learner.rank:
        return None
    model.load_state_dict(progress.best)
    with atomic_path(folder) as draft:
        write_model(draft, model)
        seen.write(draft)
    checkpoint.discard()
    return Trained(progress.curve, model.config.weights)


def _evaluate(model: EventModel, dev: Sequence[Record], progress: Progress) -> None:
    loss = torch.stack(progress.losses).mean().item()
    if not math.isfinite(loss):
        raise InputError(f"the loss is not finite by step {progress.step}; lower the learning rates")
    f1 = score(dev, Extractor(model).extract_records(dev))["char"]["f1"] if dev else 0.0
    logger.info("step %d: loss %.3f, dev F1 %.3f", progress.step, loss, f1)
    if all(f1 >= point.dev_f1 for point in progress.curve):
        progress.best = {name: weight.to("cpu", copy=True) for name, weight in model.state_dict().items()}
    progress.curve.append(Point(progress.step, loss, f1))
    progress.losses.clear()
