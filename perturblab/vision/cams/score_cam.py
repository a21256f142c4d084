"""Score-CAM (Wang et al. 2020), by equations 6 to 8 of Zhao et al. 2023."""

from functools import cached_property, partial

import torch
from torch import Tensor
from torch.nn import functional as F

from perturblab.core.runtime import has_bfloat16
from perturblab.vision.cams.base import Cam, unit_range
from perturblab.vision.cams.channel_sampling import estimate_confidences
from perturblab.vision.models.classifier import Classifier

_MEASURED_SHARE = 0.4
_ALWAYS_MEASURED = 64


class ScoreCam(Cam):
    """A channel's weight is p(class | image × mask) − p(class | black image).

    The mask is the channel, enlarged to the image and scaled to [0, 1]. Unless `exact`, only `masks` of them go
    through the model (by default 40%, but at least 64), and the weights of the others are estimated from theirs. Those
    passes use bfloat16 where the device has it, as its error is far below that of the estimate.
    """

    def __init__(self, model: Classifier, layer: str, exact: bool = False, masks: int | None = None) -> None:
        super().__init__(model, layer)
        self.exact, self.masks = exact, masks

    @property
    def name(self) -> str:
        return super().name + (" exact" if self.exact else f" {self.masks} masks" if self.masks else "")

    @property
    def passes(self) -> int:
        return 1 + self._measured_count(self._black[1].shape[1])

    @property
    def sampled(self) -> bool:  # type: ignore[override]
        return self.passes <= self._black[1].shape[1]

    def weigh(self, images: Tensor) -> tuple[Tensor, Tensor]:
        logits, activations = self.tap(images)
        labels = self.labels(logits)
        confidences = []
        for image, label, channels in zip(images, labels, activations, strict=True):
            count = self._measured_count(len(channels))
            is_whole = count == len(channels)
            measure = partial(self._log_confidences, image, label, not is_whole and has_bfloat16(image.device))
            confidences.append(measure(channels) if is_whole else estimate_confidences(channels, measure, count))
        return activations, torch.stack(confidences).exp() - self._black[0].softmax(1)[0, labels, None]

    def _measured_count(self, channels: int) -> int:
        wanted = self.masks or max(_ALWAYS_MEASURED, int(channels * _MEASURED_SHARE))
        return channels if self.exact else min(channels, wanted)

    def _log_confidences(self, image: Tensor, label: Tensor, halved: bool, channels: Tensor) -> Tensor:
        # In bfloat16, a small batch leaves a CPU waiting for the weights.
        parts = channels[:, None].split(self.model.batch_size * (4 if halved and image.is_cpu else 1))
        masks = (unit_range(F.interpolate(part, image.shape[1:], mode="bilinear")) for part in parts)
        with torch.autocast(image.device.type, torch.bfloat16, enabled=halved):
            logits = torch.cat([self.model(image * mask) for mask in masks])
        return logits.float().log_softmax(1)[:, label]

    @cached_property
    def _black(self) -> tuple[Tensor, Tensor]:
        """The logits and activations of a black image."""
        return self.tap(torch.zeros(1, *self.model.input_shape, device=self.model.device))
