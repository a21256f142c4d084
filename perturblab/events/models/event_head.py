"""The event head: the span head, remade for articles that mention several events, and each many times.

It reads the whole window before it looks for triggers, knows where sentences and paragraphs begin, and does not hold
it against an argument that the labels chose another mention of the same words. Among rival types it chooses last.
"""

import random
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from perturblab.events.data.records import Argument, Event, Record
from perturblab.events.encoders.attention import Dropout
from perturblab.events.encoders.tokenizer import Tokens
from perturblab.events.models.head import Head, Task
from perturblab.events.models.selection import select
from perturblab.events.models.span_head import SIZE, BothWays, SpanHead, as_indices
from perturblab.events.models.span_scores import IMPOSSIBLE, span_loss
from perturblab.events.models.type_choice import SENTENCE_END, Clues, TypeChooser, as_if_found, word_clues
from perturblab.events.models.windows import Mention, Window

HINT_BITS = 62
LAYOUT_BITS = 3
"""The first bits of a hint: whether its token begins a clause, a sentence, a paragraph."""

_MEMORY = 128
_REACH = 4
_CLAUSE_END = re.compile(r"[，；：,;:]")


class WindowReader(BothWays):
    def __init__(self, size: int, dropout: float) -> None:
        super().__init__()
        self.narrow = nn.Linear(size, SIZE)
        self.hints = nn.Linear(HINT_BITS, SIZE, bias=False)
        self.add_lstms(_MEMORY)
        self.dropout = Dropout(dropout)

    def forward(self, hidden: Tensor, mask: Tensor, hints: Tensor) -> Tensor:
        features = functional.gelu(self.narrow(self.dropout(hidden)) + 4 * self.hints(hints.float()))
        return self.dropout(self.read(functional.layer_norm(features, (SIZE,)), mask))


class EventHead(SpanHead):
    default_threshold = 0.2
    label_modules = (*SpanHead.label_modules, "chooser")

    def __init__(self, task: Task, dropout: Annotated[float, Field(ge=0, lt=1)] = 0.15) -> None:
        Head.__init__(self, task)
        group_of = {name: group for group in task.rivals for name in group}
        groups = list(dict.fromkeys(group_of.get(name, (name,)) for name in task.schema))
        self.build(groups, SIZE + 2 * _MEMORY, _MEMORY)
        self.context = WindowReader(task.size, dropout)
        self.layout = nn.Embedding(LAYOUT_BITS * (2 * _REACH + 1), SIZE)
        self.chooser = TypeChooser(task.rivals)
        nn.init.normal_(self.layout.weight, std=0.3)

    def hints(self, text: str, tokens: Tokens) -> list[int]:
        hints = [0] * len(tokens.ids)
        for place, ((start, _), (end, _)) in enumerate(pairwise(tokens.offsets), 1):
            before = text[start:end]
            hints[place] = 7 if "\n" in before else 3 if SENTENCE_END.match(before) else bool(_CLAUSE_END.match(before))
        return hints

    def clues(self, text: str, event: Event) -> Clues:
        """What tells rival types apart."""
        return word_clues(text, event)

    def strays(self, record: Record) -> list[Argument]:
        """What a model could take for an argument of any of the record's events."""
        return [argument for event in record.events for argument in event.arguments]

    def prepare(self, records: Sequence[Record]) -> None:
        examples, lots = [], random.Random(0)
        for record in records:
            if events := [event for event in record.events if event.type in self.chooser.group_of]:
                strays = self.strays(record)
                events += [as_if_found(event, strays, lots) for event in events]
                examples += [(self.clues(record.text, event), event.type) for event in events]
        self.chooser.fit(examples)

    def select(self, text: str, candidates: Sequence[Event], threshold: float) -> tuple[Event, ...]:
        events = select(candidates, threshold, self.task.rivals, exclusive=True)
        return self.chooser.choose(events, partial(self.clues, text))

    def features(self, hidden: Tensor, mask: Tensor, windows: Sequence[Window]) -> Tensor:
        return self.context(hidden, mask, _bits(windows, HINT_BITS, hidden.device))

    def bearings(self, triggers: Tensor, windows: Sequence[Window]) -> Tensor:
        """How many clauses, sentences and paragraphs lie between each token and each trigger."""
        counts = _bits(windows, LAYOUT_BITS, triggers.device).cumsum(1)[triggers[:, 0]]
        away = (counts - counts.take_along_dim(triggers[:, 2, None, None], dim=1)).clamp(-_REACH, _REACH)
        rows = away + _REACH + torch.arange(LAYOUT_BITS, device=away.device) * (2 * _REACH + 1)
        return functional.one_hot(rows, self.layout.num_embeddings).sum(2).float() @ self.layout.weight

    def argument_loss(self, scores: Tensor, triggers: Tensor, arguments: Tensor, windows: Sequence[Window]) -> Tensor:
        rows, gold = triggers[:, 0].tolist(), set(map(tuple, arguments.tolist()))
        repeats = {
            (event, role, place + 1, extent)
            for event, role, first, extent in gold
            for place in _places(windows[rows[event]].ids, first - 1, extent + 1)
        }
        excused = tuple(as_indices(sorted(repeats - gold), scores.device).T)
        return span_loss(scores.index_put(excused, scores.new_tensor(IMPOSSIBLE)), arguments)

    def distinct(self, mentions: list[Mention], window: Window) -> list[Mention]:
        by_chance = sorted(mentions, key=lambda one: one.confidence)
        return list({(one.role, *window.ids[one.span.first : one.span.last + 1]): one for one in by_chance}.values())


def _bits(windows: Sequence[Window], count: int, device: torch.device) -> Tensor:
    rows = [torch.tensor([0, *(window.hints or [0] * len(window.ids)), 0]) for window in windows]
    return (pad_sequence(rows, batch_first=True).to(device)[..., None] >> torch.arange(count, device=device)) & 1


def _places(ids: list[int], first: int, width: int) -> Iterator[int]:
    """Where the same tokens stand."""
    words = ids[first : first + width]
    return (place for place, token in enumerate(ids) if token == words[0] and ids[place : place + width] == words)
