"""The paper's head: a CRF over BIO tags of (event type, role). It finds one event a type, and no triggers."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from perturblab.events.models.crf import CRF
from perturblab.events.models.head import Head, Task
from perturblab.events.models.windows import Mention, TokenEvent, TokenSpan, Window

FORBIDDEN = -1e4
"""No path crosses such a transition, so its gradient is zero and it stays."""


class TagHead(Head):
    """Tag 0 is O; the n-th (type, role) begins with tag 2n + 1 and continues with tag 2n + 2."""

    label_modules = ("emit", "crf")

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.labels = [(name, role) for name, roles in task.schema.items() for role in roles]
        self.begin_tags = {label: 2 * index + 1 for index, label in enumerate(self.labels)}
        count = 2 * len(self.labels) + 1
        self.dropout = nn.Dropout(0.1)
        self.emit = nn.Linear(task.size, count)
        self.crf = CRF(count, batch_first=True)
        tags = torch.arange(count)
        inside = (tags > 0) & (tags % 2 == 0)
        same_label = (tags[:, None] + 1) // 2 == (tags + 1) // 2
        with torch.no_grad():
            self.emit.bias[0] = math.log(4 * count)  # most tokens are O
            self.crf.start_transitions[inside] = FORBIDDEN
            self.crf.transitions[inside & ~same_label] = FORBIDDEN

    def targets(self, windows: Sequence[Window]) -> Tensor:
        return pad_sequence([torch.tensor(self.tags(window)) for window in windows], batch_first=True)

    def tags(self, window: Window) -> list[int]:
        """Of overlapping arguments the shorter is kept, which leaves room for the most."""
        tags = [0] * len(window.ids)
        spans = [(m.span, self.begin_tags[event.type, m.role]) for event in window.events for m in event.mentions]
        for (first, last), begin in sorted(spans, key=lambda pair: pair[0].last - pair[0].first):
            if not any(tags[first : last + 1]):
                tags[first : last + 1] = [begin] + [begin + 1] * (last - first)
        return tags

    def loss(self, hidden: Tensor, mask: Tensor, windows: Sequence[Window]) -> Tensor:
        emissions = self.emit(self.dropout(hidden[:, 1:-1]))
        return -self.crf(emissions, self.targets(windows).to(hidden.device), mask[:, 2:])

    def decode(self, hidden: Tensor, mask: Tensor, windows: Sequence[Window]) -> list[list[TokenEvent]]:
        emissions, mask = self.emit(hidden[:, 1:-1]), mask[:, 2:]
        paths = self.crf.decode(emissions, mask)
        chosen = pad_sequence([torch.tensor(path) for path in paths], batch_first=True).to(hidden.device)
        marginals = self.crf.marginals(emissions, mask).gather(2, chosen[..., None])[..., 0].clamp(max=1).tolist()
        return [self.events(path, chances) for path, chances in zip(paths, marginals, strict=True)]

    def events(self, tags: list[int], chances: list[float]) -> list[TokenEvent]:
        """An argument is as sure as its least sure tag, and an event as its surest argument."""
        mentions: dict[str, list[Mention]] = {}
        for first, tag in enumerate(tags):
            if tag % 2:
                last = first
                while last + 1 < len(tags) and tags[last + 1] == tag + 1:
                    last += 1
                name, role = self.labels[tag // 2]
                mentions.setdefault(name, []).append(
                    Mention(TokenSpan(first, last), role, min(chances[first : last + 1]))
                )
        return [TokenEvent(name, None, found, max(m.confidence for m in found)) for name, found in mentions.items()]
