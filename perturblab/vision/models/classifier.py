"""The classifier that every attack and detector works on."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import astuple
from difflib import get_close_matches
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.graph import saved_tensors_hooks

from perturblab.core.batches import BatchLimit
from perturblab.core.errors import InputError
from perturblab.vision.models.folding import fold, unwrapped
from perturblab.vision.models.preprocessing import Preprocessing
from perturblab.vision.models.runtime import full_precision

_BATCH_PIXELS = {"cpu": 4 * 224 * 224, "mps": 32 * 224 * 224, "cuda": 64 * 224 * 224}


class Classifier(nn.Module):
    """A frozen network: pixels in [0, 1], shaped (N, *input_shape), in; logits out.

    Calling it runs `folded`, a faster graph of the same function. `network` is the model as its author wrote it,
    with its module names; `tap` and `hidden` read layers of that one.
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
        module: str | None = None,
        device: torch.device | str = "cpu",
    ) -> None:
        """Takes the network over; `load_classifier` makes a copy.

        `classes` holds the accepted names of each class. `code` is whatever else decides the network's function, and
        `module` the part of that which older fingerprints cover.
        """
        super().__init__()
        self.network = network.float().requires_grad_(False).eval()
        self.preprocessing = preprocessing
        self.description = description
        self.classes = classes
        self.source: str | None = None
        """The name or file that loads this model again, if there is one."""
        self._code, self._module = code, module
        self._limits: dict[torch.device, BatchLimit] = {}
        self.register_buffer(
            "mean", torch.tensor(preprocessing.mean, dtype=torch.float32, device=device).view(1, -1, 1, 1)
        )
        self.register_buffer(
            "std", torch.tensor(preprocessing.std, dtype=torch.float32, device=device).view(1, -1, 1, 1)
        )
        noise = torch.rand(1, *self.input_shape, generator=torch.Generator().manual_seed(0))
        probe = self.normalise(noise.to(device))
        with full_precision(self.device):
            logits = _checked_logits(self.network, probe, description)
            self.folded = fold(self.network, probe, logits)
        self.probe_logits = logits[0].detach().cpu()
        """Of one fixed image. They show a change that no fingerprint sees, as in a file that the code reads."""
        self.class_count = logits.shape[1]
        if classes and len(classes) != self.class_count:
            raise InputError(f"{description} has {self.class_count} outputs, but {len(classes)} classes are listed")
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        with full_precision(self.device):
            return unwrapped(self.folded(self.normalise(images)))

    def train(self, mode: bool = True) -> Self:
        """Stay in evaluation mode, whatever an attack library asks for."""
        return super().train(False) if self.training else self

    def normalise(self, images: Tensor) -> Tensor:
        """Pixels as the network expects them. A one-channel model takes RGB too, as older sets hold it."""
        if self.channels == 1 and images.shape[1] == 3:
            images = 0.299 * images[:, :1] + 0.587 * images[:, 1:2] + 0.114 * images[:, 2:]
        return (images - self.mean) / self.std

    def tap(self, images: Tensor, layer: str) -> tuple[Tensor, Tensor]:
        """The logits, and the output of the named layer. Both are in the autograd graph if the images are."""
        logits, outputs = self.taps(images, [layer])
        return logits, outputs[layer]

    @torch.no_grad()
    def hidden(self, images: np.ndarray | Tensor, layers: Sequence[str]) -> dict[str, Tensor]:
        """The outputs of the named layers for any number of images, computed in batches, on the model's device."""
        batches = self.in_batches(lambda part: self.taps(self.pixels(part), layers)[1], images)
        return {name: torch.cat([batch[name] for batch in batches]) for name in layers}

    def taps(self, images: Tensor, layers: Sequence[str]) -> tuple[Tensor, dict[str, Tensor]]:
        """As `tap`, for several layers in one pass."""
        outputs = {}

        def keep(name: str, _module: nn.Module, _inputs: object, output: Any) -> Tensor | None:
            if isinstance(output, Tensor):
                outputs[name] = output
                return output.clone()  # an in-place activation may come next
            outputs[name] = output[0]  # as attention layers and transformers' blocks give it
            return None

        with full_precision(self.device), ExitStack() as hooks:
            for name in layers:
                hooks.enter_context(self.layer(name).register_forward_hook(partial(keep, name)))
            logits = unwrapped(self.network(self.normalise(images)))
        if idle := set(layers) - set(outputs):
            raise InputError(f"{self.description} never calls its layer {min(idle)!r}; choose one inside or around it")
        return logits, outputs

    @property
    def layer_names(self) -> list[str]:
        return [name for name, _ in self.network.named_modules() if name]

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
        return (batch / 255 if batch.dtype == torch.uint8 else batch.float()).to(self.device)

    @torch.no_grad()
    def logits(self, images: np.ndarray | Tensor) -> Tensor:
        """The logits of any number of images, computed in batches, on the CPU."""
        batches = self.in_batches(lambda part: self(self.pixels(part)), images)
        return torch.cat(batches).cpu() if batches else torch.empty(0, self.class_count)

    def in_batches[T](self, work: Callable[[Any], T], rows: np.ndarray | Tensor, scale: float = 1) -> list[T]:
        """The work's result for each part of `scale` times the batch size, which halves when memory runs out."""
        results, done = [], 0

        def work_on_next(size: int) -> int:
            results.append(work(part := rows[done : done + max(1, int(scale * size))]))
            return len(part)

        while done < len(rows):
            done += self.batch_limit.run(work_on_next)
        return results

    @property
    def class_names(self) -> list[str]:
        """One readable name for each class, if they are known. ImageNet's come after an id and a description."""
        return [names[2] if len(names) > 2 and names[0][1:].isdigit() else names[0] for names in self.classes]

    @property
    def channels(self) -> int:
        return self.preprocessing.channels

    @property
    def input_shape(self) -> tuple[int, int, int]:
        return (self.channels, *self.preprocessing.size)

    @property
    def device(self) -> torch.device:
        return self.mean.device

    @property
    def batch_size(self) -> int:
        return self.batch_limit.size

    @property
    def batch_limit(self) -> BatchLimit:
        """Small on a CPU, where activations should stay in cache; on a GPU, as large as lets a gradient fit."""
        if (device := self.device) not in self._limits:
            height, width = self.preprocessing.size
            most = min(512, max(1, _BATCH_PIXELS.get(device.type, _BATCH_PIXELS["mps"]) // (height * width)))
            self._limits[device] = BatchLimit(most).fit(device, self.gradient_bytes)
        return self._limits[device]

    def gradient_bytes(self) -> int:
        """What the backward pass keeps for one image, the weights aside."""
        kept = {}

        def note(tensor: Tensor) -> Tensor:
            if tensor.requires_grad:
                kept[id(tensor)] = tensor
            return tensor.detach()

        with torch.inference_mode(False), torch.enable_grad(), saved_tensors_hooks(note, lambda tensor: tensor):
            self(torch.zeros(1, *self.input_shape, device=self.device, requires_grad=True))
        return sum(tensor.nbytes for tensor in kept.values())

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the weights, the preprocessing and the model's own code. It is the same on every device."""
        return self._digest(self._code, "all code")

    def matches(self, fingerprint: str) -> bool:
        """Whether a stored fingerprint is this model's. Those of version 0.1.0 cover only one module of its code."""
        return fingerprint == self.fingerprint or (
            self._module is not None and fingerprint == self._digest(self._module)
        )

    def _digest(self, *code: str) -> str:
        digest = hashlib.sha256(json.dumps([astuple(self.preprocessing), *code]).encode())
        for name, tensor in self.network.state_dict().items():
            digest.update(name.encode())
            digest.update(tensor.cpu().contiguous().numpy().data)
        return digest.hexdigest()


def margin(logits: Tensor, labels: Tensor) -> Tensor:
    """How far each label's logit lies above its best rival's. Logits may have a leading axis of views."""
    index = labels[:, None].expand(*logits.shape[:-1], 1)
    return logits.gather(-1, index)[..., 0] - logits.scatter(-1, index, -torch.inf).amax(-1)


def _checked_logits(network: nn.Module, probe: Tensor, description: str) -> Tensor:
    try:
        logits = unwrapped(network(probe))
    except Exception as error:  # the model's own code may raise anything
        raise InputError(
            f"{description} fails on an input of shape {tuple(probe.shape)}; check input_size, mean and std: {error}"
        ) from None
    if isinstance(logits, Tensor) and logits.numel() == 1:
        raise InputError(f"{description} has one output; for two classes, return the logits [0, z] for its logit z")
    if not isinstance(logits, Tensor) or logits.ndim != 2 or logits.shape[1] < 2 or not logits.isfinite().all():
        raise InputError(f"{description} must return one tensor of finite logits, shaped (images, 2 or more classes)")
    if 0 <= logits.min() <= logits.max() <= 1 and _gives_probabilities(network, probe):
        raise InputError(
            f"{description} returns probabilities; remove its last softmax or sigmoid, so that it returns logits"
        )
    return logits


@torch.enable_grad()
def _gives_probabilities(network: nn.Module, probe: Tensor) -> bool:
    """Logits may lie in [0, 1] by chance. Probabilities stay there on wild inputs, and show how they were made."""
    wild = (scale * probe.detach() for scale in (1, -1, 100, -100))
    outputs = [unwrapped(network(inputs.requires_grad_().clone())) for inputs in wild]
    values = torch.cat(outputs).detach()
    if values.min() < 0 or values.max() > 1:
        return False
    step: Any = outputs[0].grad_fn
    while step and step.name().startswith(("View", "Reshape", "Squeeze", "Clone", "Mean", "Clamp", "Unsafe", "ToCopy")):
        step = step.next_functions[0][0]
    is_named = bool(step) and step.name().startswith(("Sigmoid", "Hardsigmoid", "Softmax"))
    return is_named or bool(values.max() > 0.999 or (values.sum(1) - 1).abs().max() < 1e-4)
