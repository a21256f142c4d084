"""Fit, use, save and load a guard."""

import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import batched
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from perturblab.core.console import progress
from perturblab.core.errors import InputError
from perturblab.settings.models import is_description
from perturblab.vision.data.cleaning import Images, Labels, clean_set
from perturblab.vision.data.pair_set import as_bytes, as_floats
from perturblab.vision.data.pixels import find_images
from perturblab.vision.detectors.base import Detector, finite, measure, with_signals
from perturblab.vision.detectors.cache import pixel_digests
from perturblab.vision.detectors.calibration import calibrate, photos_needed, threshold
from perturblab.vision.detectors.lookup import DetectorChoice, build_detector
from perturblab.vision.detectors.second_opinion import GOOD_AGREEMENT, SecondOpinion
from perturblab.vision.guard.identity import (
    check_model,
    detector_choice,
    identity,
    restored_detector,
    storable,
    stored_model,
)
from perturblab.vision.guard.pictures import Picture, as_batch, as_pictures, read_pixels
from perturblab.vision.guard.stored import FIRST_FUSION, Calibration, read_guard, write_guard
from perturblab.vision.models.classifier import Classifier
from perturblab.vision.models.load import Model, load_classifier
from perturblab.vision.models.runtime import seeded

logger = logging.getLogger(__name__)

Device = torch.device | str | None
_MOST_FITTED = 1000
_FEWEST_FOR_A_PUPIL = 100


@dataclass(frozen=True)
class Verdict:
    label: int
    score: float
    adversarial: bool
    name: str | None = None
    """Of the predicted class, if the model has names."""
    p_value: float | None = None
    """The chance that a clean image scores as high. The image is flagged if that is at most the guard's `fpr`."""
    signals: dict[str, float] = field(default_factory=dict, hash=False)
    """The same chance for each of the detector's signals, the most unusual first."""


