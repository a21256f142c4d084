"""Feature squeezing (Xu et al. 2018), in its best joint setting for ImageNet."""

from torch import Tensor

from perturblab.vision.detectors import filters
from perturblab.vision.detectors.base import Batch, Detector


class Squeezing(Detector):
    """The largest L1 distance between the probabilities of the image and of a squeezed copy."""

    passes = 4

    def views(self, batch: Batch) -> list[Tensor]:
        images = batch.images
        return [filters.reduce_bits(images, 5), filters.median_2x2(images), filters.non_local_means(images)]

    def compare(self, batch: Batch, view_logits: Tensor) -> Tensor:
        return (view_logits.softmax(2) - batch.logits.softmax(1)).abs().sum(2).amax(0)[:, None]
