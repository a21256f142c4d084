"""Fit, use, save and load a guard."""

import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from pydantic_core import to_jsonable_python
from torch import Tensor

from perturblab.core.console import progress
from perturblab.core.errors import InputError
from perturblab.settings.detect import DETECTORS, DetectorSettings
from perturblab.vision.data.pixels import find_images
from perturblab.vision.detectors.base import Detector, finite, measure, options_of, with_signals
from perturblab.vision.detectors.cache import pixel_digests
from perturblab.vision.detectors.calibration import calibrate, photos_needed, threshold
from perturblab.vision.detectors.lookup import DetectorChoice, build_detector
from perturblab.vision.detectors.state import pack, unpack
from perturblab.vision.guard.pictures import Picture, as_batch, as_pictures, read_pixels
from perturblab.vision.guard.stored import FIRST_FUSION, Calibration, damaged, detector_code, read_guard, write_guard
from perturblab.vision.models.classifier import Classifier
from perturblab.vision.models.load import Model, is_description, load_classifier, model_spec
from perturblab.vision.models.runtime import seeded

logger = logging.getLogger(__name__)

Device = torch.device | str | None
DEFAULT_DETECTOR = "fusion"
_MOST_FITTED = 1000
_PROBED_LOGITS = 32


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
        detector: DetectorChoice = DEFAULT_DETECTOR,
    ) -> Self:
        """Calibrate on clean images, or a folder of them, so that a share `fpr` of such images is flagged.

        Labels are not needed: a guard also meets images that its model gets wrong. Copies of an image count once.
        A detector that learns gets half of the images, with the model's answers as their labels.
        """
        if not 0 < fpr < 1:
            raise InputError(f"the false-alarm rate must lie between 0 and 1, such as 0.05; got {fpr:g}")
        folder = Path(images) if isinstance(images, str | Path) else None
        if folder:
            images = find_images(folder, outputs=False)
            _require(len(images), photos_needed(fpr), fpr, folder)
        classifier, source = _classifier(model, device)
        with seeded(0, classifier.device):
            built = build_detector(classifier, detector)
            distinct = _distinct_images(classifier, images, skip_broken=bool(folder))
            pixels = [distinct[digest] for digest in sorted(distinct)]
            holds_out = built.needs_fit and built.overfits
            _require(len(pixels), photos_needed(fpr) * (1 + holds_out), fpr, folder)
            if built.needs_fit:
                fitted = as_batch(pixels[: min(len(pixels) // (1 + holds_out), _MOST_FITTED)], classifier.device)
                built.fit(fitted, classifier.logits(fitted).argmax(1).to(fitted.device))
                pixels = pixels[len(fitted) * holds_out :]
            signals = torch.cat([measure(built, batch) for batch in _batches(classifier, progress(pixels, "fitting"))])
        scale, scores = calibrate(with_signals(built), signals, np.arange(len(signals)))
        calibration = Calibration(
            detector=DETECTORS.name_of(type(built)),
            model=classifier.description,
            model_fingerprint=classifier.fingerprint,
            model_sources=[],
            fpr=fpr,
            images=len(signals),
            threshold=threshold(scores, fpr),
            parameters=scale.tolist(),
            detector_code=detector_code(type(built)),
            probe_logits=classifier.probe_logits[:_PROBED_LOGITS].tolist(),
            probe_signals=probe if _agree(probe := _probe(built), _probe(built)) else [],  # it may draw at random
            clean_scores=scores.tolist(),
            clean_signals=signals.tolist(),
            seen=[digest[:6].hex() for digest in sorted(distinct)],
        )
        return cls(built, calibration, source)

    def check(self, images: Picture | Iterable[Picture]) -> list[Verdict]:
        """A verdict for each image of a list or a batch, or for one image. No image bears on another's verdict."""
        pixels = map(self.read, as_pictures(images, self._preprocessing.channels))
        return [verdict for batch in _batches(self.model, pixels) for verdict in self._verdicts(batch)]

    def check_one(self, picture: Picture) -> Verdict:
        return self.check([picture])[0]

    def read(self, picture: Picture) -> np.ndarray:
        """The pixels that a verdict on this picture is about."""
        return read_pixels(picture, self._preprocessing)

    def save(self, folder: str | Path) -> None:
        """Write the guard in a new folder, or in the folder of an earlier guard."""
        folder, arrays = Path(folder), list[np.ndarray]()
        sources = [self._source] if self._source else []
        if self._source and is_description(self._source):
            sources.insert(0, os.path.relpath(self._source, folder.resolve()))
        calibration = self.calibration.model_copy(update={"model_sources": sources})
        if calibration.detector != FIRST_FUSION:
            calibration = calibration.model_copy(update=self._storable(arrays))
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
        choice = _detector_choice(calibration, detector, folder)
        classifier, source = _classifier(_stored_model(calibration, folder) if model is None else model, device)
        _check_model(classifier, calibration)
        return cls(_restored(classifier, choice, calibration, arrays, folder), calibration, source)

    def _verdicts(self, images: Tensor) -> Iterator[Verdict]:
        scorer = with_signals(self.detector)
        logits, signals = scorer.logits_and_signals(images)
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

    def _storable(self, arrays: list[np.ndarray]) -> dict[str, Any]:
        """The detector's options and state, once a detector that is rebuilt from them has given the same answer."""
        kind = type(self.detector)
        try:
            options = to_jsonable_python(options_of(self.detector))
            state = pack(self.detector.state_dict(), arrays)
            with seeded(1, self.model.device):
                rebuilt = DETECTORS.build(kind, self.model, **options)
            vars(rebuilt).setdefault("model", self.model)
            rebuilt.load_state_dict(unpack(state, arrays, self.model.device))
            if not _agree(_probe(rebuilt), self.calibration.probe_signals):
                raise ValueError("it gives other scores when it is rebuilt")
        except Exception as error:  # the user's code may raise anything
            raise InputError(
                f"{kind.__name__} cannot be stored ({error}). Keep its options in plain values and what it learns in "
                "tensors, arrays or modules made in __init__, or define state_dict and load_state_dict"
            ) from error
        return {"options": options, "state": state}


def _classifier(model: Model, device: Device) -> tuple[Classifier, str | None]:
    """The model, and the name or file that it can be loaded from again."""
    classifier = load_classifier(model, device)
    if not isinstance(model, str | Path):
        return classifier, classifier.source
    return classifier, str(Path(model).resolve()) if is_description(model) else str(model)


def _stored_model(calibration: Calibration, folder: Path) -> str:
    for source in calibration.model_sources:
        if is_description(source) and not (folder / source).is_file():
            continue
        found = str(folder / source) if is_description(source) else source
        if (spec := model_spec(found)).is_import_path or spec.arguments:  # an argument can make a library run code
            problem = (
                f"this guard's model may run code. If you trust it, pass it with --model {os.path.normpath(found)}"
            )
            raise InputError(problem, folder)
        return found
    raise InputError(f"cannot find this guard's model ({calibration.model}); pass it with --model", folder)


def _check_model(model: Classifier, calibration: Calibration) -> None:
    logits = model.probe_logits[:_PROBED_LOGITS].tolist()
    if not (model.matches(calibration.model_fingerprint) and _agree(logits, calibration.probe_logits)):
        raise InputError(
            f"this guard was fitted for another model ({calibration.model}): the weights, code or preprocessing "
            f"of {model.description} differ; fit a new guard"
        )


def _detector_choice(calibration: Calibration, given: DetectorChoice | None, folder: Path) -> str | type | Detector:
    """Of a name that is given, only the class counts: the options are the guard's."""
    if given is not None:
        given = DetectorSettings.parse(given) if isinstance(given, str) else given
        return given.method if isinstance(given, DetectorSettings) else given
    name = "fusion" if calibration.detector == FIRST_FUSION else calibration.detector
    if name not in DETECTORS.builtins:
        raise InputError(f"this guard's detector is code. If you trust it, pass it with --detector {name}", folder)
    return name


def _restored(
    model: Classifier, choice: str | type | Detector, calibration: Calibration, arrays: list[np.ndarray], folder: Path
) -> Detector:
    kind = type(choice) if isinstance(choice, Detector) else DETECTORS.find(choice)
    name = DETECTORS.name_of(kind)
    stored = "fusion" if calibration.detector == FIRST_FUSION else calibration.detector
    if name.rpartition(":")[2] != stored.rpartition(":")[2]:
        raise InputError(f"this guard was fitted with the detector {stored}, not {name}", folder)
    changed = InputError(f"the code of the detector {name} has changed; fit the guard again", folder)
    is_built_in, is_same_code = name in DETECTORS.builtins, detector_code(kind) == calibration.detector_code
    if not (is_built_in or is_same_code):
        raise changed
    with seeded(0, model.device):
        made = choice if isinstance(choice, Detector) else DETECTORS.build(kind, model, **calibration.options)
    detector = build_detector(model, made)
    count = len(with_signals(detector).signal_names)
    try:
        detector.load_state_dict(unpack(calibration.state, arrays, model.device) or {})
        signals = np.reshape(calibration.clean_signals, (len(calibration.clean_scores), count))
        scale = with_signals(detector).fit_scale(torch.zeros(2, count))
        if torch.tensor(calibration.parameters).shape != scale.shape or signals.tolist() != calibration.clean_signals:
            raise damaged(folder)
    except (ValueError, TypeError, LookupError, RuntimeError, AttributeError):
        raise damaged(folder) from None
    # An upgrade that leaves a built-in detector's answers as they were keeps its guards.
    if (
        calibration.probe_signals
        and not (is_built_in and is_same_code)
        and not _agree(_probe(detector), calibration.probe_signals)
    ):
        raise changed
    return detector


def _probe(detector: Detector) -> list[float]:
    """The signals of one fixed image: smooth, with a little noise."""
    model, rng = detector.model, np.random.default_rng(0)
    coarse, fine = (
        torch.from_numpy(rng.random((1, model.channels, *size), np.float32)) for size in ((5, 5), model.input_shape[1:])
    )
    image = 0.95 * torch.nn.functional.interpolate(coarse, fine.shape[2:], mode="bilinear") + 0.05 * fine
    with seeded(0, model.device):
        return measure(detector, model.pixels((image * 255).round().byte()))[0].tolist()


def _agree(found: list[float], stored: list[float]) -> bool:
    """Within what another device's rounding explains."""
    tolerance = 1e-3 * max(map(abs, stored), default=0) + 1e-6
    return not stored or (len(found) == len(stored) and np.allclose(found, stored, rtol=1e-2, atol=tolerance))


def _distinct_images(model: Classifier, pictures: Iterable[Picture], skip_broken: bool) -> dict[bytes, np.ndarray]:
    distinct = {}
    for picture in progress(as_pictures(pictures, model.channels), "reading"):
        try:
            pixels = read_pixels(picture, model.preprocessing)
        except InputError as error:
            if not skip_broken:
                raise
            logger.warning("skipped %s", error)
        else:
            distinct[pixel_digests(as_batch([pixels], torch.device("cpu")))[0]] = pixels
    return distinct


def _batches(model: Classifier, pixels: Iterable[np.ndarray]) -> Iterator[Tensor]:
    remaining = iter(pixels)
    while batch := list(islice(remaining, model.batch_size)):
        yield as_batch(batch, model.device)


def _require(count: int, needed: int, fpr: float, folder: Path | None) -> None:
    if count < needed:
        problem = f"a false-alarm rate of {fpr:g} needs at least {needed} different clean images; found {count}"
        raise InputError(problem, folder)
