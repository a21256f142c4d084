"""An attack of your own: `perturblab attack --attack my_attack:Momentum,steps=5 ...`."""

import torch
from torch import Tensor
from torch.nn import functional as F

import perturblab as pl


class Momentum(pl.Attack):
    """Signed steps along a running mean of the gradient."""

    norm = "linf"  # what `strength` bounds

    def __init__(self, model: pl.Classifier, steps: int = 10, decay: float = 0.9) -> None:
        super().__init__(model)
        self.steps, self.decay = steps, decay

    def __call__(self, images: Tensor, labels: Tensor, strength: float) -> Tensor:
        adversarial, momentum = images, torch.zeros_like(images)
        for _ in range(self.steps):
            adversarial = adversarial.detach().requires_grad_()
            loss = F.cross_entropy(self.model(adversarial), labels, reduction="sum")
            (gradient,) = torch.autograd.grad(loss, adversarial)
            momentum = self.decay * momentum + F.normalize(gradient, p=1, dim=(1, 2, 3))
            adversarial = adversarial + 2 * strength / self.steps * momentum.sign()
            adversarial = adversarial.clamp(images - strength, images + strength).clamp(0, 1)
        return adversarial
