"""Score-CAM (Wang et al. 2020), by equations 6 to 8 of Zhao et al. 2023."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from perturblab.vision.cams.base import Cam, unit_range
from perturblab.vision.models.classifier import Classifier


class ScoreCam(Cam):
    """A channel's weight is p(class | image × mask) − p(class | black image).

    The mask is the channel, enlarged to the image and scaled to [0, 1].
    """

    def __init__(self, model: Classifier, layer: str, exact: bool = False) -> None:
        super().__init__(model, layer)
        self.exact = exact

    @property
    def name(self) -> str:
        return super().name + " exact" * self.exact

    @property
    def passes(self) -> int:
        return 1 + self._black[1].shape[1]

    def weigh(self, images: Tensor) -> tuple[Tensor, Tensor]:
        logits, activations = self.tap(images)
        classes = logits.argmax(1)

        def confidence(channels: Tensor) -> Tensor:
            """log p(class | image × mask) for the given channels (N, k) of each image."""
            owners = torch.arange(len(images), device=images.device).repeat_interleave(channels.shape[1])
            found = []
            for owner, channel in (part.T for part in torch.stack([owners, channels.flatten()], 1).split(size)):
                masks = F.interpolate(activations[owner, channel, None], images.shape[2:], mode="bilinear")
                found.append(
                    self.model(images[owner] * unit_range(masks)).log_softmax(1).gather(1, classes[owner, None])
                )
            return torch.cat(found).view_as(channels)

        size = self.model.batch_size
        every = torch.arange(activations.shape[1], device=images.device).expand(len(images), -1)
        return activations, confidence(every).exp() - self._black[0].softmax(1)[0, classes, None]

    @cached_property
    def _black(self) -> tuple[Tensor, Tensor]:
        return self.tap(torch.zeros(1, 3, *self.model.preprocessing.size, device=self.model.device))
