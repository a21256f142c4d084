"""A head that gives each token a role, or none, and takes each run of one role as an argument."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import torch
from torch import Tensor, nn

import perturblab as pl


class Runs(pl.Head):
    def __init__(self, task: pl.Task, dropout: float = 0.1) -> None:
        super().__init__(task)
        self.labels = [None, *((name, role) for name, roles in task.schema.items() for role in roles)]
        self.classify = nn.Sequential(nn.Dropout(dropout), nn.Linear(task.size, len(self.labels)))

    def loss(self, hidden: Tensor, mask: Tensor, windows: Sequence[pl.Window]) -> Tensor:
        gold = torch.zeros_like(mask, dtype=torch.long)
        for row, window in enumerate(windows):
            for event in window.events:
                for (first, last), role, _ in event.mentions:  # token n is at 1 + n, after [CLS]
                    gold[row, 1 + first : 2 + last] = self.labels.index((event.type, role))
        return nn.functional.cross_entropy(self.classify(hidden)[mask], gold[mask], reduction="sum")

    def decode(self, hidden: Tensor, mask: Tensor, windows: Sequence[pl.Window]) -> list[list[pl.TokenEvent]]:
        chances, labels = self.classify(hidden[:, 1:]).softmax(2).max(2)
        return [list(self.events(labels[row, : len(one.ids)], chances[row])) for row, one in enumerate(windows)]

    def events(self, labels: Tensor, chances: Tensor) -> Iterator[pl.TokenEvent]:
        for label, run in groupby(range(len(labels)), labels.tolist().__getitem__):
            if label:
                places, (name, role) = list(run), self.labels[label]
                sure = chances[places].min().item()
                yield pl.TokenEvent(name, None, [pl.Mention(pl.TokenSpan(places[0], places[-1]), role, sure)], sure)
