"""Estimates of a perturbation from an image's colour.

A photo's fine detail is mostly in its brightness, while an attack puts as much into colour. Fine colour detail is
therefore largely the perturbation, if there is one, and taking it away hardly changes a clean image's logits.
An image of one channel has no colour, so its brightness stands in.
"""

import torch
from scipy.fft import dct
from torch import Tensor
from torch.nn import functional as F

from perturblab.vision.detectors.filters import reduce_bits

_OPPONENTS = F.normalize(torch.tensor([[1.0, 1, 1], [1, 0, -1], [1, -2, 1]]))
"""Brightness, red against blue, and green against both: an orthonormal basis of RGB."""
_BLOCK, _STRIDE = 8, 4
_COSINES = torch.from_numpy(dct(torch.eye(_BLOCK).numpy(), norm="ortho", axis=0))
_DCT = torch.kron(_COSINES, _COSINES)
_FREQUENCIES = (torch.arange(_BLOCK)[:, None] + torch.arange(_BLOCK)).flatten()
_MIDDLE = 5
_FAINT = 6 / 255


def faint_colour(images: Tensor) -> Tensor:
    """What a Wiener shrinkage of the colour channels, in overlapping 8×8 cosine blocks, would remove."""
    padded = F.pad(images if _is_grey(images) else _opponents(images)[:, 1:], (_BLOCK,) * 4, mode="replicate")
    waves = _cosine_blocks(padded)[:, :, 1:]  # a block's mean is no detail
    blocks = _DCT[1:].T.to(images.device) @ (waves / (1 + (waves / _FAINT) ** 2))
    overlapped = F.fold(blocks.flatten(1, 2), padded.shape[2:], _BLOCK, stride=_STRIDE) / (_BLOCK / _STRIDE) ** 2
    faint = F.pad(overlapped, (-_BLOCK,) * 4)
    return faint if _is_grey(images) else _rgb(faint)


def unexplained_colour(images: Tensor) -> Tensor:
    """The colour that brightness does not predict within 5×5 pixels: the residual of a guided filter.

    A grey image guides itself, which leaves its faint texture and spares its edges.
    """
    if _is_grey(images):
        mean = _local_mean(images)
        variance = (_local_mean(images**2) - mean**2).clamp(min=0)
        slope = variance / (variance + _FAINT**2)
        return images - _local_mean(slope) * images - _local_mean(mean - slope * mean)
    brightness, colour = _opponents(images).split([1, 2], 1)
    mean_brightness, mean_colour = _local_mean(brightness), _local_mean(colour)
    variance = _local_mean(brightness**2) - mean_brightness**2
    slope = (_local_mean(brightness * colour) - mean_brightness * mean_colour) / (variance + 1e-4)
    return _rgb(colour - _local_mean(slope) * brightness - _local_mean(mean_colour - slope * mean_brightness))


def noise_floor(images: Tensor) -> Tensor:
    """The log energy of the finest green-against-magenta detail, in the calmest 5% of the image.

    Pixels are rounded to 8 bits first, so that an attack is not found merely for lying between the levels.
    """
    levels = _padded_to_block(reduce_bits(images, 8) * 255)
    waves = _cosine_blocks(levels if _is_grey(images) else _opponents(levels)[:, 2:])[:, 0]
    energy = waves[:, _FREQUENCIES >= _BLOCK].square().mean(1)
    return (energy.quantile(0.05, 1) + 0.05).log()


def grain(images: Tensor) -> Tensor:
    """By how many levels middle frequencies exceed the finest ones, in the calmest 5% of the image.

    A perturbation that carries over from another model, or survives JPEG, has most of its energy there. White noise
    has as much at every frequency, and dithering more at the finest.
    """
    levels = _padded_to_block(images * 255)
    energy = _cosine_blocks(levels if _is_grey(images) else _opponents(levels)).square()
    bands = (_FREQUENCIES >= _MIDDLE) & (_FREQUENCIES < _BLOCK), _FREQUENCIES >= _BLOCK
    middle, finest = (energy[:, :, band].mean(2).quantile(0.05, 2).sum(1) for band in bands)
    return (middle - finest).clamp(min=1e-6).sqrt()


def _padded_to_block(levels: Tensor) -> Tensor:
    return F.pad(levels, (0, _BLOCK, 0, _BLOCK), mode="replicate") if min(levels.shape[2:]) < _BLOCK else levels


def _is_grey(images: Tensor) -> bool:
    return images.shape[1] == 1


def _opponents(images: Tensor) -> Tensor:
    return torch.einsum("oc,nchw->nohw", _OPPONENTS.to(images.device), images)


def _rgb(colour: Tensor) -> Tensor:
    return torch.einsum("oc,nohw->nchw", _OPPONENTS[1:].to(colour.device), colour)


def _cosine_blocks(channels: Tensor) -> Tensor:
    """Coefficients (N, C, 64, blocks)."""
    return _DCT.to(channels.device) @ F.unfold(channels, _BLOCK, stride=_STRIDE).unflatten(1, (-1, _BLOCK**2))


def _local_mean(channels: Tensor) -> Tensor:
    count = channels.shape[1]
    padded = F.pad(channels, (2, 2, 2, 2), mode="replicate")
    return F.conv2d(padded, channels.new_full((count, 1, 5, 5), 1 / 25), groups=count)
