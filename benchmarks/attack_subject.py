"""What the attack benchmarks share: a model, images that it gets right, and one judge for every library."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.measure import now
from perturblab.core.runtime import choose_device, seed_everything
from perturblab.settings.vision import ImageSettings
from perturblab.vision.data.cleaning import make_clean_set
from perturblab.vision.data.listing import list_images
from perturblab.vision.data.pair_set import perturbation_norms
from perturblab.vision.models.classifier import Classifier
from perturblab.vision.models.load import load_classifier
from perturblab.vision.models.runtime import tune_process

Attack = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Subject:
    classifier: Classifier
    images: Tensor
    labels: Tensor
    data: str

    def first(self, count: int) -> "Subject":
        return Subject(self.classifier, self.images[:count], self.labels[:count], self.data)

    def fooled(self, adversarial: Tensor, labels: Tensor) -> np.ndarray:
        is_blank = adversarial.flatten(1).amax(1) == 0  # foolbox's way to say that it failed
        return ((self.classifier.logits(adversarial).to(labels.device).argmax(1) != labels) & ~is_blank).cpu().numpy()

    def measure(self, attack: Attack, norm: str) -> dict[str, Any]:
        """Seconds and forward passes an image, the success rate, and the median norm of the successes."""
        passes = []
        # On one thread, CPU time is the same figure without the delays from other jobs.
        clock = time.process_time if self.images.is_cpu and torch.get_num_threads() == 1 else now
        with self.classifier.register_forward_hook(lambda _module, _inputs, logits: passes.append(len(logits))):
            start, adversarial = clock(), attack(self.images, self.labels).detach()
            seconds = clock() - start
        fooled = self.fooled(adversarial, self.labels)
        sizes = perturbation_norms(adversarial.cpu().numpy(), self.images.cpu().numpy(), norm)[fooled]
        return {
            "images": len(self.images),
            "seconds_per_image": seconds / len(self.images),
            "passes_per_image": sum(passes) / len(self.images) or None,  # counted on our model only
            "success_rate": float(fooled.mean()),
            "median_norm": float(np.median(sizes)) if len(sizes) else None,
        }

    def in_batches(self, attack: Attack) -> Attack:
        """Peers get the batch size that is fastest for the model."""
        size = self.classifier.batch_size
        return lambda x, y: torch.cat([attack(*batch) for batch in zip(x.split(size), y.split(size), strict=True)])


def load_subject(model: str, folder: Path | None, count: int) -> Subject:
    """The images come from seed 1; the CW settings, ours and the peers', were chosen on images from seed 0."""
    seed_everything(0)
    classifier = load_classifier(model, tune_process(choose_device()))
    settings = ImageSettings(folder=folder, limit=count + count // 3 + 4)
    with tempfile.TemporaryDirectory() as scratch:
        listed = list_images(settings, seed=1)
        clean = make_clean_set(listed, settings, classifier, Path(scratch))
        rows = np.flatnonzero(clean.correct)[:count]
        images, labels = classifier.pixels(clean.images[rows]), torch.tensor(clean.labels[rows])
    classifier(images[: classifier.batch_size].clone().requires_grad_()).sum().backward()  # warms the kernels up
    return Subject(classifier, images, labels.to(images.device), listed.data)


def from_art(attack: Any) -> Attack:
    return lambda x, y: torch.from_numpy(attack.generate(x.cpu().numpy(), y.cpu().numpy())).to(x.device)
