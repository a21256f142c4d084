"""Feature squeezing (Xu et al. 2018), in its best joint setting for ImageNet."""

from torch import Tensor

from perturblab.vision.detectors import filters
from perturblab.vision.detectors.views import ViewDetector


class Squeezing(ViewDetector):
    """max ‖p(x) − p(s(x))‖₁ over the squeezers s: 5-bit colour, the 2×2 median and non-local means 11-3-4."""

    passes = 4

    def views(self, images: Tensor) -> list[Tensor]:
        return [filters.reduce_bits(images, 5), filters.median_2x2(images), filters.non_local_means(images)]

    def compare(self, images: Tensor, logits: Tensor, view_logits: Tensor) -> Tensor:
        return (view_logits.softmax(2) - logits.softmax(1)).abs().sum(2).amax(0)[:, None]
