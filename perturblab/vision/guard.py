"""A guard: the fusion detector, calibrated for one model on clean images."""

import hashlib
import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from PIL import Image
from pydantic import Field, ValidationError
from torch import Tensor

from perturblab.core.console import progress
from perturblab.core.errors import InputError
from perturblab.settings.base import Section
from perturblab.settings.detect import Share
from perturblab.vision.data.pixels import as_rgb, find_images, read_image
from perturblab.vision.data.storage import claim, read_header, write_header
from perturblab.vision.detectors.base import Batch
from perturblab.vision.detectors.calibration import calibrate, photos_needed, threshold
from perturblab.vision.detectors.fusion import Fusion
from perturblab.vision.models.classifier import Classifier
from perturblab.vision.models.load import is_description, load_classifier

logger = logging.getLogger(__name__)

Picture = str | Path | Image.Image | np.ndarray | Tensor
"""An image file, a PIL image, or pixels (3, H, W) of the model's input size: uint8, or floats in [0, 1]."""


@dataclass(frozen=True)
class Verdict:
    label: int
    score: float
    adversarial: bool


class Calibration(Section):
    """What guard.json holds: numbers and names, no code."""

    detector: str
    model: str
    model_fingerprint: str
    model_sources: list[str]
    """What `--model` was; for a file, its place relative to the guard and then its absolute place."""
    fpr: Share
    images: int
    threshold: float
    parameters: list[list[float]] = Field(min_length=1)


class Guard:
    """Flags adversarial images. Each image is judged alone, so neither batch nor order can change a verdict."""

    def __init__(self, model: Classifier, calibration: Calibration, source: str | None = None) -> None:
        if model.fingerprint != calibration.model_fingerprint:
            raise InputError(
                f"this guard was fitted for another model ({calibration.model}): the weights, code or preprocessing "
                f"of {model.description} differ; fit a new guard"
            )
        self.model, self.calibration = model, calibration
        self._source = source
        self._detector = Fusion(model)
        self._parameters = torch.tensor(calibration.parameters)

    @classmethod
    def fit(
        cls,
        model: Classifier | str | Path,
        images: str | Path | Iterable[Picture],
        fpr: float = 0.05,
        device: torch.device | str = "cpu",
    ) -> Self:
        """Calibrate on clean images, or a folder of them, so that a share `fpr` of such images is flagged.

        Labels are not needed: a guard also meets images that its model gets wrong. Copies of an image count once.
        """
        if not 0 < fpr < 1:
            raise InputError(f"the false-alarm rate must lie between 0 and 1, such as 0.05; got {fpr:g}")
        folder = None
        if isinstance(images, str | Path):
            folder = Path(images)
            images = find_images(folder)
            _require(len(images), fpr, folder)
        classifier, source = _classifier(model, device)
        detector = Fusion(classifier)
        by_digest = {}
        for picture in progress(images, "calibrating"):
            try:
                pixels = _pixels(classifier, picture)
            except InputError as error:
                if not folder:
                    raise
                logger.warning("skipped %s", error)
            else:
                digest = hashlib.sha256(pixels.cpu().numpy().data).digest()
                by_digest[digest] = _measure(detector, pixels)[1][0].tolist()
        _require(len(by_digest), fpr, folder)
        signals = torch.tensor([by_digest[digest] for digest in sorted(by_digest)])
        parameters, scores = calibrate(detector, signals, np.arange(len(signals)))
        calibration = Calibration(
            detector=Fusion.REVISION,
            model=classifier.description,
            model_fingerprint=classifier.fingerprint,
            model_sources=[],
            fpr=fpr,
            images=len(signals),
            threshold=threshold(scores, fpr),
            parameters=parameters.tolist(),
        )
        return cls(classifier, calibration, source)

    def check(self, images: Iterable[Picture]) -> list[Verdict]:
        """A verdict for each image of a list or a batch."""
        return [self.check_one(picture) for picture in images]

    def check_one(self, picture: Picture) -> Verdict:
        label, signals = _measure(self._detector, _pixels(self.model, picture))
        score = self._detector.score(signals, self._parameters).item()
        return Verdict(label, score, score > self.calibration.threshold)

    def save(self, folder: str | Path) -> None:
        """Write `guard.json` in a new folder, or in the folder of an earlier guard."""
        folder = Path(folder)
        claim(folder, "guard")
        sources = [self._source] if self._source else []
        if self._source and is_description(self._source):
            sources.insert(0, os.path.relpath(self._source, folder.resolve()))
        write_header(folder, "guard", self.calibration.model_dump() | {"model_sources": sources})

    @classmethod
    def load(
        cls, folder: str | Path, model: Classifier | str | Path | None = None, device: torch.device | str = "cpu"
    ) -> Self:
        """Without `model`, the model is loaded from where it was when the guard was fitted."""
        folder = Path(folder)
        try:
            calibration = Calibration.model_validate(read_header(folder, "guard"))
        except ValidationError:
            raise InputError("this guard is damaged; fit it again", folder) from None
        if calibration.detector != Fusion.REVISION or any(len(row) != Fusion.SIGNALS for row in calibration.parameters):
            raise InputError(f"this guard does not fit the detector {Fusion.REVISION}; fit it again", folder)
        classifier, source = _classifier(_own_model(calibration, folder) if model is None else model, device)
        return cls(classifier, calibration, source)


def _classifier(model: Classifier | str | Path, device: torch.device | str) -> tuple[Classifier, str | None]:
    """The model, and the name or file that it can be loaded from again."""
    if isinstance(model, Classifier):
        return model, None
    name = str(model)
    return load_classifier(name, device), str(Path(name).resolve()) if is_description(name) else name


def _own_model(calibration: Calibration, folder: Path) -> str:
    for source in calibration.model_sources:
        if not is_description(source):
            return source
        if (folder / source).is_file():
            return str(folder / source)
    raise InputError(f"cannot find this guard's model ({calibration.model}); pass it with --model", folder)


def _require(count: int, fpr: float, folder: Path | None) -> None:
    if count < (needed := photos_needed(fpr)):
        problem = f"a false-alarm rate of {fpr:g} needs at least {needed} different clean images; found {count}"
        raise InputError(problem, folder)


def _pixels(model: Classifier, picture: Picture) -> Tensor:
    if isinstance(picture, str | Path):
        picture = read_image(Path(picture))
    if isinstance(picture, Image.Image):
        picture = model.preprocessing(as_rgb(picture))
    pixels = model.pixels(picture).detach()
    if pixels.shape != (shape := (3, *model.preprocessing.size)):
        raise InputError(f"expected the pixels of one image, shaped {shape}; got {tuple(pixels.shape)}")
    if not (pixels.is_floating_point() and pixels.min() >= 0 and pixels.max() <= 1):
        raise InputError("pixels must be uint8, or floats in [0, 1] that are not yet normalised")
    return pixels.float().contiguous()[None]


@torch.no_grad()
def _measure(detector: Fusion, pixels: Tensor) -> tuple[int, Tensor]:
    batch = Batch(pixels, detector.model(pixels))
    signals = detector.signals(batch)
    if not signals.isfinite().all():  # a comparison with NaN would pass the image as clean
        raise InputError(f"{detector.model.description} gives logits that are not finite for this image")
    return int(batch.labels), signals
