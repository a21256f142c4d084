"""A detector after Lee et al. 2018: the Mahalanobis distance of hidden features to the nearest class mean."""

import torch
from torch import Tensor

import perturblab as pl


class Mahalanobis(pl.Detector):
    passes = 1

    def __init__(self, model: pl.Classifier, layer: str | None = None, shrinkage: float = 0.1) -> None:
        super().__init__(model)
        self.layer = layer or model.layer_names[-2]  # in most networks, what the last linear layer reads
        self.shrinkage = shrinkage

    def features(self, images: Tensor) -> Tensor:
        parts = images.split(self.model.batch_size)
        output = torch.cat([self.model.tap(part, self.layer)[1] for part in parts])
        return output.reshape(*output.shape[:2], -1).mean(2)

    def fit(self, images: Tensor, labels: Tensor) -> None:
        features = self.features(images)
        classes, rows = labels.unique(return_inverse=True)
        if len(labels) < 3 * len(classes):  # too few images for a mean of each class, so they share one
            rows = torch.zeros_like(rows)
        self.means = torch.stack([features[rows == row].mean(0) for row in rows.unique()])
        covariance = (features - self.means[rows]).T.cov()
        ridge = self.shrinkage * covariance.diag().mean() * torch.eye(len(covariance), device=features.device)
        self.precision = torch.linalg.inv(covariance + ridge)

    def __call__(self, images: Tensor) -> Tensor:
        offsets = self.features(images)[:, None] - self.means
        return ((offsets @ self.precision) * offsets).sum(2).amin(1)
