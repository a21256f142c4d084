"""Grad-CAM (Selvaraju et al. 2017)."""

import torch
from torch import Tensor

from perturblab.vision.cams.base import Cam


class GradCam(Cam):
    """A channel's weight is the mean over positions of ∂ logit / ∂ activation."""

    passes = 2

    def weigh(self, images: Tensor) -> tuple[Tensor, Tensor]:
        with torch.enable_grad():
            logits, activations = self.tap(images.detach().requires_grad_())
            (gradients,) = torch.autograd.grad(logits.amax(1).sum(), activations)
        return activations.detach(), gradients.mean((2, 3))
