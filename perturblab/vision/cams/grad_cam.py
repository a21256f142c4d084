"""Grad-CAM (Selvaraju et al. 2017)."""

import torch
from torch import Tensor

from perturblab.vision.cams.base import Cam
from perturblab.vision.cams.layers import as_feature_maps


class GradCam(Cam):
    """A channel's weight is the mean over positions of ∂ logit / ∂ activation."""

    passes = 2

    def weigh(self, images: Tensor) -> tuple[Tensor, Tensor]:
        with torch.enable_grad():
            logits, output = self.model.tap(images.detach().requires_grad_(), self.layer)
            activations = as_feature_maps(self.model, self.layer, output, len(images))
            (gradient,) = torch.autograd.grad(logits.gather(1, self.labels(logits)[:, None]).sum(), output)
        return activations.detach(), as_feature_maps(self.model, self.layer, gradient, len(images)).mean((2, 3))
