"""A classifier as ART sees it."""

from collections import deque
from typing import Any

import numpy as np
import torch
from art.estimators.classification import PyTorchClassifier
from torch import Tensor, nn

from perturblab.vision.models.classifier import Classifier


class Estimator(PyTorchClassifier):
    """Remembers its last two predictions: ART's attacks classify their input and output only to log a success rate."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__(
            _Bridge(classifier),
            nn.CrossEntropyLoss(reduction="sum"),
            (3, *classifier.preprocessing.size),
            classifier.class_count,
            clip_values=(0.0, 1.0),
            preprocessing=None,
            device_type="gpu" if classifier.device.type == "cuda" else "cpu",
        )
        self._classifier = classifier
        self._recent: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=2)

    def remember(self, images: np.ndarray, logits: np.ndarray) -> None:
        self._recent.append((images.copy(), logits.copy()))

    def predict(self, x: np.ndarray, *_arguments: Any, **_options: Any) -> np.ndarray:
        for images, logits in self._recent:
            if np.array_equal(images, x):
                return logits.copy()
        logits = self._classifier.logits(np.asarray(x, np.float32)).numpy()
        self.remember(x, logits)
        return logits


class _Bridge(nn.Module):
    """Keeps the classifier on its own device. ART knows no MPS, and would move a submodule to the CPU."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self._run, self._device = classifier.__call__, classifier.device

    def forward(self, images: Tensor) -> Tensor:
        return self._run(images.to(self._device, torch.float32)).to(images.device)
