"""Ask a second model of another family, which an attack on the first seldom fools in the same way."""

import copy
from collections.abc import Mapping
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from perturblab.core.errors import InputError
from perturblab.core.runtime import has_bfloat16
from perturblab.settings.detect import PIXELS, SecondModel, published_only
from perturblab.vision.detectors.colour_noise import faint_colour, grain, noise_floor, unexplained_colour
from perturblab.vision.detectors.filters import SMALL_SIDE, median_3x3, shift
from perturblab.vision.detectors.pupil import Pupil
from perturblab.vision.detectors.views import TailSum
from perturblab.vision.models.classifier import Classifier, margin
from perturblab.vision.models.folding import unwrapped
from perturblab.vision.models.load import load_classifier

TRANSFORMER, CONVOLUTIONAL = "vit_small_patch16_224.augreg_in21k_ft_in1k", "resnet50.a1_in1k"
GOOD_AGREEMENT = 0.85
"""About how often published ImageNet models agree with each other."""
_IMAGENET_CLASSES = 1000
_THUMBNAIL = 14
_HALVED: WeakKeyDictionary[Classifier, nn.Module] = WeakKeyDictionary()


class SecondOpinion(TailSum):
    """Compares the model's probabilities p with a second model's q, on the image x and on two views of it.

    With c = x − 2 · faint_colour(x), the views are c − 3 · unexplained_colour(x), and c shifted by 3 pixels. On an
    image under 128 pixels, which a shift changes too much, they are x − 5 · unexplained_colour(x) and the 3×3 median of
    x at half the resolution. Let z be the logits of x, y its label, and A the mean change of the logits in the views,
    centred over the classes:

        dissent   KL(q ‖ p)                    the model has ruled out what the second sees
        recovery  (q − p) · A                  the views move the model towards the second's answer
        boundary  −log(margin(z, y) + 0.001)   tiny margins, as a minimal attack leaves them; weight 1.5
        rebound   max A                        a class that an attack pushed down rises again; weight 0.5

    For ImageNet's classes the second is a published model: a small ViT, or ResNet50 if the model has attention itself.
    For other classes it is a Pupil of the model, on thumbnails or, if those serve badly, on that published model's
    answers. `second` names another published model, or is `pixels` for thumbnails alone.

    A large perturbation can sway the second too, but it shows. So `grain` multiplies the score: by 1 up to 5 levels,
    and by 4 from 12 on. With thumbnails, a noise_floor beyond any camera's does: by 1 up to 4 levels, and 2 from 5 on.
    """

    weights = (1, 1, 1.5, 0.5)
    passes = 3

    def __init__(self, model: Classifier, second: SecondModel | None = None) -> None:
        super().__init__(model)
        self.network: Classifier | None = None
        self.pupil: Pupil | None = None
        self._choice = second
        if second != PIXELS and (second or model.class_count == _IMAGENET_CLASSES):
            self.network = self._published(second)
        self._is_taught = self.network is None or self.network.class_count != model.class_count

    @property
    def signal_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("dissent", "recovery", "boundary", "rebound", "grain" if self.network else "noise")

    @property
    def needs_fit(self) -> bool:
        return self._is_taught

    @property
    def note(self) -> str:  # type: ignore[override]
        name = self.network.description if self.network else "thumbnails"
        taught = f", taught to agree on {self.pupil.agreement:.0%} of images" if self.pupil else ""
        return f"second opinion from {name}{taught}"

    def fit(self, images: Tensor, labels: Tensor) -> None:
        """A pupil learns the model's own answers, so the labels go unused."""
        if not self._is_taught:
            super().fit(images, labels)
            return
        answers, in_batches = self.model.logits(images).to(images.device), self.model.in_batches

        def taught(network: Classifier | None) -> tuple[Classifier | None, Pupil, Tensor]:
            return network, *Pupil.taught(torch.cat(in_batches(partial(_features, network), images)), answers)

        tried = [taught(self.network if self._choice else None)]
        if self._choice is None and tried[0][1].agreement < GOOD_AGREEMENT:
            tried.append(taught(self._published(None)))
        self.network, self.pupil, opinions = max(tried, key=lambda one: one[1].agreement)
        view_logits = torch.cat(in_batches(lambda part: TailSum.answers(self, part)[1], images), 1)
        self.scale = self.fit_scale(self.compare(images, answers, torch.cat([view_logits, opinions[None]])))

    def views(self, images: Tensor) -> list[Tensor]:
        if min(size := images.shape[2:]) >= SMALL_SIDE:
            calmed = images - 2 * faint_colour(images)
            views = calmed - 3 * unexplained_colour(images), shift(calmed, 3, -3)
        else:
            half = [-(-side // 2) for side in size]
            halved = F.interpolate(median_3x3(images), half, mode="bilinear", antialias=True)
            views = images - 5 * unexplained_colour(images), F.interpolate(halved, size, mode="bicubic")
        return [view.clamp(0, 1) for view in views]

    def answers(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The second's logits follow those of the views, so that the adaptive attack aims at them too."""
        if self._is_taught and not self.pupil:
            raise InputError("fit SecondOpinion on clean images before calling it")
        logits, view_logits = super().answers(images)
        features = _features(self.network, images)
        return logits, torch.cat([view_logits, (self.pupil(features) if self.pupil else features)[None]])

    def compare(self, images: Tensor, logits: Tensor, view_logits: Tensor) -> Tensor:
        log_p, log_q = logits.log_softmax(1), view_logits[-1].log_softmax(1)
        change = view_logits[:-1].mean(0) - logits
        change = change - change.mean(1, keepdim=True)
        signals = [
            (log_q.exp() * (log_q - log_p)).sum(1),
            ((log_q.exp() - log_p.exp()) * change).sum(1),
            -(margin(logits, logits.argmax(1)) + 1e-3).log(),
            change.amax(1),
            (grain if self.network else noise_floor)(images),
        ]
        return torch.stack(signals, 1)

    def combine(self, signals: Tensor, scale: Tensor) -> Tensor:
        shown = signals[:, 4]
        excess = 3 * ((shown - 5) / 7).clamp(0, 1) if self.network else ((shown / 2).exp() - 4).clamp(0, 1)
        return super().combine(signals[:, :4], scale[:, :4]) * (1 + excess)

    def state_dict(self) -> dict[str, Any]:
        network = self.network and [self.network.source, self.network.fingerprint]
        return {"network": network, "pupil": self.pupil and vars(self.pupil), "scale": self.scale}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        name, fingerprint = state["network"] or (None, "")
        if name != (self.network and self.network.source):
            self.network = name and self._published(published_only(name))
        if self.network and not self.network.matches(fingerprint):
            raise InputError(f"the weights of the second model, {name}, have changed; fit the guard again")
        self.pupil, self.scale = state["pupil"] and Pupil(**state["pupil"]), state["scale"]

    def _published(self, name: str | None) -> Classifier:
        has_attention = any("attn" in layer or "attention" in layer for layer in self.model.layer_names)
        network = load_classifier(name or (CONVOLUTIONAL if has_attention else TRANSFORMER), self.model.device)
        if network.fingerprint == self.model.fingerprint:
            raise InputError(f"{network.description} cannot give a second opinion on itself; name another as `second`")
        return network


def _features(network: Classifier | None, images: Tensor) -> Tensor:
    """A published model's logits, or else thumbnails."""
    if network is None:
        return F.adaptive_avg_pool2d(
            images, (min(_THUMBNAIL, images.shape[2]), min(_THUMBNAIL, images.shape[3]))
        ).flatten(1)

    def resized(part: Tensor) -> Tensor:
        if part.shape[2:] != (size := network.preprocessing.size):
            part = F.interpolate(part, size, mode="bilinear", antialias=True)
        return part.expand(-1, 3, -1, -1)

    return torch.cat([_quick_logits(network, resized(part)) for part in images.split(network.batch_size)])


def _quick_logits(network: Classifier, images: Tensor) -> Tensor:
    """In bfloat16 on a CPU that has it, where the second model is most of the cost. An opinion needs no more digits."""
    if not (images.is_cpu and has_bfloat16(images.device)):
        return network(images)
    if network not in _HALVED:
        _HALVED[network] = copy.deepcopy(network.network).bfloat16()
        for layer in _HALVED[network].modules():
            if hasattr(layer, "fused_attn"):  # timm's switch: in bfloat16, a CPU's fused attention is the slower
                vars(layer)["fused_attn"] = False
    return unwrapped(_HALVED[network](network.normalise(images).bfloat16())).float()
