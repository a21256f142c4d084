"""Dropout that is cheap on a CPU, where torch's draws one random number a value and takes a tenth of a step."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_LEVELS = 2**16


class Dropout(nn.Dropout):
    def forward(self, values: Tensor) -> Tensor:
        return drop(values, self.p) if self.training else values


def drop(values: Tensor, share: float) -> Tensor:
    """Zero that share of the values and scale up the rest. On a CPU, each 64-bit draw decides four values."""
    if not (share and values.is_cpu):
        return functional.dropout(values, share)
    draws = torch.empty((values.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    lots = draws.view(torch.int16)[: values.numel()].view(values.shape)
    kept = lots >= round((share - 0.5) * _LEVELS)
    return values * kept.view(torch.uint8).to(values.dtype).div_(1 - share)
