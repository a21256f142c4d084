"""Edit an image where its class activation map is high, and see whether its label holds (Zhao et al. 2023)."""

import zlib
from collections.abc import Iterable
from functools import partial

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from perturblab.core.errors import InputError
from perturblab.settings.detect import CamName, EditName, MaskCount, Share
from perturblab.vision.cams.lookup import build_cam
from perturblab.vision.detectors.cache import library_code
from perturblab.vision.detectors.strength import find_strength
from perturblab.vision.detectors.views import ViewDetector
from perturblab.vision.models.classifier import Classifier, margin

_TYPICAL_STRENGTH = {"wn": 32.0, "ei": 0.5}


class CamDetector(ViewDetector):
    """The best rival's lead over the label after one edit. The paper flags a change of label: a score above 0.

    Weighted noise (`wn`) is image + N(0, σ²) × map, σ in 0..255 units. The emphasised image (`ei`) is image + θ × map.
    Unless a `strength` (σ or θ) is given, `fit` finds the one at which a share `ospa` of clean images keeps its label,
    over `draws` draws of the noise.
    """

    overfits = False  # it learns one number

    def __init__(
        self,
        model: Classifier,
        cam: CamName = "score_cam",
        edit: EditName = "wn",
        layer: str | None = None,
        exact: bool = False,
        strength: PositiveFloat | None = None,
        ospa: Share = 0.9,
        draws: PositiveInt = 10,
        seed: NonNegativeInt = 0,
        masks: MaskCount | None = None,
    ) -> None:
        super().__init__(model)
        self.cam = build_cam(model, cam, layer, exact, masks)
        self.edit, self.strength, self.ospa, self.seed = edit, strength, ospa, seed
        self.draws = draws if edit == "wn" else 1
        self.passes = 2 + self.cam.passes
        self.map_key = f"map {self.cam.name} {library_code(type(self.cam))}"
        self.note = f"sampled Score-CAM, {self.cam.passes - 1} masks" if self.cam.sampled else ""
        self._is_fixed = strength is not None

    @property
    def needs_fit(self) -> bool:
        return not self._is_fixed

    def fit(self, images: Tensor, labels: Tensor) -> None:
        if self._is_fixed:
            return
        correct = self.model.logits(images).argmax(1) == labels.cpu()
        if not correct.any():
            raise InputError("the CAM detectors have no correctly classified image to be tuned on; give more images")
        self.strength = self.tune(images[correct].split(self.model.batch_size), labels[correct].cpu().numpy())

    def views(self, images: Tensor) -> list[Tensor]:
        if self.strength is None:
            raise InputError("fit this CAM detector on clean images before calling it, or give it a strength")
        return [self.edited(images, self.maps(images), self.strength)]

    def compare(self, images: Tensor, logits: Tensor, view_logits: Tensor) -> Tensor:
        return -margin(view_logits, logits.argmax(1)).T

    def maps(self, images: Tensor) -> Tensor:
        return self.image_cache.recall(self.map_key, images, self.cam)

    def edited(self, images: Tensor, maps: Tensor, strength: float, draw: int = 0) -> Tensor:
        weights = F.interpolate(maps, images.shape[2:], mode="nearest-exact")
        change = self._noise(images, draw) / 255 if self.edit == "wn" else 1
        return (images + strength * weights * change).clamp(0, 1)

    def edited_labels(self, batches: Iterable[Tensor], strength: float) -> np.ndarray:
        """The labels after editing, shaped (images, draws)."""
        key = f"labels {self.cam.name} {self.edit} {strength} {self.draws} {self.seed} {library_code(CamDetector)}"
        labels = [self.image_cache.recall(key, images, partial(self._labels, strength)) for images in batches]
        return torch.cat(labels).cpu().numpy()

    def tune(self, batches: Iterable[Tensor], labels: np.ndarray, start: float | None = None) -> float:
        """The strength at which a share `ospa` of these images keeps its label. The batches are read many times."""

        def kept(strength: float) -> float:
            return float(np.mean(self.edited_labels(batches, strength) == labels[:, None]))

        return find_strength(kept, self.ospa, start or _TYPICAL_STRENGTH[self.edit], len(labels))

    @torch.no_grad()
    def _labels(self, strength: float, images: Tensor) -> Tensor:
        maps = self.maps(images)
        edited = (self.edited(images, maps, strength, draw) for draw in range(self.draws))
        return torch.stack([self.model.logits(batch).argmax(1) for batch in edited], 1)

    def _noise(self, images: Tensor, draw: int) -> Tensor:
        """Seeded by the pixels and drawn on the CPU, so that an image gets the same noise in any batch, anywhere."""
        noise, generator = torch.empty(images.shape), torch.Generator()
        for row, image in zip(noise, images.numpy(force=True), strict=True):
            (seed,) = np.random.SeedSequence([self.seed, draw, zlib.crc32(image.tobytes())]).generate_state(1)
            row.normal_(generator=generator.manual_seed(int(seed)))
        return noise.to(images.device)
