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
from perturblab.events.data.records import Record, Schema
from perturblab.events.models.extractor import Extractor
from perturblab.events.models.model import EventModel
from perturblab.events.models.storage import check_replaceable, write_model
from perturblab.events.scoring import score
from perturblab.events.training.assembly import assemble
from perturblab.events.training.learner import Learner
from perturblab.events.training.progress import Point, Progress, ProgressFile
from perturblab.events.training.schedule import Schedule
from perturblab.events.training.seen import Seen
from perturblab.settings.events import Plugins, SystemSettings, TrainingSettings

logger = logging.getLogger(__name__)

_THRESHOLDS = [step / 20 for step in range(2, 15)]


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
    plugins: Plugins = (),
) -> Trained | None:
    """Of several processes, only the first writes the folder and returns a result.

    A killed run goes on from FOLDER.checkpoint, and ends with the weights that it would have reached unharmed.
    """
    check_replaceable(folder)
    settings = TrainingSettings(**settings.model_dump() | system.training)
    if settings.frozen_layers and system.fgm:
        raise InputError("FGM moves the word embeddings, which frozen layers never read again; choose one of the two")
    if not any(event.arguments for record in dev for event in record.events):
        logger.warning("the dev records hold no arguments, so the last weights are kept")
        dev = []
    seen = (Seen.read(start) if start else Seen()).continued(record.text for record in [*records, *dev])
    with torch.random.fork_rng(range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        model, windows = assemble(system, settings, schema, records, start, plugins)
        with model.encoder.frozen(settings.frozen_layers):
            learner = Learner(model, settings, system.fgm, device)
            inputs = system, settings, model.config, windows, dev, seed
            saved = ProgressFile(Path(f"{folder.resolve()}.checkpoint"), learner, inputs)
            progress = _learn(learner, Schedule(windows, settings, seed), dev, saved, system.threshold == "dev")

    if learner.rank:
        return None
    model.load_state_dict(progress.best, strict=False)
    model.config.threshold = progress.threshold
    with atomic_path(folder) as draft:
        write_model(draft, model)
        seen.write(draft)
    saved.discard()
    return Trained(progress.curve, model.config.weights)


def _learn(learner: Learner, schedule: Schedule, dev: Sequence[Record], saved: ProgressFile, tune: bool) -> Progress:
    settings, progress = schedule.settings, saved.resume()
    for batch in progress_bar(schedule.batches(progress.step), "training", schedule.steps - progress.step):
        progress.step += 1
        # Dropout follows from the step, so no generator's state needs saving.
        torch.manual_seed(np.random.SeedSequence([schedule.seed, progress.step, learner.rank]).generate_state(1).item())
        progress.losses.append(learner.step(batch, schedule.rate(progress.step)))
        learner.update_average(progress.step)
        if progress.step in schedule.evaluated_steps:
            if learner.rank == 0:
                with learner.averaged():
                    _evaluate(learner.model, dev, progress, tune)
            if learner.any_process(progress.since_best() >= (settings.patience or math.inf)):
                logger.info("the dev score has stopped rising")
                break
        if learner.rank == 0 and progress.step % settings.checkpoint_steps == 0 and progress.step < schedule.steps:
            saved.save(progress)
    return progress


def _evaluate(model: EventModel, dev: Sequence[Record], progress: Progress, tune: bool) -> None:
    loss = torch.stack(progress.losses).mean().item()
    if not math.isfinite(loss):
        raise InputError(f"the loss is not finite by step {progress.step}; lower the learning rates")
    thresholds = _THRESHOLDS if tune else [model.config.threshold]
    f1, threshold = best_threshold(model, dev, thresholds) if dev else (0.0, model.config.threshold)
    logger.info("step %d: loss %.3f, dev F1 %.3f at threshold %g", progress.step, loss, f1, threshold)
    progress.curve.append(Point(progress.step, loss, f1))
    progress.losses.clear()
    if not progress.since_best():
        fixed = {name for name, weight in model.named_parameters() if not weight.requires_grad}
        weights = model.state_dict().items()
        progress.best = {name: weight.to("cpu", copy=True) for name, weight in weights if name not in fixed}
        progress.threshold = threshold


def best_threshold(model: EventModel, dev: Sequence[Record], thresholds: Sequence[float]) -> tuple[float, float]:
    """The character F1 and its threshold. Each is judged with its neighbours, since a small dev split is noisy."""
    candidates = list(Extractor(model).candidates(dev))
    extractors = [Extractor(model, threshold) for threshold in thresholds]
    scores = [score(dev, [one.selected(*pair) for pair in candidates])["char"]["f1"] for one in extractors]
    best = int(np.convolve(np.pad(scores, 1, "edge"), [1, 2, 1], "valid").argmax())
    return scores[best], thresholds[best]
