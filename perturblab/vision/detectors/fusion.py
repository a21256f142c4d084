"""The fusion detector: five signals of an attack, each measured against clean images."""

import torch
from torch import Tensor

from perturblab.vision.detectors.colour_noise import faint_colour, noise_floor, unexplained_colour
from perturblab.vision.detectors.filters import SMALL_SIDE, shift
from perturblab.vision.detectors.views import TailSum
from perturblab.vision.models.classifier import margin


class Fusion(TailSum):
    """Compares the image x with seven views, each clipped to [0, 1].

    With two estimates of the perturbation, f = faint_colour(x) and u = unexplained_colour(x), with c = x − 2f, and
    with s = 3 pixels (1 on images under 128):

        reversed  x − 4f,  x − 5u
        moved     shift(c, s, −s),  shift(x, −s, s),  shift(c, −1, −1),  mirror(x),  mirror(shift(c, 2 − 2s, 2s − 1))

    Moving puts a perturbation out of step with the model's strides. Let z be the logits of x, y its label, and R, M and
    A the mean change of the logits in the reversed, the moved and all views, each centred over the classes:

        boundary  −log(margin(z, y) + 0.001)   tiny margins, as a minimal attack leaves them
        noise     noise_floor(x)               fine noise even in the calmest part of the image
        rebound   max A                        a class that an attack pushed down rises again
        trend     −margin(z + 2M, y)           the label loses when the change is doubled
        reversal  R[r] − R[y]                  r, the best rival in z + R, gains on the label

    The last three measure change, not doubt, which sets an attack apart from a clean image that the model gets wrong.
    """

    signal_names = ("boundary", "noise", "rebound", "trend", "reversal")
    passes = 8

    def views(self, images: Tensor) -> list[Tensor]:
        faint = faint_colour(images)
        calmed = images - 2 * faint
        step = 3 if min(images.shape[2:]) >= SMALL_SIDE else 1  # odd, so that it is out of step with every stride
        reversed_views = [images - 4 * faint, images - 5 * unexplained_colour(images)]
        moved = [shift(calmed, step, -step), shift(images, -step, step), shift(calmed, -1, -1)]
        mirrored = [images.flip(3), shift(calmed, 2 - 2 * step, 2 * step - 1).flip(3)]
        return [view.clamp(0, 1) for view in (*reversed_views, *moved, *mirrored)]

    def compare(self, images: Tensor, logits: Tensor, view_logits: Tensor) -> Tensor:
        labels = logits.argmax(1)
        changes = view_logits - logits
        changes = changes - changes.mean(2, keepdim=True)
        reversed_change, moved_change = changes[:2].mean(0), changes[2:].mean(0)
        rivals = (logits + reversed_change).scatter(1, labels[:, None], -torch.inf).argmax(1, keepdim=True)
        signals = [
            -(margin(logits, labels) + 1e-3).log(),
            noise_floor(images),
            changes.mean(0).amax(1),
            -margin(logits + 2 * moved_change, labels),
            (reversed_change.gather(1, rivals) - reversed_change.gather(1, labels[:, None]))[:, 0],
        ]
        return torch.stack(signals, 1)
