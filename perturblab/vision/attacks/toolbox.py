"""The evasion attacks of the Adversarial Robustness Toolbox (ART). Only they import it, which takes seconds."""

import inspect
from difflib import get_close_matches
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn

from perturblab.core.errors import InputError
from perturblab.vision.attacks.base import Attack
from perturblab.vision.attacks.pgd import step_size
from perturblab.vision.data.pair_set import NORMS
from perturblab.vision.models.classifier import Classifier

with patch("logging.config.dictConfig"):  # ART calls it on import, which closes every handler of the process
    from art.attacks import EvasionAttack, evasion
    from art.estimators.classification import PyTorchClassifier


class ArtAttack(Attack):
    """One of ART's classes by name. One that has no `eps` is taken as minimal."""

    honours = frozenset({"targeted"})
    batches_at_once = 8

    def __init__(self, model: Classifier, name: str, norm: str, /, **options: Any) -> None:
        super().__init__(model)
        known = {
            key: kind
            for key, kind in vars(evasion).items()
            if isinstance(kind, type) and issubclass(kind, EvasionAttack)
        }
        if name not in known:
            close = get_close_matches(name, known, 3, 0)
            raise InputError(f"ART has no evasion attack {name!r}; the nearest names are {', '.join(close)}")
        self.norm, self._class, self._options = norm, known[name], options
        self._parameters = inspect.signature(self._class).parameters
        self.minimal = "eps" not in self._parameters
        self._estimator = estimator(model)
        self._build(1 / 255)

    def __call__(self, images: Tensor, labels: Tensor, strength: float) -> Tensor:
        # An attack with no `targeted` switch would take labels as targets; without, it uses the predictions.
        has_switch = "targeted" in self._parameters
        if self.threat.targeted and not has_switch:
            raise InputError(f"ART's {self._class.__name__} cannot be targeted")
        one_hot = nn.functional.one_hot(labels, self.model.class_count).float().cpu().numpy()
        attack = self._build(strength)
        try:
            found = attack.generate(images.cpu().numpy().copy(), one_hot if has_switch else None)
        except Exception as error:  # ART's attacks state their own needs with any kind of exception
            raise InputError(f"{self._class.__name__} failed: {type(error).__name__}: {error}") from error
        if not isinstance(found, np.ndarray):
            raise InputError(f"ART's {self._class.__name__} does not return one example for each image")
        return torch.from_numpy(found).to(images)

    def _build(self, strength: float) -> EvasionAttack:
        """ART's defaults suit 28-pixel digits, so everything that depends on the strength is set here."""
        steps: Any = self._options.get("max_iter", getattr(self._parameters.get("max_iter"), "default", 1))
        ours: dict[str, Any] = {"batch_size": self.model.batch_size, "verbose": False, "targeted": self.threat.targeted}
        ours["norm"] = np.inf if self.norm == "linf" else int(NORMS.get(self.norm, 0))
        try:
            if not self.minimal:
                ours |= {"eps": float(strength), "eps_step": step_size(float(strength), max(steps, 1))}
            accepted = {key: value for key, value in ours.items() if key in self._parameters}
            return self._class(self._estimator, **accepted | self._options)
        except Exception as error:
            raise InputError(f"cannot set up {self._class.__name__} with options {self._options}: {error}") from error


class OriginalCarliniLinf(ArtAttack):
    """Adam in tanh space on Σ max(|δᵢ| - τ, 0), with a τ that shrinks after each success, down to 1/256."""

    def __init__(self, model: Classifier, **options: Any) -> None:
        super().__init__(model, "CarliniLInfMethod", "linf", **options)


def estimator(model: Classifier) -> PyTorchClassifier:
    """The classifier as ART sees it."""
    return PyTorchClassifier(
        _Bridge(model),
        nn.CrossEntropyLoss(reduction="sum"),
        model.input_shape,
        model.class_count,
        clip_values=(0.0, 1.0),
        preprocessing=None,
        device_type="gpu" if model.device.type == "cuda" else "cpu",
    )


class _Bridge(nn.Module):
    """Keeps the classifier on its own device. ART knows no MPS, and would move a submodule to the CPU."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self._run, self._device = classifier.__call__, classifier.device

    def forward(self, images: Tensor) -> Tensor:
        return self._run(images.to(self._device, torch.float32)).to(images.device)
