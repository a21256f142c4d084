"""The event head: the span head, remade for articles that mention several events, and each many times.

It reads the whole window before it looks for triggers, knows where sentences and paragraphs begin, and does not hold
it against an argument that the labels chose another mention of the same words. It also judges each argument apart from
any trigger. Among rival types it chooses last.
"""

import random
import re
from collections import defaultdict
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
from perturblab.events.models.span_head import CANDIDATE, SIZE, BothWays, SpanHead, as_indices, own_tokens
from perturblab.events.models.span_scores import IMPOSSIBLE, SpanScorer, pick_spans, span_loss
from perturblab.events.models.type_choice import SENTENCE_END, Clues, TypeChooser, as_if_found, word_clues
from perturblab.events.models.windows import Mention, TokenEvent, Window

HINT_BITS = 62
LAYOUT_BITS = 3
"""The first bits of a hint: whether its token begins a clause, a sentence, a paragraph."""

_MEMORY = 128
_REACH = 4
_TYPE_LOSS = 0.3
_TRIGGER_VOTES = 3
_APART = 0.5
"""The say in an argument's confidence of the judgement made apart from any trigger."""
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
    label_modules = (*SpanHead.label_modules, "apart.edges", "kinds", "chooser")

    def __init__(self, task: Task, dropout: Annotated[float, Field(ge=0, lt=1)] = 0.15) -> None:
        Head.__init__(self, task)
        group_of = {name: group for group in task.rivals for name in group}
        groups = list(dict.fromkeys(group_of.get(name, (name,)) for name in task.schema))
        self.build(groups, SIZE + 2 * _MEMORY, _MEMORY)
        self.context = WindowReader(task.size, dropout)
        self.layout = nn.Embedding(LAYOUT_BITS * (2 * _REACH + 1), SIZE)
        self.others = nn.Sequential(nn.Dropout(0.2), nn.Linear(3, SIZE, bias=False))
        self.apart = SpanScorer(SIZE + 2 * _MEMORY, len(self.role_names), task.argument_width)
        self.type_names = list(task.schema)
        self.kinds = nn.Linear(SIZE + 2 * _MEMORY, len(task.schema))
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
        believed = {(one.trigger_start, one.trigger, one.type): one.confidence or 0.0 for one in candidates}
        return self.chooser.choose(
            events, partial(self.clues, text), lambda one, name: believed.get((one.trigger_start, one.trigger, name), 0)
        )

    def features(self, hidden: Tensor, mask: Tensor, windows: Sequence[Window]) -> Tensor:
        return self.context(hidden, mask, _bits(windows, HINT_BITS, hidden.device))

    def loss_of(self, features: Tensor, mask: Tensor, windows: Sequence[Window]) -> Tensor:
        gold = {
            (row, self.role_names.index(role), first + 1, last - first)
            for row, window in enumerate(windows)
            for event in window.events
            for (first, last), role, _ in event.mentions
        }
        scores = self.apart(features, own_tokens(mask))
        loss = self.argument_loss(scores, as_indices(sorted(gold), mask.device), windows)
        for of_window, window in zip(self.kinds(features), windows, strict=True):
            for event in window.events:
                rivals, votes = self._type_votes(of_window, event)
                loss = loss - _TYPE_LOSS * votes[:, rivals.index(event.type)].sum()
        return loss + super().loss_of(features, mask, windows)

    def events_in(self, features: Tensor, mask: Tensor, windows: Sequence[Window]) -> list[list[TokenEvent]]:
        apart: list[list[Mention]] = [[] for _ in windows]
        for pick in pick_spans(self.apart(features, own_tokens(mask)), [CANDIDATE] * len(windows)):
            apart[pick.row].append(Mention(pick.span.shifted(-1), self.role_names[pick.label], pick.chance))
        rows = zip(super().events_in(features, mask, windows), apart, self.kinds(features).cpu(), windows, strict=True)
        return [
            [typed for event in _judged_twice(events, mentions, window) for typed in self._typed(kinds, event)]
            for events, mentions, kinds, window in rows
        ]

    def bearings(self, triggers: Tensor, marks: Tensor, windows: Sequence[Window]) -> Tensor:
        """The clauses, sentences, paragraphs and other triggers that lie between each token and each trigger.

        And whether another trigger stands in the token's own sentence or paragraph.
        """
        counts = _bits(windows, LAYOUT_BITS, triggers.device).cumsum(1)[triggers[:, 0]]
        away = (counts - counts.take_along_dim(triggers[:, 2, None, None], dim=1)).clamp(-_REACH, _REACH)
        rows = away + _REACH + torch.arange(LAYOUT_BITS, device=away.device) * (2 * _REACH + 1)
        layout = functional.one_hot(rows, self.layout.num_embeddings).sum(2).float() @ self.layout.weight
        others = marks[triggers[:, 0]].scatter(1, triggers[:, 2:3], 0.0)
        passed = others.cumsum(1)
        between = (passed - passed.gather(1, triggers[:, 2:3])).abs()
        beside = [
            torch.zeros_like(others).scatter_add(1, part, others).gather(1, part) for part in counts.unbind(2)[1:]
        ]
        return layout + self.others(torch.stack([between, *beside], dim=2).clamp(max=1))

    def argument_loss(self, scores: Tensor, arguments: Tensor, windows: Sequence[Window]) -> Tensor:
        gold = set(map(tuple, arguments.tolist()))
        repeats = {
            (event, role, place + 1, extent)
            for event, role, first, extent in gold
            for place in _places(windows[event].ids, first - 1, extent + 1)
        }
        excused = tuple(as_indices(sorted(repeats - gold), scores.device).T)
        return span_loss(scores.index_put(excused, scores.new_tensor(IMPOSSIBLE)), arguments)

    def distinct(self, mentions: list[Mention], window: Window) -> list[Mention]:
        by_chance = sorted(mentions, key=lambda one: one.confidence)
        return list({_words(one, window): one for one in by_chance}.values())

    def _type_votes(self, kinds: Tensor, event: TokenEvent) -> tuple[tuple[str, ...], Tensor]:
        """The event's rival types, and their log probabilities at its trigger and at each argument."""
        rivals = self.groups[self.labels[event.type]]
        places = [event.trigger.first + 1 if event.trigger else 0, *(one.span.first + 1 for one in event.mentions)]
        return rivals, kinds[places][:, [self.type_names.index(name) for name in rivals]].log_softmax(1)

    def _typed(self, kinds: Tensor, event: TokenEvent) -> Iterator[TokenEvent]:
        """The event under each rival type, with that type's share of every confidence."""
        rivals, votes = self._type_votes(kinds, event)
        weights = torch.tensor([_TRIGGER_VOTES * event.confidence, *(one.confidence for one in event.mentions)])
        for name, share in zip(rivals, (weights @ votes / weights.sum()).softmax(0).tolist(), strict=True):
            mentions = [one._replace(confidence=share * one.confidence) for one in event.mentions]
            yield TokenEvent(name, event.trigger, mentions, share * event.confidence)


