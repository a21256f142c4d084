"""The interface of every detector: images in, scores out."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Self, cast

import torch
from torch import Tensor

from perturblab.core.errors import InputError
from perturblab.vision.detectors.cache import ImageCache, NoCache
from perturblab.vision.detectors.state import attributes_of, restore_attributes
from perturblab.vision.models.classifier import Classifier


class Detector(ABC):
    """Define `__call__`, and `fit` if there is something to learn. Options are further parameters of `__init__`.

    `self.model(images)` gives logits, and `self.model.tap(images, layer)` the output of a hidden layer too.
    """

    passes: int | None = None
    """Passes through the model for one image, if stated. The one that classifies it counts, as does a backward pass."""
    note = ""
    """What each of its result rows should say."""
    overfits = True
    """Whether `fit` can make its own images look cleaner than new ones. If so, they set no threshold."""
    image_cache: ImageCache = NoCache()
    """In a benchmark, the per-image results that all its detectors share."""
    _arguments: tuple[tuple, dict[str, Any]]

    def __new__(cls, *given: Any, **named: Any) -> Self:
        detector = super().__new__(cls)
        detector._arguments = given, named
        return detector

    def __init__(self, model: Classifier) -> None:
        self.model = model

    def fit(self, images: Tensor, labels: Tensor) -> None:  # noqa: B027 (optional)
        """Learn from clean images that are kept apart from the test. The model gets some of them wrong."""

    @abstractmethod
    def __call__(self, images: Tensor) -> Tensor:
        """A score (N,) for each image (N, C, H, W) in [0, 1]. Higher is more suspect."""

    @property
    def needs_fit(self) -> bool:
        return type(self).fit is not (SignalDetector.fit if _scores_by_signals(self) else Detector.fit)

    def state_dict(self) -> dict[str, Any]:
        """What a guard stores: by default, each attribute made of tensors, arrays, modules and plain values."""
        return attributes_of(self)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        restore_attributes(self, state)


class SignalDetector(Detector):
    """Measures several signals, and combines them on a scale that clean images set.

    Benchmarks and guards measure each image once, and then fit the scale again for each fold of the photos.
    """

    signal_names: tuple[str, ...] = ("score",)
    scale = torch.empty(0)

    @abstractmethod
    def signals(self, images: Tensor) -> Tensor:
        """Shaped (N, S)."""

    def logits_and_signals(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """For a guard, which reports the class too. Override it where the signals need the logits anyway."""
        return self.model(images), self.signals(images)

    def fit_scale(self, clean_signals: Tensor) -> Tensor:
        return torch.empty(0)

    def combine(self, signals: Tensor, scale: Tensor) -> Tensor:
        return signals[:, 0]

    def fit(self, images: Tensor, labels: Tensor) -> None:
        if len(self.signal_names) > 1:
            self.scale = self.fit_scale(torch.cat(self.model.in_batches(self.signals, images)))

    def __call__(self, images: Tensor) -> Tensor:
        if len(self.signal_names) > 1 and not self.scale.numel():
            raise InputError(f"fit {type(self).__name__} on clean images before calling it")
        return self.combine(self.signals(images), self.scale.to(images.device))


class _OneSignal(SignalDetector):
    def __init__(self, detector: Detector) -> None:
        super().__init__(detector.model)
        self._detector = detector

    def signals(self, images: Tensor) -> Tensor:
        scores = self._detector(images.clone())  # it may edit them in place
        try:
            return torch.as_tensor(scores, device=images.device).reshape(len(images), 1)
        except (TypeError, ValueError, RuntimeError):
            found = f"shape {tuple(scores.shape)}" if hasattr(scores, "shape") else type(scores).__name__
            problem = f"must give one score an image, shaped ({len(images)},); it gave {found}"
            raise InputError(f"the detector {type(self._detector).__name__} {problem}") from None


def with_signals(detector: Detector) -> SignalDetector:
    """Any detector as one of signals. A plain detector's one signal is its score."""
    return cast(SignalDetector, detector) if _scores_by_signals(detector) else _OneSignal(detector)


def measure(detector: Detector, images: Tensor) -> Tensor:
    """The signals (N, S) as finite floats on the CPU."""
    scorer = with_signals(detector)
    return torch.cat(detector.model.in_batches(lambda part: finite(detector, scorer.signals(part)), images))


def finite(detector: Detector, signals: Tensor) -> Tensor:
    signals = signals.detach().cpu()
    if not signals.isfinite().all():  # a comparison with NaN would pass the image as clean
        raise InputError(f"the detector {type(detector).__name__} gave a score that is not finite")
    return signals if signals.dtype == torch.float32 else signals.double()


def _scores_by_signals(detector: Detector) -> bool:
    return type(detector).__call__ is SignalDetector.__call__


def options_of(detector: Detector) -> dict[str, Any]:
    """The arguments that a detector was made with, after the model."""
    given, named = detector._arguments
    names = list(inspect.signature(type(detector).__init__).parameters)[1:]
    return {name: value for name, value in (dict(zip(names, given, strict=False)) | named).items() if name != names[0]}
