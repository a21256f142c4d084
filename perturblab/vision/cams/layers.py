"""Choose the layers of an unknown model that maps are made from."""

import math
from collections import Counter
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor, nn

from perturblab.core.errors import InputError
from perturblab.vision.models.classifier import Classifier

_PUBLISHED = {"DenseNet": "features.transition2.norm", "Xception": "block3.rep.3"}
"""Where the paper's layer lies inside a block. For its other models, the general rule finds the paper's layer."""


def middle_layer(model: Classifier) -> str:
    """The layer that ends the middle one of the model's resolutions."""
    published = _PUBLISHED.get(type(model.network).__name__)
    if published and published in dict(model.network.named_modules()):
        return published
    layers = resolution_layers(model)
    return layers[len(layers) // 2]


def resolution_layers(model: Classifier) -> list[str]:
    """For each halving of the resolution, the last of the outermost modules with an output of that size."""
    height, width = model.preprocessing.size
    by_halvings: dict[int, list[str]] = {}
    for name, (rows, columns) in _map_sizes(model).items():
        # An output whose channels come last has another aspect than the image.
        if min(rows, columns) > 1 and abs(rows * width / height - columns) <= 1 + width / height:
            by_halvings.setdefault(round(math.log2(height / rows)), []).append(name)
    if not by_halvings:
        raise InputError(f"{model.description} has no layer of feature maps; remove the CAM detectors")
    return [min(reversed(names), key=lambda name: name.count(".")) for _, names in sorted(by_halvings.items())]


@torch.no_grad()
def _map_sizes(model: Classifier) -> dict[str, tuple[int, int]]:
    """The output size of each module that runs once and gives feature maps, in the order they finish."""
    sizes = {}
    calls: Counter[str] = Counter()

    def note(name: str, _module: nn.Module, _inputs: object, output: object) -> None:
        calls[name] += 1
        if isinstance(output, Tensor) and output.ndim == 4:
            sizes[name] = (output.shape[2], output.shape[3])

    with ExitStack() as hooks:
        for name, module in model.network.named_modules():
            hooks.enter_context(module.register_forward_hook(partial(note, name)))
        model.network(model.normalise(torch.zeros(1, 3, *model.preprocessing.size, device=model.device)))
    return {name: size for name, size in sizes.items() if calls[name] == 1}
