"""The classifier that every attack and detector works on."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import astuple
from difflib import get_close_matches
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from perturblab.core.errors import InputError
from perturblab.vision.models.folding import fold
from perturblab.vision.models.preprocessing import Preprocessing

_BATCH_PIXELS = {"cpu": 4 * 224 * 224, "mps": 32 * 224 * 224, "cuda": 64 * 224 * 224}


class Classifier(nn.Module):
    """A frozen network: RGB pixels in [0, 1], shaped (N, 3, H, W), in; logits out.

    Calling it runs `folded`, a faster graph of the same function. `network` is the model as its author wrote it,
    with its module names; `tap` reads a layer of that one.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        network: nn.Module,
        preprocessing: Preprocessing,
        description: str = "own model",
        classes: Sequence[Sequence[str]] = (),
        code: str = "",
    ) -> None:
        """`classes` holds the accepted names of each class; `code` is whatever else decides the network's function."""
        super().__init__()
        self.network = network.float().requires_grad_(False).eval()
        self.preprocessing = preprocessing
        self.description = description
        self.classes = classes
        self._code = code
        self.register_buffer("mean", torch.tensor(preprocessing.mean, dtype=torch.float32).view(1, -1, 1, 1))
        self.register_buffer("std", torch.tensor(preprocessing.std, dtype=torch.float32).view(1, -1, 1, 1))
        probe = self.normalise(torch.rand(1, 3, *preprocessing.size, generator=torch.Generator().manual_seed(0)))
        logits = _checked_logits(self.network, probe, description)
        self.class_count = logits.shape[1]
        if classes and len(classes) != self.class_count:
            raise InputError(f"{description} has {self.class_count} outputs, but {len(classes)} classes are listed")
        self.folded = fold(self.network, probe, logits)
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        return self.folded(self.normalise(images))

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode, whatever an attack library asks for."""
        return super().train(False) if self.training else self

    def normalise(self, images: Tensor) -> Tensor:
        """Pixels as the network expects them."""
        if self.mean.numel() == 1:
            images = 0.299 * images[:, :1] + 0.587 * images[:, 1:2] + 0.114 * images[:, 2:]
        return (images - self.mean) / self.std

    def tap(self, images: Tensor, layer: str) -> tuple[Tensor, Tensor]:
        """The logits, and the output of the named layer. Both are in the autograd graph if the images are."""
        outputs = []

        def keep(_module: nn.Module, _inputs: object, output: Tensor) -> Tensor:
            outputs.append(output)
            return output.clone()  # an in-place activation may come next

        with self.layer(layer).register_forward_hook(keep):
            return self.network(self.normalise(images)), outputs[-1]

    def layer(self, name: str) -> nn.Module:
        layers = dict(self.network.named_modules())
        if name not in layers:
            close = get_close_matches(name, layers, 5, 0.3) or list(layers)[1:6]
            raise InputError(f"{self.description} has no layer {name!r}; it has {', '.join(close)} among others")
        return layers[name]

    def pixels(self, images: np.ndarray | Tensor) -> Tensor:
        """Stored images (uint8, or floats in [0, 1]) as floats in [0, 1] on the model's device."""
        batch = images if isinstance(images, Tensor) else torch.from_numpy(np.array(images))
        # Divided before the move: a GPU multiplies by 1/255 instead, which differs in the last bit.
        return (batch / 255 if batch.dtype == torch.uint8 else batch).to(self.device)

    @torch.no_grad()
    def logits(self, images: np.ndarray | Tensor) -> Tensor:
        """The logits of any number of images, computed in batches, on the CPU."""
        starts = range(0, len(images), self.batch_size)
        batches = [self(self.pixels(images[start : start + self.batch_size])) for start in starts]
        return torch.cat(batches).cpu() if batches else torch.empty(0, self.class_count)

    @property
    def device(self) -> torch.device:
        return self.mean.device

    @property
    def batch_size(self) -> int:
        """Small on a CPU, where activations should stay in cache; large on a GPU."""
        height, width = self.preprocessing.size
        return min(512, max(1, _BATCH_PIXELS[self.device.type] // (height * width)))

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the weights, the preprocessing and the model's own code. It is the same on every device."""
        digest = hashlib.sha256(json.dumps([astuple(self.preprocessing), self._code]).encode())
        for name, tensor in self.network.state_dict().items():
            digest.update(name.encode())
            digest.update(tensor.cpu().contiguous().numpy().data)
        return digest.hexdigest()


def _checked_logits(network: nn.Module, probe: Tensor, description: str) -> Tensor:
    try:
        logits = network(probe)
    except Exception as error:  # the model's own code may raise anything
        raise InputError(
            f"{description} fails on an input of shape {tuple(probe.shape)}; check input_size, mean and std: {error}"
        ) from None
    if not isinstance(logits, Tensor) or logits.ndim != 2 or logits.shape[1] < 2 or not logits.isfinite().all():
        raise InputError(f"{description} must return one tensor of finite logits, shaped (images, 2 or more classes)")
    if logits.min() >= 0 and abs(logits.sum().item() - 1) < 1e-5:
        raise InputError(f"{description} returns probabilities; remove its last softmax, so that it returns logits")
    return logits
