"""One attack on one clean set: build it, run it, and judge what comes back."""

import copy
import inspect
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from perturblab.core.errors import InputError
from perturblab.settings.attacks import ATTACKS, AttackSettings
from perturblab.vision.attacks.base import Attack, GradientAttack
from perturblab.vision.attacks.eight_bit import LEVEL, quantise
from perturblab.vision.attacks.pgd import Fgsm
from perturblab.vision.attacks.threat import MIN_MARGIN, Threat
from perturblab.vision.data.clean_set import CleanSet
from perturblab.vision.data.pair_set import NORMS, as_floats, perturbation_norms
from perturblab.vision.models.classifier import Classifier
from perturblab.vision.models.load import Model, load_classifier
from perturblab.vision.models.runtime import full_precision

logger = logging.getLogger(__name__)

_ROUNDING = 2.0**-24


class NotApplicableError(InputError):
    """The attack gives no pairs for this model: it never fools it, or makes no sense, as a grey one on grey images."""


def build_attack(
    model: Classifier,
    settings: AttackSettings,
    own: type[Attack] | Attack | None = None,
    surrogates: Sequence[Model] = (),
) -> Attack:
    """The attack that the settings name, or the caller's `own` class or object, with the shared options set."""
    if isinstance(own, Attack):
        if settings.options or own.model is not model:
            raise InputError("an Attack object has its model and its options already; pass its class to set others")
        attack = copy.copy(own)
    elif settings.is_from_art:
        from perturblab.vision.attacks.toolbox import ArtAttack

        attack = ArtAttack(model, settings.method, str(settings.norm), **settings.options)
    else:
        takes_norm = settings.norm and "norm" in inspect.signature(ATTACKS.find(own or settings.method)).parameters
        options = settings.options | ({"norm": settings.norm} if takes_norm else {})
        attack = ATTACKS.build(own or settings.method, model, **options)
    if attack.norm not in (*NORMS, "l0") or settings.norm not in (None, attack.norm):
        raise InputError(
            f"{settings.method} has the norm {attack.norm!r}; expected {settings.norm or 'linf, l2, l1 or l0'}"
        )
    try:
        settings.check_strength(attack.norm)
    except ValueError as error:
        raise InputError(str(error)) from None
    asked = {name: getattr(settings, name) for name in GradientAttack.honours}
    asked["surrogates"] = surrogates or settings.surrogates
    if refused := {name for name, value in asked.items() if value} - attack.honours:
        raise InputError(f"{settings.method} does not take `{min(refused)}`; gradient attacks such as pgd_linf do")
    if settings.grey and model.channels == 1:
        raise NotApplicableError("the model has one channel, so every attack on it is grey")
    asked["surrogates"] = [_surrogate(source, model) for source in asked["surrogates"]]
    attack.threat = Threat(**asked, jpeg=settings.jpeg, eight_bit=settings.eight_bit)
    return attack


def _surrogate(source: Model, model: Classifier) -> Classifier:
    if isinstance(source, str) and source.endswith("in1k") and model.class_count != 1000:  # spares its download
        raise NotApplicableError(f"the surrogate {source} knows ImageNet's classes, and the model others")
    surrogate = load_classifier(source, model.device)
    if surrogate.class_count != model.class_count or surrogate.fingerprint == model.fingerprint:
        raise NotApplicableError(
            f"a surrogate must be another model of the same classes; {surrogate.description} is not"
        )
    return surrogate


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
    """A fixed-budget attack is given the strength. A minimal one ignores it, and is judged against it."""

    def __init__(self, attack: Attack, clean: CleanSet, seed: int = 0) -> None:
        model = attack.model
        clean.check_model(model)
        if clean.images.shape[1:] != model.input_shape:
            raise InputError("this clean set is in colour, and the model has one channel; make it again", clean.folder)
        self.attack, self.clean, self.norm = attack, clean, attack.norm
        is_plain = attack.threat == Threat(eight_bit=attack.threat.eight_bit)
        self.is_one_signed_step = type(attack) is Fgsm and not attack.starts and is_plain
        self._has_warned = False
        self._aims = clean.labels
        if attack.threat.targeted:
            offsets = np.random.default_rng(seed).integers(1, model.class_count, len(clean))
            self._aims = (clean.labels + offsets) % model.class_count

    def run(self, indices: np.ndarray, strength: float) -> Examples:
        """Attack these images of the clean set."""
        examples = self.judge(indices, self.perturb(indices, strength), strength)
        if (
            not (self.attack.minimal or self._has_warned)
            and (np.isfinite(examples.sizes) > examples.within(strength)).any()
        ):
            logger.warning("some examples exceed the strength %g in %s, and count as failures", strength, self.norm)
            self._has_warned = True
        return examples

    def perturb(self, indices: np.ndarray, strength: float) -> np.ndarray:
        attack, model = self.attack, self.attack.model
        if attack.threat.eight_bit and self.norm == "linf" and not attack.minimal:
            strength = math.floor(strength / LEVEL + 1e-4) * LEVEL

        def perturbed(rows: np.ndarray) -> np.ndarray:
            with torch.inference_mode(False), torch.enable_grad(), full_precision(model.device):
                images = model.pixels(self.clean.images[rows])
                found = attack(images.clone(), torch.tensor(self._aims[rows], device=model.device), strength)
            if not isinstance(found, torch.Tensor) or found.shape != images.shape:
                raise InputError(
                    f"{type(attack).__name__} must return a tensor shaped as its images, {tuple(images.shape)}"
                )
            found = found.detach().to(images).nan_to_num().clamp_(0, 1)
            return attack.threat.shaped(found, images).cpu().numpy()

        parts = model.in_batches(perturbed, indices, attack.batches_at_once)
        return np.concatenate([np.empty((0, *model.input_shape), np.float32), *parts])

    def judge(self, indices: np.ndarray, pixels: np.ndarray, strength: float) -> Examples:
        """Classify an attack's output, after making it 8-bit if that is asked for."""
        if self.attack.minimal:
            return self._judge_minimal(indices, pixels)
        if self.attack.threat.eight_bit:
            images = as_floats(self.clean.images[indices])
            pixels = quantise(images, pixels - images, self.norm, strength)
        return self.classify(indices, pixels)

    def _judge_minimal(self, indices: np.ndarray, pixels: np.ndarray) -> Examples:
        """A minimal example may lie on the boundary, and does not survive rounding: enlarge it until it holds."""
        images = as_floats(self.clean.images[indices])
        sizes = perturbation_norms(pixels, images, self.norm)
        best = Examples(images.copy(), self.clean.labels[indices], np.full(len(indices), np.inf))
        for growth in np.geomspace(1.1, 16, 13) if self.attack.threat.eight_bit else (1, 1.02, 1.1):
            if not len(rows := np.flatnonzero(np.isinf(best.sizes) & (sizes > 0))):
                break
            change = pixels[rows] - images[rows]
            if self.attack.threat.eight_bit:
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
        """The sizes are those before any saving as JPEG."""
        threat = self.attack.threat
        saved = threat.saved(torch.from_numpy(pixels))
        logits = self.attack.model.logits(saved)
        fooled = threat.lead(logits, torch.from_numpy(self._aims[indices])) < -MIN_MARGIN
        sizes = perturbation_norms(pixels, as_floats(self.clean.images[indices]), self.norm)
        return Examples(saved.numpy(), logits.argmax(1).numpy(), np.where(fooled.numpy(), sizes, np.inf))
