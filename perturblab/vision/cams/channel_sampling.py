"""Estimate Score-CAM's confidence under every mask from some of them: similar masks give similar confidence."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from perturblab.core.runtime import with_float64
from perturblab.vision.cams.base import unit_range

_ROUNDS = 6
_NOISE = 0.1
_THUMBNAIL = 14


def estimate_confidences(channels: Tensor, measure: Callable[[Tensor], Tensor], count: int) -> Tensor:
    """The log confidence for each of the channels (C, h, w), of which `count` are measured.

    A Gaussian process over the masks predicts the rest. Each round measures the channels whose uncertainty could
    change the finished map most. The first favours masks that leave much of the image: where a few channels make the
    map, it is those.
    """
    maps = channels.to(with_float64(channels.device)).double()
    kernel = _similarity(masks := unit_range(maps))
    influence = maps.flatten(1).std(1, correction=0)
    priority = influence * masks.mean((1, 2)).square()
    known, values = maps.new_empty(0, dtype=torch.long), maps.new_empty(0)
    for finished in range(1, _ROUNDS + 1):
        chosen = priority.index_fill(0, known, -1).topk(count * finished // _ROUNDS - len(known)).indices
        known, values = (
            torch.cat([known, chosen]),
            torch.cat([values, measure(channels[chosen]).to(maps.device).double()]),
        )
        mean, deviation = _posterior(kernel, known, values)
        priority = influence * ((mean + deviation).clamp(max=0).exp() - (mean - deviation).clamp(max=0).exp())
    return mean.clamp(max=0).index_copy(0, known, values).to(channels.dtype).to(channels.device)


def _similarity(masks: Tensor) -> Tensor:
    size = (min(_THUMBNAIL, masks.shape[1]), min(_THUMBNAIL, masks.shape[2]))
    thumbnails = F.adaptive_avg_pool2d(masks, size).flatten(1)
    distances = torch.cdist(thumbnails, thumbnails).square()
    return (-distances / distances.mean().clamp(min=1e-9)).exp()


def _posterior(kernel: Tensor, known: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and standard deviation at every channel."""
    noise = _NOISE * torch.eye(len(known), device=kernel.device)
    precision = torch.linalg.inv_ex(kernel[known][:, known] + noise).inverse  # inv would wait for the GPU
    weights = kernel[:, known] @ precision
    centred = values - values.mean()
    scale = centred @ precision @ centred / len(known)
    variance = scale * (1 + _NOISE - (weights * kernel[:, known]).sum(1))
    return values.mean() + weights @ centred, variance.sqrt()