class Guard:
    """Flags adversarial images for one model. Make one with `fit` or `load`."""

    def __init__(self, detector: Detector, calibration: Calibration, source: str | None = None) -> None:
        self.model, self.detector, self.calibration = detector.model, detector, calibration
        self._source, self._names = source, self.model.class_names
        self._seen = frozenset(calibration.seen)
        self._scale = torch.tensor(calibration.parameters)
        self._clean = np.sort(np.column_stack([calibration.clean_scores, calibration.clean_signals]), axis=0)
        self._preprocessing = self.model.preprocessing
        if calibration.detector == FIRST_FUSION:  # those guards read colour even for a model of one channel
            self._preprocessing = replace(self._preprocessing, mean=(0, 0, 0))

    @classmethod
    def fit(
        cls,
        model: Model,
        images: str | Path | Iterable[Picture],
        fpr: float = 0.05,
        device: Device = None,
        *,
        detector: DetectorChoice | None = None,
        test: bool = True,
    ) -> Self:
        """Calibrate on clean images, or a folder of them, so that a share `fpr` of such images is flagged.

        Labels are not needed: a guard also meets images that its model gets wrong. Copies of an image count once.
        The default detector is `second_opinion`, or `fusion` if no good second model can be had.
        A detector that learns gets half of the images, with the model's answers as their labels.
        With `test`, a few attacks are then tried; `calibration.test` has what the guard caught.
        """
        if not 0 < fpr < 1:
            raise InputError(f"the false-alarm rate must lie between 0 and 1, such as 0.05; got {fpr:g}")
        folder = Path(images) if isinstance(images, str | Path) else None
        if folder:
            images = find_images(folder, outputs=False)
            _require(len(images), photos_needed(fpr), fpr, folder)
        classifier, source = _classifier(model, device)
        with seeded(0, classifier.device):
            built = None if detector is None else build_detector(classifier, detector)
            distinct = _distinct_images(classifier, images, skip_broken=bool(folder))
            pixels = [distinct[digest] for digest in sorted(distinct)]
            _require(len(pixels), photos_needed(fpr), fpr, folder)
            built, pixels = _fitted(built, pixels, fpr) if built else _fitted_default(classifier, pixels, fpr)
            signals = torch.cat([measure(built, batch) for batch in _batches(classifier, progress(pixels, "fitting"))])
        scale, scores = calibrate(with_signals(built), signals, np.arange(len(signals)))
        calibration = Calibration(
            **identity(built),
            model_sources=[],
            fpr=fpr,
            images=len(signals),
            threshold=threshold(scores, fpr),
            parameters=scale.tolist(),
            clean_scores=scores.tolist(),
            clean_signals=signals.tolist(),
            seen=sorted(distinct),
        )
        guard = cls(built, calibration, source)
        if test:
            guard._test_briefly(pixels)
        return guard

    def check(self, images: Picture | Iterable[Picture]) -> list[Verdict]:
        """A verdict for each image of a list or a batch, or for one image. No image bears on another's verdict."""
        pixels = map(self.read, as_pictures(images, self._preprocessing.channels))
        return [verdict for batch in _batches(self.model, pixels) for verdict in self._verdicts(batch)]

    def check_one(self, picture: Picture) -> Verdict:
        return self.check([picture])[0]

    def read(self, picture: Picture) -> np.ndarray:
        """The pixels that a verdict on this picture is about."""
        return read_pixels(picture, self._preprocessing)

    def test(
        self,
        images: Images,
        attacks: Any = "standard",
        *,
        pairs: int = 30,
        edit_images: int = 100,
        labels: Labels | None = None,
        labelled: bool = True,
        limit: int = 300,
        seed: int = 0,
    ) -> list[dict[str, Any]]:
        """A line for each attack, one for clean images and one for each harmless edit. `save` stores them."""
        from perturblab.vision.guard.testing import attack_lines, clean_lines

        sample: dict[str, Any] = {"limit": max(limit, 3 * pairs), "tuning_share": 0, "seed": seed}
        clean = clean_set(self.model, images, labels=labels, labelled=labelled, **sample)
        return self._tested(
            [*attack_lines(self, clean, attacks, pairs, seed), *clean_lines(self, clean, edit_images, seed)]
        )

    def has_seen(self, pixels: np.ndarray) -> bool:
        """Whether it was fitted on this image, as `read` gives it."""
        return _short_digest(pixels) in self._seen

    def save(self, folder: str | Path, *, force: bool = False) -> None:
        """Write the guard in a new folder, or in that of an earlier guard. One that failed its test needs `force`."""
        if (weakness := self.calibration.weakness) and not force:
            raise InputError(f"not saved: {weakness}. Try another detector, or more images; --force saves it as it is")
        folder, arrays = Path(folder), list[np.ndarray]()
        sources = [self._source] if self._source else []
        if self._source and is_description(self._source):
            sources.insert(0, os.path.relpath(self._source, folder.resolve()))
        calibration = self.calibration.model_copy(update={"model_sources": sources})
        if calibration.detector != FIRST_FUSION:
            calibration = calibration.model_copy(update=storable(self.detector, calibration, arrays))
        write_guard(folder, calibration, arrays)

    @classmethod
    def load(
        cls,
        folder: str | Path,
        model: Model | None = None,
        device: Device = None,
        *,
        detector: DetectorChoice | None = None,
    ) -> Self:
        """Published models and built-in detectors are found by their stored names. Any other code must be passed."""
        folder = Path(folder)
        calibration, arrays = read_guard(folder)
        choice = detector_choice(calibration, detector, folder)
        classifier, source = _classifier(stored_model(calibration, folder) if model is None else model, device)
        check_model(classifier, calibration)
        if calibration.weakness:
            logger.warning("%s", calibration.weakness)
        return cls(restored_detector(classifier, choice, calibration, arrays, folder), calibration, source)

    def _test_briefly(self, pixels: list[np.ndarray]) -> None:
        from perturblab.vision.guard.testing import SHORT_PAIRS, SHORT_SUITE, attack_lines

        images = np.stack([as_bytes(one) for one in pixels[: 4 * SHORT_PAIRS]])
        clean = clean_set(self.model, images, labelled=False, tuning_share=0)
        try:
            self._tested(list(attack_lines(self, clean, SHORT_SUITE, SHORT_PAIRS, 0)))
        except InputError as error:  # a guard needs no gradient of its model, but attacks do
            logger.warning("this guard is untested, because no attack on its model worked: %s", error)

    def _tested(self, lines: list[dict[str, Any]]) -> list[dict[str, Any]]:
        self.calibration = self.calibration.model_copy(update={"test": lines})
        if self.calibration.weakness:
            logger.warning("%s", self.calibration.weakness)
        return lines

    def _verdicts(self, images: Tensor) -> Iterator[Verdict]:
        scorer = with_signals(self.detector)
        parts = self.model.in_batches(scorer.logits_and_signals, images)
        logits, signals = map(torch.cat, zip(*parts, strict=True))
        signals = finite(self.detector, signals)
        scores = scorer.combine(signals, self._scale)
        for label, score, row in zip(logits.argmax(1).tolist(), scores.tolist(), signals.tolist(), strict=True):
            name = self._names[label] if self._names else None
            p_value, *chances = self._p_values([score, *row]) or [None]
            unusual = sorted(zip(chances, scorer.signal_names, strict=False))
            is_flagged = score > self.calibration.threshold
            yield Verdict(label, score, is_flagged, name, p_value, {signal: chance for chance, signal in unusual})

    def _p_values(self, values: list[float]) -> list[Any]:
        """(1 + the clean images that reach each value) / (1 + all). Guards of version 1 kept no clean scores."""
        if not (count := len(self._clean)):
            return []
        columns = zip(self._clean.T, values, strict=True)
        return [(1 + count - int(clean.searchsorted(value))) / (1 + count) for clean, value in columns]


