"""L1 PGD, by the sparse L1 descent of Tramèr and Boneh (2019)."""

from typing import ClassVar

import torch
from art.estimators.classification import PyTorchClassifier
from torch import Tensor
from torch.nn import functional as F

from perturblab.vision.attacks.batched import BatchedAttack

_STEP_LENGTHS = (1.0, 0.3)
"""The first and the last step, as shares of eps."""


class SparseL1Descent(BatchedAttack):
    """Each step spreads its length over the values of steepest gradient, then projects onto the L1 ball."""

    attack_params: ClassVar = [*BatchedAttack.attack_params, "eps", "sparsity"]

    def __init__(
        self,
        estimator: PyTorchClassifier,
        eps: float,
        max_iter: int = 10,
        sparsity: float = 0.01,
        batch_size: int = 4,
    ) -> None:
        """`sparsity` is the share of an image's values that one step moves."""
        self.eps = eps
        self.sparsity = sparsity
        super().__init__(estimator, max_iter, batch_size)

    def _attack(self, images: Tensor, labels: Tensor) -> Tensor:
        low, high = self._box
        moved = max(1, round(self.sparsity * images.shape[1]))
        adversarial = images
        for length in torch.linspace(*_STEP_LENGTHS, self.max_iter).tolist():
            descent = -self._loss_and_gradient(adversarial, labels)[1]
            descent *= torch.where(descent > 0, adversarial < high, adversarial > low)  # values that can still move
            steepest = descent.abs().topk(moved, sorted=False).indices
            step = descent.gather(1, steepest).sign() * (length * self.eps / moved)
            adversarial = adversarial.scatter_add(1, steepest, step).clamp_(low, high)
            adversarial = (images + project_l1(adversarial - images, self.eps)).clamp_(low, high)
        return adversarial

    def _loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return -F.cross_entropy(logits, labels, reduction="none")

    def _check_params(self) -> None:
        super()._check_params()
        if not (self.eps > 0 and 0 < self.sparsity <= 1):
            raise ValueError("eps must be positive, and sparsity in (0, 1]")


def project_l1(rows: Tensor, radius: float) -> Tensor:
    """The nearest point of the L1 ball to each row, by Michelot's algorithm: a few passes, and no sorting."""
    sizes = rows.abs()
    threshold = sizes.new_zeros(len(rows), 1)
    for _ in range(100):
        above = (sizes - threshold).clamp_(min=0)
        excess = above.sum(1, keepdim=True) - radius
        if (excess <= 1e-6 * radius).all():
            break
        threshold += excess.clamp(min=0) / above.sign().sum(1, keepdim=True).clamp(min=1)
    return above.copysign(rows)
