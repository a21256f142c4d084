"""Put a perturbation on the 8-bit grid without wasting its budget."""

import numpy as np

from perturblab.vision.data.pair_set import NORMS, as_bytes, as_floats

LEVEL = 1 / 255


def quantise(images: np.ndarray, perturbations: np.ndarray, norm: str, budget: float | np.ndarray) -> np.ndarray:
    """8-bit images, as floats, near `images + perturbations` and within `budget` of `images`.

    Plain rounding erases a perturbation that is below half a level everywhere. Under L1 and L2 this rounds towards
    the image instead, then spends what is left of the budget on the values that lost the most.
    """
    if norm == "l0":
        return as_floats(as_bytes((images + perturbations).clip(0, 1)))
    result = as_bytes(images)
    for image, perturbation, limit in zip(result, perturbations, np.broadcast_to(budget, len(images)), strict=True):
        levels = limit / LEVEL + 1e-4
        wanted = np.clip(perturbation.astype(np.float64) / LEVEL, -image.astype(int), 255 - image).ravel()
        sizes = np.abs(wanted)
        if norm == "linf":
            steps = np.minimum(np.rint(sizes), np.floor(levels))
        else:
            power = NORMS[norm]
            steps = np.floor(sizes)
            order = np.argsort(steps - sizes, kind="stable")[: np.count_nonzero(sizes - steps)]
            costs = np.cumsum((steps[order] + 1) ** power - steps[order] ** power)
            steps[order[costs <= levels**power - np.sum(steps**power)]] += 1
        image[...] = image + np.copysign(steps, wanted).reshape(image.shape)
    return as_floats(result)
