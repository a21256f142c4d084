"""Edit an image where its class activation map is high, and see whether its label holds (Zhao et al. 2023)."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from perturblab.settings.detect import EditName
from perturblab.vision.cams.base import Cam
from perturblab.vision.detectors.base import Batch, Detector
from perturblab.vision.models.margin import margin


@dataclass(frozen=True)
class CamEdit:
    """Weighted noise (`wn`): image + N(0, σ²) × map, σ in 0..255 units. Emphasised image (`ei`): image + θ × map."""

    cam: Cam
    kind: EditName
    seed: int = 0

    @property
    def typical_strength(self) -> float:
        return 32.0 if self.kind == "wn" else 0.5

    def __call__(self, batch: Batch, strength: float, draw: int = 0) -> Tensor:
        weights = F.interpolate(batch.map(self.cam), batch.images.shape[2:], mode="nearest-exact")
        change = self._noise(batch, draw) / 255 if self.kind == "wn" else 1
        return (batch.images + strength * weights * change).clamp(0, 1)

    @torch.no_grad()
    def labels(self, batch: Batch, strength: float, draws: int) -> Tensor:
        """The labels after editing (N, draws). The emphasised image is not random, so it has one draw."""
        edited = (self(batch, strength, draw) for draw in range(draws if self.kind == "wn" else 1))
        return torch.stack([self.cam.model(images).argmax(1) for images in edited], 1)

    def _noise(self, batch: Batch, draw: int) -> Tensor:
        noise = torch.empty(batch.images.shape, device=batch.images.device)
        generator = torch.Generator(noise.device)
        for row, checksum in zip(noise, batch.checksums, strict=True):
            (seed,) = np.random.SeedSequence([self.seed, draw, checksum]).generate_state(1)
            row.normal_(generator=generator.manual_seed(int(seed)))
        return noise


class CamDetector(Detector):
    """The best rival's lead over the label after one edit. The paper flags a change of label: a score above 0."""

    def __init__(self, edit: CamEdit, strength: float) -> None:
        super().__init__(edit.cam.model)
        self.edit = edit
        self.strength = strength

    @property
    def passes(self) -> int:
        return 2 + self.edit.cam.passes

    def views(self, batch: Batch) -> list[Tensor]:
        return [self.edit(batch, self.strength)]

    def compare(self, batch: Batch, view_logits: Tensor) -> Tensor:
        return -margin(view_logits, batch.labels).T
