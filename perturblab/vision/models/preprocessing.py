"""How a photo becomes a model's input. It travels with the weights."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image


@dataclass(frozen=True)
class Preprocessing:
    size: tuple[int, int]
    """Height and width."""
    mean: tuple[float, ...] = (0.0, 0.0, 0.0)
    std: tuple[float, ...] = (1.0, 1.0, 1.0)
    crop_fraction: float = 1.0
    crop_mode: str = "center"
    interpolation: str = "bilinear"

    @property
    def channels(self) -> int:
        return len(self.mean)

    def __call__(self, image: Image.Image) -> np.ndarray:
        """An image as uint8 (C, H, W). One that has the input size is kept: resampling would undo an attack."""
        image = image.convert("L" if self.channels == 1 else "RGB")
        if (image.height, image.width) == self.size:
            return np.atleast_3d(np.array(image)).transpose(2, 0, 1)
        return np.asarray(self._resize_and_crop(image))

    @cached_property
    def _resize_and_crop(self) -> Callable:
        from timm.data import create_transform

        return create_transform(
            (3, *self.size),
            interpolation=self.interpolation,
            crop_pct=self.crop_fraction,
            crop_mode=self.crop_mode,
            normalize=False,
        )