def _classifier(model: Model, device: Device) -> tuple[Classifier, str | None]:
    """The model, and the name or file that it can be loaded from again."""
    classifier = load_classifier(model, device)
    if not isinstance(model, str | Path):
        return classifier, classifier.source
    return classifier, str(Path(model).resolve()) if is_description(model) else str(model)


def _fitted(detector: Detector, pixels: list[np.ndarray], fpr: float) -> tuple[Detector, list[np.ndarray]]:
    """The detector after any `fit`, and the images that may set its threshold."""
    if not detector.needs_fit:
        return detector, pixels
    model, parts = detector.model, 2 if detector.overfits else 1
    _require(len(pixels), photos_needed(fpr) * parts, fpr, None)
    images = as_batch(pixels[: min(len(pixels) // parts, _MOST_FITTED)], model.device)
    detector.fit(images, model.logits(images).argmax(1).to(model.device))
    return detector, pixels[len(images) :] if detector.overfits else pixels


def _fitted_default(model: Classifier, pixels: list[np.ndarray], fpr: float) -> tuple[Detector, list[np.ndarray]]:
    try:
        detector = SecondOpinion(model)
        if detector.needs_fit and len(pixels) < _FEWEST_FOR_A_PUPIL:
            raise InputError(f"teaching a second model needs at least {_FEWEST_FOR_A_PUPIL} images")
        fitted = _fitted(detector, pixels, fpr)
        if detector.pupil and detector.pupil.agreement < GOOD_AGREEMENT:
            raise InputError(f"the best was a {detector.note}; more images may teach a better one")
    except InputError as reason:
        logger.warning("this guard gets the light detector, fusion, and no second opinion: %s", reason)
        return build_detector(model, "fusion"), pixels
    return fitted


def _distinct_images(
    model: Classifier, pictures: Picture | Iterable[Picture], skip_broken: bool
) -> dict[str, np.ndarray]:
    distinct = {}
    for picture in progress(as_pictures(pictures, model.channels), "reading"):
        try:
            pixels = read_pixels(picture, model.preprocessing)
        except InputError as error:
            if not skip_broken:
                raise
            logger.warning("skipped %s", error)
        else:
            distinct[_short_digest(pixels)] = pixels
    return distinct


def _short_digest(pixels: np.ndarray) -> str:
    return pixel_digests(as_floats(pixels)[None])[0][:8].hex()


def _batches(model: Classifier, pixels: Iterable[np.ndarray]) -> Iterator[Tensor]:
    return (as_batch(list(batch), model.device) for batch in batched(pixels, model.batch_size))


def _require(count: int, needed: int, fpr: float, folder: Path | None) -> None:
    if count < needed:
        problem = f"a false-alarm rate of {fpr:g} needs at least {needed} different clean images; found {count}"
        raise InputError(problem, folder)
