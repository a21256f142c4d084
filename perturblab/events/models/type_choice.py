"""Choose among rival event types from the whole event, by logistic regression.

A few hundred events are too few for a network to learn this beside everything else.
"""

import random
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from perturblab.events.data.records import Argument, Event

Clues = dict[str, float]

SENTENCE_END = re.compile(r"[。！？!?\n]|\.\s")

_SLOTS = 2**16
_PENALTY = 1.0
_NETWORK_SAY = 0.5
_LONGEST_SENTENCE = 300
_NEAR = 12


class TypeChooser(nn.Module):
    weights: Tensor

    def __init__(self, rivals: Sequence[tuple[str, ...]]) -> None:
        super().__init__()
        self.group_of = {name: group for group in rivals for name in group}
        self.register_buffer("weights", torch.zeros(_SLOTS, max(map(len, rivals), default=0)))

    def fit(self, examples: Sequence[tuple[Clues, str]]) -> None:
        """From each event's clues and type."""
        if not examples:
            return
        rows = [self._row(clues, name) for clues, name in examples]
        slots, values = (torch.cat(part) for part in zip(*rows, strict=True))
        used, slots = slots.unique(return_inverse=True)
        starts = torch.tensor([0, *(len(row[0]) for row in rows[:-1])]).cumsum(0)
        answers = torch.tensor([self.group_of[name].index(name) for _, name in examples])
        absent = torch.arange(self.weights.shape[1]) >= torch.tensor([[len(self.group_of[n])] for _, n in examples])
        weights = torch.zeros(len(used), self.weights.shape[1], requires_grad=True)
        optimizer = torch.optim.LBFGS([weights], max_iter=200, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimizer.zero_grad()
            scores = functional.embedding_bag(slots, weights, starts, mode="sum", per_sample_weights=values)
            total = functional.cross_entropy(scores.masked_fill(absent, -torch.inf), answers, reduction="sum")
            total = total + _PENALTY * weights.square().sum()
            total.backward()
            return total

        optimizer.step(loss)
        self.weights.zero_()[used] = weights.detach().to(self.weights.device)

    def choose(
        self, events: Sequence[Event], clues: Callable[[Event], Clues], belief: Callable[[Event, str], float]
    ) -> tuple[Event, ...]:
        """One text's events, each as the likeliest of its type and that type's rivals. `belief` is the network's.

        Half the say goes to the text's events together, since several are often mentions of one.
        """
        scores = {
            index: self._scores(clues(one), one.type)
            + _NETWORK_SAY
            * self.weights.new_tensor([belief(one, name) for name in self.group_of[one.type]]).add(1e-3).log()
            for index, one in enumerate(events)
            if one.type in self.group_of
        }
        totals: dict[tuple[str, ...], Tensor | float] = defaultdict(float)
        weights: dict[tuple[str, ...], float] = defaultdict(float)
        for index, own in scores.items():
            group, weight = self.group_of[events[index].type], events[index].confidence or 1e-4
            totals[group], weights[group] = totals[group] + weight * own, weights[group] + weight
        chosen = list(events)
        for index, own in scores.items():
            group = self.group_of[events[index].type]
            chosen[index] = replace(events[index], type=group[int((own + totals[group] / weights[group]).argmax())])
        return tuple(chosen)

    def _scores(self, clues: Clues, name: str) -> Tensor:
        slots, values = (part.to(self.weights.device) for part in self._row(clues, name))
        return (values @ self.weights[slots])[: len(self.group_of[name])]

    def _row(self, clues: Clues, name: str) -> tuple[Tensor, Tensor]:
        slots = [zlib.crc32(ascii((self.group_of[name][0], clue)).encode()) % _SLOTS for clue in ["", *clues]]
        return torch.tensor(slots), torch.tensor([2.0, *clues.values()])


def as_if_found(event: Event, strays: Sequence[Argument], lots: random.Random) -> Event:
    """A gold event with a model's faults: a quarter of its arguments missed, and half of the strays taken in.

    A chooser that has met only gold arguments trusts every stray country.
    """
    kept = [argument for argument in event.arguments if lots.random() > 0.25]
    taken = [argument for argument in strays if argument not in event.arguments and lots.random() < 0.5]
    return replace(event, arguments=(*kept, *taken))


def word_clues(text: str, event: Event) -> Clues:
    """Pairs of characters in the arguments and around the trigger, and how many unlike arguments each role has."""
    place, sentence = event.trigger_start or 0, sentence_of(text, event)
    clues = _pairs("sentence", text[sentence.start : sentence.stop], 0.25)
    clues |= _pairs("around", text[max(0, place - 150) : place + 250], 0.1)
    clues |= _pairs("near", text[max(0, place - _NEAR) : place + len(event.trigger)], 0.4)
    for argument in event.arguments:
        clues |= _pairs("argument", argument.text, 0.2)
        initials = {other.text[:1] for other in event.arguments if other.role == argument.role}
        clues |= {f"{argument.role} {count}": 1.0 for count in range(min(3, len(initials)))}
    return clues


def sentence_of(text: str, event: Event) -> range:
    """The places of the trigger's sentence."""
    place = event.trigger_start or 0
    low, high = max(0, place - _LONGEST_SENTENCE), min(len(text), place + _LONGEST_SENTENCE)
    end = SENTENCE_END.search(text, place, high)
    start = max((one.end() for one in SENTENCE_END.finditer(text, low, place)), default=low)
    return range(start, end.start() if end else high)


def _pairs(kind: str, text: str, weight: float) -> Clues:
    return {f"{kind} {text[place : place + 2]}": weight for place in range(len(text) - 1)}
