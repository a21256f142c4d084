"""The event head: the span head, remade for articles that mention one event many times.

It reads the whole window before it looks for triggers, does not hold it against an argument that the labels chose
another mention of the same words, and chooses among rival types last, from the whole event.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from perturblab.events.encoders.attention import Dropout
from perturblab.events.encoders.tokenizer import Tokens
from perturblab.events.models.head import Head, Task
from perturblab.events.models.span_head import SIZE, BothWays, SpanHead, as_indices
from perturblab.events.models.span_scores import IMPOSSIBLE, span_loss
from perturblab.events.models.windows import Mention, Window

_MEMORY = 128
_WIDE = SIZE + 2 * _MEMORY
_HINT_BITS = 62


class WindowReader(BothWays):
    def __init__(self, size: int, dropout: float) -> None:
        super().__init__()
        self.narrow = nn.Linear(size, SIZE)
        self.hints = nn.Linear(_HINT_BITS, SIZE, bias=False)
        self.add_lstms(_MEMORY)
        self.dropout = Dropout(dropout)

    def forward(self, hidden: Tensor, mask: Tensor, hints: Tensor) -> Tensor:
        bits = (hints[..., None] >> torch.arange(_HINT_BITS, device=hints.device)) & 1
        features = functional.gelu(self.narrow(self.dropout(hidden)) + 4 * self.hints(bits.float()))
        return self.dropout(self.read(functional.layer_norm(features, (SIZE,)), mask))


class EventHead(SpanHead):
    label_modules = (*SpanHead.label_modules, "types")

    def __init__(self, task: Task, dropout: float = 0.15, rules: bool = False, repeats: bool = True) -> None:
        Head.__init__(self, task)
        self.rules, self.repeats = rules, repeats
        group_of = {name: group for group in task.rivals for name in group}
        self.build(list(dict.fromkeys(group_of.get(name, (name,)) for name in task.schema)), _WIDE, _MEMORY)
        self.context = WindowReader(task.size, dropout)
        slots, choices = self.role_ids.shape[1], max(map(len, self.groups))
        self.types = nn.Linear(2 * _WIDE + 2 * slots, len(self.groups) * choices)
        allowed = torch.arange(choices) < torch.tensor([[len(group)] for group in self.groups])
        self.register_buffer("choices", allowed, persistent=False)

    def hints(self, text: str, tokens: Tokens) -> Sequence[int]:
        if not self.rules:
            return ()
        from perturblab.events.models.rule_hints import rule_hints

        return rule_hints(text, tokens)

    def features(self, hidden: Tensor, mask: Tensor, windows: Sequence[Window]) -> Tensor:
        rows = [torch.tensor([0, *(window.hints or [0] * len(window.ids)), 0]) for window in windows]
        return self.context(hidden, mask, pad_sequence(rows, batch_first=True).to(hidden.device))

    def event_loss(
        self, features: Tensor, scores: Tensor, triggers: Tensor, arguments: Tensor, windows: Sequence[Window]
    ) -> Tensor:
        events = [event for window in windows for event in window.events]
        types = torch.tensor(
            [self.groups[self.labels[one.type]].index(one.type) for one in events], device=scores.device
        )
        loss = functional.cross_entropy(self._type_scores(features, scores, triggers), types, reduction="sum")
        if self.repeats:
            rows, gold = triggers[:, 0].tolist(), set(map(tuple, arguments.tolist()))
            others = {
                (event, role, place + 1, extent)
                for event, role, first, extent in gold
                for place in _places(windows[rows[event]].ids, first - 1, extent + 1)
            }
            scores = scores.index_put(
                tuple(as_indices(sorted(others - gold), scores.device).T), scores.new_tensor(IMPOSSIBLE)
            )
        return loss + span_loss(scores, arguments)

    def type_shares(self, features: Tensor, scores: Tensor, triggers: Tensor) -> list[list[float]]:
        return self._type_scores(features, scores, triggers).softmax(1).tolist()

    def distinct(self, mentions: list[Mention], window: Window) -> list[Mention]:
        if not self.repeats:
            return mentions
        by_chance = sorted(mentions, key=lambda one: one.confidence)
        return list({(one.role, *window.ids[one.span.first : one.span.last + 1]): one for one in by_chance}.values())

    def _type_scores(self, features: Tensor, scores: Tensor, triggers: Tensor) -> Tensor:
        """From the trigger, the mean of the likely arguments, and how many each role has."""
        begins = (2 * scores.detach().amax(3)).sigmoid()
        weights = begins.sum(1)
        mean = (weights[:, None] @ features)[:, 0] / (weights.sum(1, keepdim=True) + 0.5)
        trigger = features.take_along_dim(triggers[:, 2, None, None], dim=1)[:, 0]
        evidence = torch.cat([trigger, mean, begins.amax(2), begins.sum(2).log1p()], dim=1)
        labels = triggers[:, 1]
        of_group = self.types(evidence).unflatten(1, self.choices.shape)[torch.arange(len(labels)), labels]
        return of_group.where(self.choices[labels], IMPOSSIBLE)


def _places(ids: list[int], first: int, width: int) -> Iterator[int]:
    """Where the same tokens stand."""
    words = ids[first : first + width]
    return (place for place, token in enumerate(ids) if token == words[0] and ids[place : place + width] == words)