def _judged_twice(events: list[TokenEvent], apart: list[Mention], window: Window) -> list[TokenEvent]:
    """Move each argument's confidence towards that of the same words, or an overlapping span, among `apart`."""
    claimed: dict[tuple[object, ...], float] = defaultdict(float)
    for event in events:
        for mention in event.mentions:
            claimed[_words(mention, window)] += mention.confidence
    judged = {_words(one, window): one.confidence for one in sorted(apart, key=lambda one: one.confidence)}

    def moved(mention: Mention) -> Mention:
        words = _words(mention, window)
        overlapping = (one.confidence for one in apart if one.role == mention.role and one.span.overlaps(mention.span))
        second = max([judged.get(words, 0.0), *overlapping])
        return mention._replace(confidence=mention.confidence * (1 - _APART + _APART * second / min(1, claimed[words])))

    return [event._replace(mentions=[*map(moved, event.mentions)]) for event in events]


def _words(mention: Mention, window: Window) -> tuple[object, ...]:
    return mention.role, *window.ids[mention.span.first : mention.span.last + 1]


def _bits(windows: Sequence[Window], count: int, device: torch.device) -> Tensor:
    rows = [torch.tensor([0, *(window.hints or [0] * len(window.ids)), 0]) for window in windows]
    return (pad_sequence(rows, batch_first=True).to(device)[..., None] >> torch.arange(count, device=device)) & 1


def _places(ids: list[int], first: int, width: int) -> Iterator[int]:
    """Where the same tokens stand."""
    words = ids[first : first + width]
    return (place for place, token in enumerate(ids) if token == words[0] and ids[place : place + width] == words)
