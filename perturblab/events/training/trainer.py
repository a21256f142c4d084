"""Train a system, keep the weights that score best on the dev split, and write the model folder."""

import logging
import math
from collections.abc import Sequence
from contextlib import nullcontext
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
from perturblab.events.models.skipping import skippings
from perturblab.events.models.storage import check_replaceable, write_model
from perturblab.events.scoring import score
from perturblab.events.training.assembly import assemble, inherit_head
from perturblab.events.training.learner import Learner
from perturblab.events.training.progress import Point, Progress, ProgressFile
from perturblab.events.training.schedule import Schedule
from perturblab.events.training.seen import Seen
from perturblab.events.training.teacher import Teacher
from perturblab.settings.events import FGM_WITH_FROZEN, FgmSettings, Plugins, SystemSettings, TrainingSettings

logger = logging.getLogger(__name__)

_THRESHOLDS = [step / 20 for step in range(2, 15)]
_NO_LOSS = 0.005
"""Of F1: less than the difference that one event makes in a small dev split."""


class Trained(NamedTuple):
    curve: list[Point]
    weights: str
    """What the weights started from."""


class _Attempt(NamedTuple):
    model: EventModel
    progress: Progress
    rank: int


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
    teacher: Teacher | None = None,
    plugins: Plugins = (),
) -> Trained | None:
    """Of several processes, only the first writes the folder and returns a result.

    A killed run goes on from FOLDER.checkpoint, and ends with the weights that it would have reached unharmed.
    """
    check_replaceable(folder)
    settings = TrainingSettings(**settings.model_dump() | system.training)
    if settings.frozen_layers and system.fgm:
        raise InputError(FGM_WITH_FROZEN)
    if system.adapt:
        raise InputError("the system's encoder has yet to be adapted; perturblab.train does both")
    if not any(event.arguments for record in dev for event in record.events):
        logger.warning("the dev records hold no arguments, so the last weights are kept")
        dev = []
    variants = system.fgm if isinstance(system.fgm, list) else [system.fgm]
    paths = [Path(f"{folder.resolve()}{f'.{index}' if index else ''}.checkpoint") for index in range(len(variants))]

    def attempt(fgm: FgmSettings | None, path: Path) -> _Attempt:
        with torch.random.fork_rng(range(torch.cuda.device_count())):
            torch.manual_seed(seed)
            model, windows = assemble(system, settings, schema, records, start, plugins, taught)
            imitated = lesson.model_to_imitate(model) if lesson and not start else None
            if imitated:
                inherit_head(model, imitated)
            with model.encoder.frozen(settings.frozen_layers):
                learner = Learner(model, settings, fgm, device, imitated.encoder if imitated else None)
                saved = ProgressFile(path, learner, (system, settings, model.config, windows, dev, seed))
                progress = _learn(learner, Schedule(windows, settings, seed), dev, saved, system.threshold == "dev")
        if len(variants) > 1 and learner.rank == 0:
            saved.save(progress)
            model.config.weights += f"; FGM chosen on dev: {_named(fgm)}"
        return _Attempt(model, progress, learner.rank)

    boldest = next(skippings(records), None) if system.skip else None
    with teacher.lesson([*records, *dev], device, plugins, boldest) if teacher else nullcontext() as lesson:
        taught = lesson.records if lesson else []
        seen = Seen.of_models(start, teacher.model if teacher else None)
        seen = seen.continued(one.text for one in [*records, *dev, *taught])
        model, progress, rank = max(map(attempt, variants, paths), key=lambda one: one.progress.best_f1())
    if rank:
        return None
    model.load_state_dict(progress.best, strict=False)
    model.config.threshold = progress.threshold
    if teacher:
        model.config.weights += f"; also taught on {len(taught)} texts that {teacher.model.name} labelled"
    if system.skip:
        _choose_skipping(model, records, dev, progress.best_f1() - (_NO_LOSS if system.skip is True else system.skip))
    with atomic_path(folder) as draft:
        write_model(draft, model)
        seen.write(draft)
    for path in paths:
        path.unlink(missing_ok=True)
    return Trained(progress.curve, model.config.weights)


def _named(fgm: FgmSettings | None) -> str:
    return f"{fgm.step} step of {fgm.epsilon:g}{', with the clean loss' * fgm.clean_loss}" if fgm else "none"


def _learn(learner: Learner, schedule: Schedule, dev: Sequence[Record], saved: ProgressFile, tune: bool) -> Progress:
    settings, progress = schedule.settings, saved.resume()

    def has_stopped_rising() -> bool:
        return learner.any_process(progress.since_best() >= (settings.patience or math.inf))

    if has_stopped_rising():
        return progress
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
            if has_stopped_rising():
                logger.info("the dev score has stopped rising")
                break
        if learner.rank == 0 and progress.step % settings.checkpoint_steps == 0 and progress.step < schedule.steps:
            saved.save(progress)
    return progress


def _choose_skipping(model: EventModel, records: Sequence[Record], dev: Sequence[Record], least_f1: float) -> None:
    for skipping in skippings(records) if dev else ():
        model.config.skipping = skipping
        f1, _ = best_threshold(model, dev, [model.config.threshold])
        logger.info("skipping all but %s sentences around triggers: dev F1 %.3f", skipping.reach or "a text's", f1)
        if f1 >= least_f1:
            return
    logger.info("no text is skipped: the dev split cannot show that it is safe")
    model.config.skipping = None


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
    """The character F1 and its threshold. Each is judged with its neighbours, since a small dev split is noisy.

    Of those that do about as well, the one nearest to half the F1 wins: it is the best for true probabilities.
    """
    candidates = list(Extractor(model).candidates(dev))
    extractors = [Extractor(model, threshold) for threshold in thresholds]
    scores = [score(dev, [one.selected(*pair) for pair in candidates])["char"]["f1"] for one in extractors]
    smoothed = np.convolve(np.pad(scores, 1, "edge"), [0.25, 0.5, 0.25], "valid")
    close = np.flatnonzero(smoothed >= smoothed.max() - _NO_LOSS).tolist()
    best = min(close, key=lambda index: abs(thresholds[index] - smoothed.max() / 2))
    return scores[best], thresholds[best]
