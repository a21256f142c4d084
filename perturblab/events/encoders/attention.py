"""Self-attention under three treatments of position. Each maps (3, batch, heads, length, size) to one such part."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_LEVELS = 2**16


class Dropout(nn.Dropout):
    def forward(self, values: Tensor) -> Tensor:
        return drop(values, self.p) if self.training else values


def drop(values: Tensor, share: float) -> Tensor:
    """Dropout. On a CPU each 64-bit draw decides four values: torch's draw a value takes a tenth of a step."""
    if not (share and values.is_cpu):
        return functional.dropout(values, share)
    draws = torch.empty((values.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    lots = draws.view(torch.int16)[: values.numel()].view(values.shape)
    kept = lots >= round((share - 0.5) * _LEVELS)
    return values * kept.view(torch.uint8).to(values.dtype).div_(1 - share)


class PlainAttention:
    """BERT's: position is already in the embeddings. `mask` is (batch, length), true at real tokens."""

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask[:, None, None, :]

    def __call__(self, qkv: Tensor, dropout: float) -> Tensor:
        # A CPU's fused kernel has no dropout, and in bfloat16 takes twice as long as the plain products.
        # Exported to ONNX, it becomes those products with several more passes over the scores.
        if qkv.is_cpu and (dropout or qkv.dtype == torch.bfloat16 or torch.jit.is_tracing()):
            query, key, value = qkv.contiguous().unbind()
            return self._weigh((query * query.shape[-1] ** -0.5) @ key.transpose(2, 3), dropout) @ value
        query, key, value = qkv.unbind()
        return functional.scaled_dot_product_attention(query, key, value, self.mask, dropout)

    def _weigh(self, scores: Tensor, dropout: float) -> Tensor:
        return drop(scores.add_(self.mask.to(scores.dtype).log()).softmax(-1), dropout)


class RotaryAttention(PlainAttention):
    """RoFormer's (Su et al. 2021): at position m, the k-th pair of features turns by m / 10000^(2k/size)."""

    def __init__(self, mask: Tensor, size: int, rotate_values: bool) -> None:
        super().__init__(mask)
        # Parts that do not turn get the angle zero, so that one product serves all three.
        turns = torch.arange(3, device=mask.device) < (3 if rotate_values else 2)
        angles = _angles(mask.shape[1], size, mask.device) * turns.view(3, 1, 1, 1, 1)
        self.cos = torch.stack([angles.cos(), angles.cos()], dim=5).flatten(4)
        self.sin = torch.stack([-angles.sin(), angles.sin()], dim=5).flatten(4)

    def __call__(self, qkv: Tensor, dropout: float) -> Tensor:
        swapped = qkv.reshape(*qkv.shape[:4], -1, 2).flip(5).reshape(qkv.shape)
        return super().__call__(torch.addcmul(qkv * self.cos, swapped, self.sin).to(qkv.dtype), dropout)


class RelativeAttention(PlainAttention):
    """NEZHA's (Wei et al. 2019): score = q·(k + R)/√size and output = Σ p·(v + R), R a sinusoid of clip(j - i)."""

    def __init__(self, mask: Tensor, size: int, reach: int) -> None:
        super().__init__(mask)
        angles = _angles(2 * reach + 1, size, mask.device)
        places = torch.arange(mask.shape[1], device=mask.device)
        distances = (places - places[:, None]).clamp(-reach, reach) + reach
        self.relations = torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-2)[distances]

    def __call__(self, qkv: Tensor, dropout: float) -> Tensor:
        query, key, value = qkv.unbind()
        query = query * query.shape[-1] ** -0.5
        scores = query @ key.transpose(2, 3) + torch.einsum("bhid,ijd->bhij", query, self.relations)
        weights = self._weigh(scores, dropout)
        return weights @ value + torch.einsum("bhij,ijd->bhid", weights, self.relations)


def _angles(count: int, size: int, device: torch.device) -> Tensor:
    return torch.arange(count, device=device)[:, None] * 10000 ** (torch.arange(0, size, 2, device=device) / -size)
