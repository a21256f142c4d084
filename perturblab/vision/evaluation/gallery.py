"""Pictures of class activation maps, as in Figure 1 of Zhao et al. 2023."""

import zlib
from collections.abc import Callable, Mapping

import numpy as np
from PIL import Image, ImageDraw
from torch import Tensor

from perturblab.vision.cams.draw import as_picture, overlay
from perturblab.vision.evaluation.samples import AttackSamples

_TILE = 192
_CAPTION = 32


def gallery(attacks: Mapping[str, AttackSamples], cams: Mapping[str, Callable[[Tensor], Tensor]]) -> Image.Image:
    """A strip for each attack: an image and its adversarial twin, then each map over both."""
    strips = [_strip(attack, samples, cams) for attack, samples in attacks.items() if len(samples.twins)]
    return Image.fromarray(np.vstack(strips or [np.full((1, 1), 255, np.uint8)]))


def _strip(attack: str, samples: AttackSamples, cams: Mapping[str, Callable[[Tensor], Tensor]]) -> np.ndarray:
    model = samples.twins.model
    shown = np.array([zlib.crc32(attack.encode()) % len(samples.twins)])  # another for each attack, never hand-picked
    sides = [("clean", samples.twins.pixels(shown)), (attack, samples.adversarial.pixels(shown))]
    tiles = []
    for side, images in sides:
        label = int(model.logits(images).argmax())
        names = [name for name in model.classes[label] if name.isascii()] if model.classes else []
        tiles.append(_tile(images, " ".join([f"{side}\nclass {label}", *names[-1:]])))
    tiles += [_tile(images, f"{side}\n{name}", cams[name](images)) for name in sorted(cams) for side, images in sides]
    return np.hstack(tiles)


def _tile(images: Tensor, caption: str, maps: Tensor | None = None) -> np.ndarray:
    picture = as_picture(images[0]).resize((_TILE, _TILE))
    tile = Image.new("RGB", (_TILE + 4, _TILE + _CAPTION), "white")
    tile.paste(picture if maps is None else overlay(picture, maps[0, 0]), (2, _CAPTION))
    ImageDraw.Draw(tile).text((3, 2), caption, "black", spacing=2, font_size=12)
    return np.asarray(tile)
