"""Image filters on batches (N, C, H, W) in [0, 1]. Those without a gradient pass it straight through (BPDA)."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

SMALL_SIDE = 128
_WIENER_BORDER = 8


def median_3x3(images: Tensor) -> Tensor:
    """Exact, by minima and maxima of sorted columns, which is many times faster than sorting nine values."""
    padded = F.pad(images, (1, 1, 1, 1), mode="replicate")
    columns = _sorted(padded[..., :-2, :], padded[..., 1:-1, :], padded[..., 2:, :])
    low, middle, high = (_sorted(rank[..., :-2], rank[..., 1:-1], rank[..., 2:]) for rank in columns)
    return _sorted(low[2], middle[1], high[0])[1]


def median_2x2(images: Tensor) -> Tensor:
    """The upper middle value of a pixel and its neighbours above and to the left, as in SciPy."""
    padded = F.pad(images, (1, 0, 1, 0), mode="replicate")
    _, middle, high = _sorted(padded[..., :-1, :-1], padded[..., :-1, 1:], padded[..., 1:, :-1])
    return middle.maximum(high.minimum(images))


def wiener(images: Tensor, k: float) -> Tensor:
    """H* / (|H|² + K) on each channel, H being a 3×3 Gaussian of σ = 1. A factor of 1 + K keeps the brightness."""
    padded = F.pad(images, (_WIENER_BORDER,) * 4, mode="replicate")
    height, width = padded.shape[-2:]
    side = np.exp(-0.5)
    rows, columns = (
        (1 + 2 * side * torch.cos(2 * torch.pi * frequencies.to(images.device))) / (1 + 2 * side)
        for frequencies in (torch.fft.fftfreq(height), torch.fft.rfftfreq(width))
    )
    blur = rows[:, None] * columns  # real, because the kernel is symmetric
    filtered = torch.fft.irfft2(torch.fft.rfft2(padded) * ((1 + k) * blur / (blur**2 + k)), (height, width))
    return F.pad(filtered, (-_WIENER_BORDER,) * 4).clamp(0, 1)


def grey_wiener(images: Tensor, k: float) -> Tensor:
    if images.shape[1] == 1:
        return wiener(images, k)
    grey = 0.299 * images[:, :1] + 0.587 * images[:, 1:2] + 0.114 * images[:, 2:]
    return wiener(grey, k).expand_as(images)


def shift(images: Tensor, right: int, down: int) -> Tensor:
    reach = max(abs(right), abs(down))
    padded = F.pad(images, (reach,) * 4, mode="replicate")
    return F.pad(padded, (right - reach, -right - reach, down - reach, -down - reach))


def reduce_bits(images: Tensor, bits: int) -> Tensor:
    levels = 2**bits - 1
    return _straight_through(images, (images * levels).round() / levels)


def non_local_means(images: Tensor) -> Tensor:
    """Search window 11, patch 3, strength 4."""
    if images.shape[1] == 1:
        return _with_opencv(images, lambda image: cv2.fastNlMeansDenoising(image, None, 4, 3, 11)[..., None])
    return _with_opencv(images, lambda image: cv2.fastNlMeansDenoisingColored(image, None, 4, 4, 3, 11))


def _with_opencv(images: Tensor, change: Callable[[np.ndarray], np.ndarray]) -> Tensor:
    """Apply a function of one 8-bit BGR or grey image."""
    pictures = (images.detach() * 255).round().byte().flip(1).permute(0, 2, 3, 1).contiguous().cpu().numpy()
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        changed = torch.from_numpy(np.stack(list(pool.map(change, pictures)))).to(images.device)
    return _straight_through(images, changed.permute(0, 3, 1, 2).flip(1) / 255)


def _straight_through(images: Tensor, result: Tensor) -> Tensor:
    return result.detach() + (images - images.detach())


def _sorted(a: Tensor, b: Tensor, c: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low, high = a.minimum(b), a.maximum(b)
    return low.minimum(c), low.maximum(high.minimum(c)), high.maximum(c)
