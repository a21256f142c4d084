"""The span head: find typed triggers, then read the window again for each trigger to find that event's arguments.

So arguments may overlap, or serve several events, and two events of one type stay apart.
An event without a trigger in the window is anchored on [CLS].
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from perturblab.events.data.records import Event
from perturblab.events.models.head import Head, Task
from perturblab.events.models.selection import select
from perturblab.events.models.span_scores import IMPOSSIBLE, SpanScorer, pick_spans, span_loss
from perturblab.events.models.windows import Mention, TokenEvent, TokenSpan, Window

SIZE = 256
CANDIDATE = 0.04
"""The least probability that can add to that of a surer mention."""

_DISTANCES = 16
_DECODED_TOKENS = 2**14
_ANCHOR = TokenSpan(0, 0)


class BothWays(nn.Module):
    """Two LSTMs. Each row is reversed within its own length, so that padding never reaches a token."""

    def add_lstms(self, memory: int) -> None:
        self.rightwards = nn.LSTM(SIZE, memory, batch_first=True)
        self.leftwards = nn.LSTM(SIZE, memory, batch_first=True)

    def read(self, features: Tensor, mask: Tensor) -> Tensor:
        """The features, and beside them what each LSTM makes of them."""
        places = torch.arange(mask.shape[1], device=mask.device)
        mirror = (mask.sum(1, keepdim=True) - 1 - places).where(mask, places)[..., None]
        leftwards = self.leftwards(features.take_along_dim(mirror, dim=1))[0].take_along_dim(mirror, dim=1)
        return torch.cat([features, self.rightwards(features)[0], leftwards], dim=2)


class EventReader(BothWays):
    """Token features as seen from one event: scaled and shifted by its type and trigger, then read both ways."""

    def __init__(self, size: int, types: int, memory: int) -> None:
        super().__init__()
        self.narrow = nn.Linear(size, SIZE)
        self.types = nn.Embedding(types, SIZE)
        self.condition = nn.Linear(3 * SIZE, 2 * SIZE)
        self.distances = nn.Embedding(2 * _DISTANCES + 1, SIZE)
        self.add_lstms(memory)
        self.dropout = nn.Dropout(0.1)
        nn.init.zeros_(self.condition.weight)
        nn.init.normal_(self.distances.weight, std=0.3)

    def forward(self, tokens: Tensor, mask: Tensor, types: Tensor, triggers: Tensor, bearings: Tensor | None) -> Tensor:
        """One row an event: `tokens` from `narrow`, and `triggers` as (first, last)."""
        ends = tokens.take_along_dim(triggers[..., None], dim=1).flatten(1)
        scale, shift = self.condition(torch.cat([ends, self.types(types)], dim=1))[:, None].chunk(2, dim=2)
        places = torch.arange(mask.shape[1], device=mask.device)
        away = places - places.clamp(triggers[:, :1], triggers[:, 1:])
        buckets = away.sign() * (2 * (away.abs() + 1).log2()).sub(1).round().clamp(max=_DISTANCES).long()
        seen = functional.layer_norm(tokens, (SIZE,)) * (1 + scale) + shift + self.distances(buckets + _DISTANCES)
        return self.dropout(self.read(seen if bearings is None else seen + bearings, mask))


class SpanHead(Head):
    """Spans here count [CLS] as token 0. Roles of one name share their weights across event types."""

    default_threshold = 0.25
    finds_triggers = True
    label_modules: tuple[str, ...] = ("triggers.edges", "arguments.edges", "reader.types")
    role_ids: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.build([(name,) for name in task.schema], task.size, SIZE)

    def build(self, groups: list[tuple[str, ...]], size: int, memory: int) -> None:
        """A trigger's label is one of the groups, whose event types have the same roles."""
        self.groups, self.labels = groups, {name: label for label, group in enumerate(groups) for name in group}
        self.roles = [self.task.schema[group[0]] for group in groups]
        self.role_names = names = list(dict.fromkeys(role for roles in self.roles for role in roles))
        most = max(map(len, self.roles))
        table = [[names.index(role) for role in roles] + [-1] * (most - len(roles)) for roles in self.roles]
        self.register_buffer("role_ids", torch.tensor(table), persistent=False)
        self.dropout = nn.Dropout(0.1)
        self.triggers = SpanScorer(size, len(groups), self.task.trigger_width)
        self.reader = EventReader(size, len(groups), memory)
        self.arguments = SpanScorer(SIZE + 2 * memory, len(names), self.task.argument_width)

    def targets(self, windows: Sequence[Window], device: torch.device) -> tuple[Tensor, Tensor]:
        """Indices of the right trigger scores, and of the right argument scores, whose rows are those triggers."""
        triggers: list[tuple[int, ...]] = []
        arguments: list[tuple[int, ...]] = []
        for row, window in enumerate(windows):
            for event in window.events:
                label = self.labels[event.type]
                for (first, last), role, _ in event.mentions:
                    arguments.append((len(triggers), self.roles[label].index(role), first + 1, last - first))
                first, last = event.trigger.shifted(1) if event.trigger else _ANCHOR
                triggers.append((row, label, first, last - first))
        return as_indices(triggers, device), as_indices(arguments, device)

    def loss(self, hidden: Tensor, mask: Tensor, windows: Sequence[Window]) -> Tensor:
        return self.loss_of(self.features(hidden, mask, windows), mask, windows)

    def decode(self, hidden: Tensor, mask: Tensor, windows: Sequence[Window]) -> list[list[TokenEvent]]:
        return self.events_in(self.features(hidden, mask, windows), mask, windows)

    def loss_of(self, features: Tensor, mask: Tensor, windows: Sequence[Window]) -> Tensor:
        triggers, arguments = self.targets(windows, features.device)
        loss = span_loss(self._trigger_scores(features, mask), triggers)
        if len(triggers):
            marks = _marks(mask, triggers, features.new_ones(len(triggers)))
            scores = self._argument_scores(self.reader.narrow(features), mask, triggers, marks, windows)
            loss = loss + self.argument_loss(scores, arguments, [windows[row] for row in triggers[:, 0].tolist()])
        return loss

    def events_in(self, features: Tensor, mask: Tensor, windows: Sequence[Window]) -> list[list[TokenEvent]]:
        found: list[list[TokenEvent]] = [[] for _ in windows]
        picks = pick_spans(self._trigger_scores(features, mask), [CANDIDATE] * len(features))
        spans = [(pick.row, pick.label, pick.span.first, pick.span.last - pick.span.first) for pick in picks]
        places = as_indices(spans, mask.device)
        marks = _marks(mask, places, features.new_tensor([pick.chance for pick in picks]))
        tokens = self.reader.narrow(features)
        at_once = max(1, _DECODED_TOKENS // mask.shape[1])
        for start in range(0, len(picks), at_once):
            triggers = picks[start : start + at_once]
            scores = self._argument_scores(tokens, mask, places[start : start + at_once], marks, windows)
            mentions: list[list[Mention]] = [[] for _ in triggers]
            for pick in pick_spans(scores, [CANDIDATE / trigger.chance for trigger in triggers]):
                trigger = triggers[pick.row]
                role = self.roles[trigger.label][pick.label]
                mentions[pick.row].append(Mention(pick.span.shifted(-1), role, pick.chance * trigger.chance))
            for trigger, of_event in zip(triggers, mentions, strict=True):
                span = None if trigger.span == _ANCHOR else trigger.span.shifted(-1)
                distinct = self.distinct(of_event, windows[trigger.row])
                found[trigger.row].append(TokenEvent(self.groups[trigger.label][0], span, distinct, trigger.chance))
        return found

    def select(self, text: str, candidates: Sequence[Event], threshold: float) -> tuple[Event, ...]:
        return select(candidates, threshold, self.task.rivals)

    def features(self, hidden: Tensor, mask: Tensor, windows: Sequence[Window]) -> Tensor:
        """What triggers and arguments are found in."""
        return self.dropout(hidden)

    def bearings(self, triggers: Tensor, marks: Tensor, windows: Sequence[Window]) -> Tensor | None:
        """Further features of where each token lies from each trigger. `marks`: how surely any trigger begins there."""
        return None

    def argument_loss(self, scores: Tensor, arguments: Tensor, windows: Sequence[Window]) -> Tensor:
        """`windows` has one for each row of the scores."""
        return span_loss(scores, arguments)

    def distinct(self, mentions: list[Mention], window: Window) -> list[Mention]:
        """The mentions whose probabilities may be added up."""
        return mentions

    def _trigger_scores(self, hidden: Tensor, mask: Tensor) -> Tensor:
        scores = self.triggers(hidden[:, :-1], mask[:, 1:])
        scores[:, :, 0, 1:] = IMPOSSIBLE  # [CLS] stands alone
        return scores

    def _argument_scores(
        self, tokens: Tensor, mask: Tensor, triggers: Tensor, marks: Tensor, windows: Sequence[Window]
    ) -> Tensor:
        rows, labels, first, extent = triggers.T
        mask, ends = mask[rows], torch.stack([first, first + extent], dim=1)
        features = self.reader(
            tokens.index_select(0, rows), mask, labels, ends, self.bearings(triggers, marks, windows)
        )
        roles = self.role_ids[labels]
        scores = self.arguments(features, own_tokens(mask), roles.clamp(min=0))
        return scores.masked_fill((roles < 0)[..., None, None], IMPOSSIBLE)


def own_tokens(mask: Tensor) -> Tensor:
    """The mask without the special tokens."""
    return functional.pad(mask[:, 2:], (1, 1))


def _marks(mask: Tensor, triggers: Tensor, chances: Tensor) -> Tensor:
    marks = chances.new_zeros(mask.shape).index_put_((triggers[:, 0], triggers[:, 2]), chances, accumulate=True)
    return marks.clamp(max=1) * own_tokens(mask)


def as_indices(places: Sequence[tuple[int, ...]], device: torch.device) -> Tensor:
    """Of span scores: (row, label, first token, width - 1)."""
    return torch.tensor(places, dtype=torch.long, device=device).view(-1, 4)
