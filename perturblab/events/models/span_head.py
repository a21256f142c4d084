"""Our head: find typed triggers, then read the window again for each trigger to find that event's arguments.

So arguments may overlap, or serve several events, and two events of one type stay apart.
An event without a trigger in the window is anchored on [CLS].
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from perturblab.events.data.records import Event, Schema
from perturblab.events.models.head import Head
from perturblab.events.models.selection import select
from perturblab.events.models.span_scores import IMPOSSIBLE, SpanScorer, pick_spans, span_loss
from perturblab.events.models.windows import Mention, Span, TokenEvent, Window

_SIZE = 256
_DISTANCES = 16
_DECODED_TOKENS = 2**14
_CANDIDATE = 0.04
"""The least probability that can add to that of a surer mention."""
_ANCHOR = Span(0, 0)


class EventReader(nn.Module):
    """Token features as seen from one event: scaled and shifted by its type and trigger, then read both ways."""

    def __init__(self, size: int, types: int) -> None:
        super().__init__()
        self.narrow = nn.Linear(size, _SIZE)
        self.types = nn.Embedding(types, _SIZE)
        self.condition = nn.Linear(3 * _SIZE, 2 * _SIZE)
        self.distances = nn.Embedding(2 * _DISTANCES + 1, _SIZE)
        self.rightwards = nn.LSTM(_SIZE, _SIZE, batch_first=True)
        self.leftwards = nn.LSTM(_SIZE, _SIZE, batch_first=True)
        self.dropout = nn.Dropout(0.1)
        nn.init.zeros_(self.condition.weight)
        nn.init.normal_(self.distances.weight, std=0.3)

    def forward(self, tokens: Tensor, mask: Tensor, types: Tensor, triggers: Tensor) -> Tensor:
        """One row an event: `tokens` from `narrow`, and `triggers` as (first, last)."""
        ends = tokens.take_along_dim(triggers[..., None], dim=1).flatten(1)
        scale, shift = self.condition(torch.cat([ends, self.types(types)], dim=1))[:, None].chunk(2, dim=2)
        places = torch.arange(mask.shape[1], device=mask.device)
        away = places - places.clamp(triggers[:, :1], triggers[:, 1:])
        buckets = away.sign() * (2 * (away.abs() + 1).log2()).sub(1).round().clamp(max=_DISTANCES).long()
        seen = functional.layer_norm(tokens, (_SIZE,)) * (1 + scale) + shift + self.distances(buckets + _DISTANCES)
        # Each row is reversed within its own length, so that padding never reaches a token.
        mirror = (mask.sum(1, keepdim=True) - 1 - places).where(mask, places)[..., None]
        leftwards = self.leftwards(seen.take_along_dim(mirror, dim=1))[0].take_along_dim(mirror, dim=1)
        return self.dropout(torch.cat([seen, self.rightwards(seen)[0], leftwards], dim=2))


class SpanHead(Head):
    """Spans here count [CLS] as token 0. Roles of one name share their weights across event types."""

    label_modules = ("triggers.edges", "arguments.edges", "reader.types")
    role_ids: Tensor

    def __init__(self, size: int, schema: Schema, trigger_width: int, argument_width: int, threshold: float) -> None:
        super().__init__()
        self.schema, self.types, self.threshold = schema, list(schema), threshold
        names = list(dict.fromkeys(role for roles in schema.values() for role in roles))
        most = max(map(len, schema.values()))
        table = [[names.index(role) for role in roles] + [-1] * (most - len(roles)) for roles in schema.values()]
        self.register_buffer("role_ids", torch.tensor(table), persistent=False)
        self.dropout = nn.Dropout(0.1)
        self.triggers = SpanScorer(size, len(schema), trigger_width)
        self.reader = EventReader(size, len(schema))
        self.arguments = SpanScorer(3 * _SIZE, len(names), argument_width)

    def targets(self, windows: Sequence[Window]) -> list[Tensor]:
        """Indices of the right trigger scores, and of the right argument scores, whose rows are those triggers."""
        triggers: list[tuple[int, ...]] = []
        arguments: list[tuple[int, ...]] = []
        for row, window in enumerate(windows):
            for event in window.events:
                for (first, last), role, _ in event.mentions:
                    arguments.append((len(triggers), self.schema[event.type].index(role), first + 1, last - first))
                first, last = event.trigger.shifted(1) if event.trigger else _ANCHOR
                triggers.append((row, self.types.index(event.type), first, last - first))
        return [torch.tensor(indices, dtype=torch.long).view(-1, 4) for indices in (triggers, arguments)]

    def loss(self, hidden: Tensor, mask: Tensor, targets: list[Tensor]) -> Tensor:
        triggers, arguments = targets
        hidden = self.dropout(hidden)
        loss = span_loss(self._trigger_scores(hidden, mask), triggers)
        if len(triggers):
            loss = loss + span_loss(self._argument_scores(self.reader.narrow(hidden), mask, triggers), arguments)
        return loss

    def decode(self, hidden: Tensor, mask: Tensor) -> list[list[TokenEvent]]:
        found: list[list[TokenEvent]] = [[] for _ in range(len(hidden))]
        floor = min(_CANDIDATE, self.threshold)
        picks = pick_spans(self._trigger_scores(hidden, mask), [floor] * len(hidden))
        tokens = self.reader.narrow(hidden)
        at_once = max(1, _DECODED_TOKENS // mask.shape[1])
        for start in range(0, len(picks), at_once):
            triggers = picks[start : start + at_once]
            events = []
            for pick in triggers:
                trigger = None if pick.span == _ANCHOR else pick.span.shifted(-1)
                events.append(TokenEvent(self.types[pick.label], trigger, [], pick.chance))
                found[pick.row].append(events[-1])
            indices = [(pick.row, pick.label, pick.span.first, pick.span.last - pick.span.first) for pick in triggers]
            scores = self._argument_scores(tokens, mask, torch.tensor(indices, device=mask.device))
            for pick in pick_spans(scores, [floor / trigger.chance for trigger in triggers]):
                event = events[pick.row]
                role = self.schema[event.type][pick.label]
                event.mentions.append(Mention(pick.span.shifted(-1), role, pick.chance * event.confidence))
        return found

    def select(self, candidates: tuple[Event, ...]) -> tuple[Event, ...]:
        return select(candidates, self.threshold)

    def _trigger_scores(self, hidden: Tensor, mask: Tensor) -> Tensor:
        scores = self.triggers(hidden[:, :-1], mask[:, 1:])
        scores[:, :, 0, 1:] = IMPOSSIBLE  # [CLS] stands alone
        return scores

    def _argument_scores(self, tokens: Tensor, mask: Tensor, triggers: Tensor) -> Tensor:
        rows, types, first, extent = triggers.T
        mask = mask[rows]
        features = self.reader(tokens.index_select(0, rows), mask, types, torch.stack([first, first + extent], dim=1))
        roles = self.role_ids[types]
        scores = self.arguments(features, functional.pad(mask[:, 2:], (1, 1)), roles.clamp(min=0))
        return scores.masked_fill((roles < 0)[..., None, None], IMPOSSIBLE)
