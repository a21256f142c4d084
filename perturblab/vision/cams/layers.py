"""Read any layer's output as feature maps, and choose the layers of an unknown model that maps are made from."""

import math
from collections import Counter, defaultdict
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor, nn

from perturblab.core.errors import InputError
from perturblab.vision.models.classifier import Classifier

_PUBLISHED = {"DenseNet": "features.transition2.norm", "Xception": "block3.rep.3"}
"""Where the paper's layer lies inside a block. For its other models, the general rule finds the paper's layer."""
_MOST_EXTRA_TOKENS = 8
"""Class, distillation and register tokens, which come before the patches."""


def as_feature_maps(model: Classifier, layer: str, output: object, images: int) -> Tensor:
    """(N, C, h, w), from that, from channels-last (N, h, w, C) as in Swin, or from tokens (N, T, C) as in ViT."""
    maps = _feature_maps(model.layer(layer), output, images, model.preprocessing.size)
    if maps is None:
        raise InputError(f"layer {layer!r} has no map of channels, height and width, nor patch tokens; choose another")
    return maps


def middle_layer(model: Classifier) -> str:
    """The middle one of the model's `resolution_layers`."""
    published = _PUBLISHED.get(type(model.network).__name__)
    if published and published in dict(model.network.named_modules()):
        return published
    layers = resolution_layers(model)
    return layers[len(layers) // 2]


def resolution_layers(model: Classifier) -> list[str]:
    """For each halving of the resolution, the last of the outermost modules with an output of that size.

    A transformer of one resolution gives the block that ends each quarter of its depth instead.
    """
    heights, token_layers = _map_heights(model)
    by_halvings = defaultdict(list)
    for name, rows in heights.items():
        by_halvings[round(math.log2(model.preprocessing.size[0] / rows))].append(name)
    if not by_halvings:
        raise InputError(f"{model.description} has no layer of feature maps; remove the CAM detectors")
    if len({heights[name] for name in token_layers}) == 1 and len(by_halvings) == 1:
        return _quarters(token_layers)
    return [min(reversed(names), key=lambda name: name.count(".")) for _, names in sorted(by_halvings.items())]


def _quarters(token_layers: list[str]) -> list[str]:
    stacks = defaultdict(list)
    for name in token_layers:
        if (parts := name.rpartition("."))[2].isdigit():
            stacks[parts[0]].append(name)
    if not stacks:
        return [token_layers[len(token_layers) // 2]]
    blocks = min(stacks.values(), key=lambda stack: (stack[0].count("."), -len(stack)))
    # The patches that leave the last block reach no class token, so its first part, a norm, stands for it.
    last = next((name for name in token_layers if name.startswith(f"{blocks[-1]}.")), blocks[-1])
    ends = sorted({math.ceil(len(blocks) * quarter / 4) for quarter in (1, 2, 3)} - {len(blocks)})
    return [*(blocks[end - 1] for end in ends), last]


@torch.no_grad()
def _map_heights(model: Classifier) -> tuple[dict[str, int], list[str]]:
    """Of each module that runs once and gives maps shaped like the image, in order; and which of them give tokens."""
    size, heights, tokens = model.preprocessing.size, {}, []
    calls: Counter[str] = Counter()

    def note(name: str, module: nn.Module, _inputs: object, output: object) -> None:
        calls[name] += 1
        output = output[0] if isinstance(output, tuple) and output else output
        maps = _feature_maps(module, output, 1, size)
        if maps is not None and min(maps.shape[2:]) > 1 and _misfit(maps.shape[2:], size) <= 1 + size[1] / size[0]:
            heights[name] = maps.shape[2]
            tokens.extend([name] * (getattr(output, "ndim", 0) == 3))

    with ExitStack() as hooks:
        for name, module in model.network.named_modules():
            hooks.enter_context(module.register_forward_hook(partial(note, name)))
        model.network(model.normalise(torch.zeros(1, *model.input_shape, device=model.device)))
    once = {name: rows for name, rows in heights.items() if calls[name] == 1}
    return once, [name for name in tokens if name in once]


def _feature_maps(module: nn.Module, output: object, images: int, size: tuple[int, int]) -> Tensor | None:
    if not isinstance(output, Tensor) or output.ndim not in (3, 4) or len(output) != images:
        return None
    if output.ndim == 3:
        grid = _patch_grid(output.shape[1], size)
        return output[:, -math.prod(grid) :].unflatten(1, grid).permute(0, 3, 1, 2) if grid else None
    first, last = _misfit(output.shape[2:], size), _misfit(output.shape[1:3], size)
    if last == first:  # as many channels as rows: a linear layer or a layer norm works on the last axis
        kinds = {type(part) for part in module.modules()}
        last -= bool(kinds & {nn.Linear, nn.LayerNorm}) and nn.Conv2d not in kinds
    return output.permute(0, 3, 1, 2) if last < min(first, 1) else output


def _misfit(grid: torch.Size, size: tuple[int, int]) -> float:
    """By how many columns a grid differs from the image's shape."""
    return abs(grid[0] * size[1] / size[0] - grid[1])


def _patch_grid(tokens: int, size: tuple[int, int]) -> tuple[int, int] | None:
    grids = {
        (cut(size[0] / patch), cut(size[1] / patch)) for patch in range(1, min(size)) for cut in (math.floor, math.ceil)
    }
    fitting = [grid for grid in sorted(grids) if 0 <= tokens - math.prod(grid) <= _MOST_EXTRA_TOKENS and min(grid) > 1]
    return max(fitting, key=math.prod, default=None)
