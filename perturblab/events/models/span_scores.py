"""Score every span under every label, after Efficient GlobalPointer (Su et al. 2022), and pick spans from the scores.

Scores are (rows, labels, first token, width - 1). Spans are independent, so they may overlap and nest.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from perturblab.events.models.windows import TokenSpan

IMPOSSIBLE = -1e4
MAX_CANDIDATES = 128
"""For one label in one row."""

_PAIR_SIZE = 64
_NEGLIGIBLE = 0.005


class SpanScorer(nn.Module):
    """score(label, i, j) = begins(label, i) + ends(label, j) + q(i)·k(j) + a term for the width."""

    def __init__(self, size: int, labels: int, width: int) -> None:
        super().__init__()
        self.pair = nn.Linear(size, 2 * _PAIR_SIZE)
        self.edges = nn.Linear(size, 2 * labels)
        self.widths = nn.Parameter(-torch.arange(1.0, width + 1).log())  # short spans are likelier
        nn.init.constant_(self.edges.bias, -2.0)  # most spans are nothing

    def forward(self, features: Tensor, valid: Tensor, labels: Tensor | None = None) -> Tensor:
        """`valid` (rows, length) marks where spans may lie; `labels` (rows, n) picks each row's labels."""
        length = features.shape[1]
        width = min(len(self.widths), length)
        edges = self.edges(features).unflatten(2, (-1, 2)).transpose(1, 2)
        if labels is not None:
            edges = edges.take_along_dim(labels[..., None, None], dim=1)
        begins, ends = edges.where(valid[:, None, :, None], IMPOSSIBLE).unbind(3)
        ends = functional.pad(ends, (0, width - 1), value=IMPOSSIBLE).unfold(2, width, 1)

        query, key = self.pair(features).chunk(2, dim=2)
        # Reading the rows back one place longer shifts row i left by i, which turns (i, j) into (i, j - i).
        pairs = functional.pad((query @ key.mT).flatten(1), (0, length)).unflatten(1, (length, length + 1))
        shared = pairs[..., :width] * _PAIR_SIZE**-0.5 + self.widths[:width]
        return begins[..., None] + ends + shared[:, None]


def span_loss(scores: Tensor, gold: Tensor) -> Tensor:
    """log(1 + Σ e^wrong) + log(1 + Σ e^-right) for each row and label, summed; `gold` lists indices of `scores`."""
    right = torch.zeros_like(scores, dtype=torch.bool).index_put_(tuple(gold.T), gold.new_ones((), dtype=torch.bool))
    parts = scores.masked_fill(right, IMPOSSIBLE), (-scores).where(right, IMPOSSIBLE)
    return functional.softplus(torch.stack([part.logsumexp((2, 3)) for part in parts])).sum()


@dataclass(slots=True)
class Pick:
    row: int
    label: int
    span: TokenSpan
    chance: float


def pick_spans(scores: Tensor, thresholds: list[float]) -> list[Pick]:
    """The spans that reach their row's threshold. At the optimum of `span_loss`, sigmoid(2 score) is a probability."""
    width = scores.shape[3]
    flat = scores.flatten(2)
    rows, labels = ((2 * flat.amax(2)).sigmoid() > _NEGLIGIBLE).nonzero().T
    best, places = flat[rows, labels].topk(min(MAX_CANDIDATES, flat.shape[2]))
    chances = (2 * best).sigmoid()
    picks = []
    columns = rows, labels, (chances > _NEGLIGIBLE).sum(1), places, chances
    for row, label, count, row_places, row_chances in zip(*(column.tolist() for column in columns), strict=True):
        spans = (TokenSpan(place // width, place // width + place % width) for place in row_places[:count])
        candidates = [Pick(row, label, span, chance) for span, chance in zip(spans, row_chances, strict=False)]
        picks += _pool(candidates, thresholds[row])
    return picks


def _pool(candidates: list[Pick], threshold: float) -> list[Pick]:
    """Doubt about where a span ends, or about which mention is meant, splits its probability: gather it again."""
    pooled: list[Pick] = []
    for candidate in candidates:
        surer = next((pick for pick in pooled if pick.span.overlaps(candidate.span)), None)
        if surer and candidate.chance <= 0.5:
            surer.chance = min(1.0, surer.chance + candidate.chance)
        else:
            pooled.append(candidate)
    if pooled and all(pick.chance < threshold for pick in pooled):
        best = max(pooled, key=lambda pick: pick.chance)
        best.chance = min(1.0, sum(pick.chance for pick in pooled))
        pooled = [best]
    return [pick for pick in pooled if pick.chance >= threshold]
