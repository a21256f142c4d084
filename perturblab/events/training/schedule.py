"""Which windows each step reads, and how fast it learns. Both follow from the seed and the step alone."""

import math
from collections.abc import Iterator, Sequence
from itertools import count, islice

import numpy as np

from perturblab.events.models.windows import Window
from perturblab.settings.events import TrainingSettings

_LENGTH_NOISE = 0.1


class Schedule:
    def __init__(self, windows: Sequence[Window], settings: TrainingSettings, seed: int) -> None:
        self.windows, self.settings, self.seed = windows, settings, seed
        in_full = settings.epochs * math.ceil(len(windows) / settings.batch_size)
        self.steps = min(in_full, settings.max_steps or in_full)
        evaluations = range(1, settings.evaluations + 1)
        self.evaluated_steps = {math.ceil(self.steps * index / settings.evaluations) for index in evaluations}

    def batches(self, done: int = 0) -> Iterator[list[Window]]:
        """The batches that remain after `done` steps."""
        return islice((batch for epoch in count() for batch in self._epoch(epoch)), done, self.steps)

    def rate(self, step: int) -> float:
        """The share of the learning rate at a step, counted from 1: linear warm-up, then linear decay."""
        warm = self.settings.warmup * self.steps
        return step / warm if step < warm else min(1.0, (self.steps - step + 1) / (self.steps - warm))

    def _epoch(self, epoch: int) -> Iterator[list[Window]]:
        """Windows of like length go together, to save padding; noise gives them new companions each epoch."""
        random = np.random.default_rng([self.seed, epoch])
        lengths = np.array([len(window.ids) for window in self.windows])
        order = np.argsort(lengths * random.uniform(1, 1 + _LENGTH_NOISE, len(lengths)))
        size = self.settings.batch_size
        for start in random.permutation(range(0, len(order), size)):
            yield [self.windows[index] for index in order[start : start + size]]
