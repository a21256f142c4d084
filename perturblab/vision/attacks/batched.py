"""The base of our own ART attacks: whole batches, in PyTorch from start to end."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
import torch
from art.attacks import EvasionAttack
from art.estimators.classification import PyTorchClassifier
from torch import Tensor

_BATCHES_AT_ONCE = 8


class BatchedAttack(EvasionAttack):
    """An untargeted white-box attack on a model that gives logits. Subclasses work on flat (N, pixels) tensors."""

    attack_params: ClassVar = [*EvasionAttack.attack_params, "max_iter", "batch_size"]
    _estimator_requirements = (PyTorchClassifier,)

    def __init__(self, estimator: PyTorchClassifier, max_iter: int, batch_size: int) -> None:
        super().__init__(estimator=estimator)
        self.max_iter = max_iter
        self.batch_size = batch_size
        self._check_params()

    def generate(self, x: np.ndarray, y: np.ndarray | None = None, **_options: Any) -> np.ndarray:
        """`y` holds class indices or one-hot rows; without it, the model's predictions are attacked."""
        y = self.estimator.predict(x, batch_size=self.batch_size) if y is None else np.asarray(y)
        labels = y.argmax(1) if y.ndim == 2 and y.shape[1] > 1 else y.ravel()
        self.estimator.model.eval()
        adversarial = np.empty(x.shape, np.float32)
        # Several batches go together, so that batches stay full while finished images drop out.
        for start in range(0, len(x), size := _BATCHES_AT_ONCE * self.batch_size):
            rows = slice(start, start + size)
            images = torch.tensor(x[rows], dtype=torch.float32, device=self.estimator.device).flatten(1)
            found = self._attack(images, torch.tensor(labels[rows], dtype=torch.long, device=images.device))
            adversarial[rows] = found.cpu().numpy().reshape(-1, *x.shape[1:])
        return adversarial

    @abstractmethod
    def _attack(self, images: Tensor, labels: Tensor) -> Tensor: ...

    @abstractmethod
    def _loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """What the attack lowers, for each image."""

    def _loss_and_gradient(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """One forward and one backward pass for each image."""
        losses, gradients = [], []
        for batch, batch_labels in zip(images.split(self.batch_size), labels.split(self.batch_size), strict=True):
            with torch.enable_grad():
                batch = batch.detach().requires_grad_()
                shaped = batch.view(-1, *self.estimator.input_shape)
                inputs, _ = self.estimator._apply_preprocessing(shaped, None, fit=False, no_grad=False)
                loss = self._loss(self.estimator.model(inputs), batch_labels)
                gradients += torch.autograd.grad(loss.sum(), batch)
            losses.append(loss.detach())
        return torch.cat(losses), torch.cat(gradients)

    @property
    def _box(self) -> tuple[float, float]:
        low, high = self.estimator.clip_values
        return float(low), float(high)

    def _check_params(self) -> None:
        if self.estimator.clip_values is None:
            raise ValueError("the estimator needs clip_values")
        if not all(isinstance(value, int) and value > 0 for value in (self.max_iter, self.batch_size)):
            raise ValueError("max_iter and batch_size must be positive integers")
