"""How far a training has come, kept on disk so that a killed run can go on."""

import hashlib
import logging
import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from perturblab.core.files import atomic_path
from perturblab.core.fingerprints import code_digest
from perturblab.events.training.learner import Learner

logger = logging.getLogger(__name__)

_CODE = ("encoders", "models", "training")


class Point(NamedTuple):
    """The mean training loss since the last point, and the character F1 on the dev split."""

    step: int
    loss: float
    dev_f1: float


@dataclass
class Progress:
    step: int = 0
    losses: list[Tensor] = field(default_factory=list)
    curve: list[Point] = field(default_factory=list)
    best: dict[str, Tensor] = field(default_factory=dict)
    """The best weights so far, of those that learn."""
    threshold: float = 0.0

    def best_f1(self) -> float:
        return max((point.dev_f1 for point in self.curve), default=0.0)

    def since_best(self) -> int:
        """The evaluations since the best, which is the last of equals."""
        scores = [point.dev_f1 for point in reversed(self.curve)]
        return scores.index(max(scores)) if scores else 0


class ProgressFile:
    """One file, which counts only for the inputs, starting weights and code that wrote it."""

    def __init__(self, path: Path, learner: Learner, inputs: Any) -> None:
        self.path, self.learner = path, learner
        digest = hashlib.sha256(repr((inputs, learner.processes, learner.model.device.type)).encode())
        for weight in learner.model.state_dict().values():
            digest.update(weight.cpu().numpy().data)
        sources = (source for folder in _CODE for source in (Path(__file__).parents[1] / folder).glob("*.py"))
        self.fingerprint = digest.hexdigest() + code_digest(*sources)

    def resume(self) -> Progress:
        if not self.path.is_file():
            return Progress()
        try:
            saved = torch.load(self.path, "cpu", weights_only=True)
        except (OSError, RuntimeError, EOFError, pickle.UnpicklingError):
            saved = {}
        if saved.get("fingerprint") != self.fingerprint:
            logger.info("%s does not belong to these settings, data and code; starting afresh", self.path)
            return Progress()
        self.learner.model.load_state_dict(saved["model"])
        self.learner.optimizer.load_state_dict(saved["optimizer"])
        for average, weight in zip(self.learner.average, saved["average"], strict=True):
            average.copy_(weight)
        logger.info("resuming after step %d", saved["step"])
        losses = [loss.to(self.learner.model.device) for loss in saved["losses"]]
        curve = [Point(*point) for point in saved["curve"]]
        return Progress(saved["step"], losses, curve, saved["best"], saved["threshold"])

    def save(self, progress: Progress) -> None:
        state = vars(progress) | {"curve": [tuple(point) for point in progress.curve], "fingerprint": self.fingerprint}
        state |= {"model": self.learner.model.state_dict(), "optimizer": self.learner.optimizer.state_dict()}
        state |= {"average": self.learner.average}
        with atomic_path(self.path) as draft:
            torch.save(state, draft)
