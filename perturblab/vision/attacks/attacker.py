"""One attack on one clean set: build it in ART, run it, and judge what comes back."""

import inspect
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import numpy as np
import torch
from art.attacks import EvasionAttack, evasion

from perturblab.core.errors import InputError
from perturblab.settings.vision import AttackSettings
from perturblab.vision.attacks.carlini import BatchedCarliniL2, BatchedCarliniLinf
from perturblab.vision.attacks.eight_bit import LEVEL, quantise
from perturblab.vision.attacks.estimator import Estimator
from perturblab.vision.attacks.sparse_l1 import SparseL1Descent
from perturblab.vision.data.clean_set import CleanSet
from perturblab.vision.data.pair_set import NORMS, as_floats, perturbation_norms
from perturblab.vision.models.classifier import Classifier
from perturblab.vision.models.margin import margin

MIN_MARGIN = 1e-3
"""A wrong class must lead by this many logits, so that the example also works in another batch or on another device."""

_OUR_ATTACKS = (BatchedCarliniL2, BatchedCarliniLinf, SparseL1Descent)
_ROUNDING = 2.0**-24
_PATH_LENGTH = 2.5
"""An iterative attack's steps add up to this many times its strength, as in Madry et al. 2018."""


@dataclass(frozen=True)
class Examples:
    pixels: np.ndarray
    predictions: np.ndarray
    sizes: np.ndarray
    """The norm of each perturbation that fools the model; infinity for the others."""

    def within(self, strength: float) -> np.ndarray:
        # Adding a perturbation to a float32 pixel rounds it.
        return np.isfinite(self.sizes) & (self.sizes <= strength * (1 + 1e-5) + 2 * _ROUNDING)


class Attacker:
    """A fixed-budget attack is given the strength. A minimising one ignores it, and is judged against it."""

    def __init__(self, classifier: Classifier, clean: CleanSet, settings: AttackSettings) -> None:
        clean.check_model(classifier.fingerprint)
        self.clean = clean
        self.eight_bit = settings.eight_bit
        name, self.norm, self._options = settings.recipe
        self._class = _attack_class(name)
        self._parameters = inspect.signature(self._class).parameters
        self._estimator = Estimator(classifier)
        self.batch_size = classifier.batch_size
        self.has_budget = "eps" in self._parameters
        self.is_one_signed_step = (
            self._class is evasion.FastGradientMethod and self.norm == "linf" and not self._options
        )
        self._build(LEVEL)

    def run(self, indices: np.ndarray, strength: float) -> Examples:
        """Attack these images of the clean set."""
        return self.judge(indices, self.perturb(indices, strength), strength)

    def perturb(self, indices: np.ndarray, strength: float) -> np.ndarray:
        images = as_floats(self.clean.images[indices])
        self._estimator.remember(images, self.clean.logits[indices])
        one_hot = (self.clean.labels[indices, None] == np.arange(self._estimator.nb_classes)).astype(np.float32)
        attack = self._build(strength)
        try:
            # An attack with no `targeted` switch would take labels as targets; without, it uses the predictions.
            found = attack.generate(images.copy(), one_hot if "targeted" in self._parameters else None)
        except Exception as error:  # ART's attacks state their own needs with any kind of exception
            raise InputError(f"{self._class.__name__} failed: {type(error).__name__}: {error}") from error
        if not isinstance(found, np.ndarray) or found.shape != images.shape:
            raise InputError(f"ART's {self._class.__name__} does not return one example for each image")
        return np.nan_to_num(found.astype(np.float32, copy=False), copy=False).clip(0, 1)

    def judge(self, indices: np.ndarray, pixels: np.ndarray, strength: float) -> Examples:
        """Classify an attack's output, after making it 8-bit if that is asked for."""
        if not self.has_budget:
            return self._judge_minimal(indices, pixels)
        if self.eight_bit:
            images = as_floats(self.clean.images[indices])
            pixels = quantise(images, pixels - images, self.norm, strength)
        return self.classify(indices, pixels)

    def _judge_minimal(self, indices: np.ndarray, pixels: np.ndarray) -> Examples:
        """A minimal example may lie on the boundary, and does not survive rounding: enlarge it until it holds."""
        images = as_floats(self.clean.images[indices])
        sizes = perturbation_norms(pixels, images, self.norm)
        best = Examples(images.copy(), self.clean.labels[indices], np.full(len(indices), np.inf))
        for growth in np.geomspace(1.1, 16, 13) if self.eight_bit else (1, 1.02, 1.1):
            if not len(rows := np.flatnonzero(np.isinf(best.sizes) & (sizes > 0))):
                break
            change = pixels[rows] - images[rows]
            if self.eight_bit:
                budgets = np.ceil(growth * sizes[rows] / LEVEL) * LEVEL
                grown = quantise(
                    images[rows], change * (budgets / sizes[rows]).reshape(-1, 1, 1, 1), self.norm, budgets
                )
            else:
                grown = (pixels[rows] + (growth - 1) * change).clip(0, 1)
            tried = self.classify(indices[rows], grown)
            best.pixels[rows], best.predictions[rows], best.sizes[rows] = tried.pixels, tried.predictions, tried.sizes
        return best

    def classify(self, indices: np.ndarray, pixels: np.ndarray) -> Examples:
        logits = self._estimator.predict(pixels)
        fooled = margin(torch.from_numpy(logits), torch.from_numpy(self.clean.labels[indices])) < -MIN_MARGIN
        sizes = perturbation_norms(pixels, as_floats(self.clean.images[indices]), self.norm)
        return Examples(pixels, logits.argmax(1), np.where(fooled.numpy(), sizes, np.inf))

    def _build(self, strength: float) -> EvasionAttack:
        """ART's defaults suit 28-pixel digits, so everything that depends on the strength is set here."""
        steps: Any = self._options.get("max_iter", getattr(self._parameters.get("max_iter"), "default", 1))
        ours: dict[str, Any] = {"batch_size": self.batch_size, "verbose": False, "targeted": False}
        ours["norm"] = np.inf if self.norm == "linf" else int(NORMS[self.norm])
        try:
            if self.has_budget:
                ours |= {"eps": float(strength), "eps_step": float(strength * min(1, _PATH_LENGTH / max(steps, 1)))}
            accepted = {key: value for key, value in ours.items() if key in self._parameters}
            return self._class(self._estimator, **accepted | self._options)
        except Exception as error:
            raise InputError(f"cannot set up {self._class.__name__} with options {self._options}: {error}") from error


def _attack_class(name: str) -> Any:
    known = {
        attack.__name__: attack
        for attack in (*vars(evasion).values(), *_OUR_ATTACKS)
        if isinstance(attack, type) and issubclass(attack, EvasionAttack)
    }
    if name not in known:
        close = get_close_matches(name, known, 3, 0)
        raise InputError(f"ART has no evasion attack {name!r}; the nearest names are {', '.join(close)}")
    return known[name]
