"""The CAM paper's Table 2 as a plain script on ART and pytorch-grad-cam: the peer of the detector benchmarks."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from pytorch_grad_cam import GradCAM, ScoreCAM
from torch import Tensor, nn
from torchvision.transforms import Normalize

from perturblab.vision.models.classifier import Classifier


def plain_model(classifier: Classifier) -> nn.Sequential:
    """The network as its library gives it, behind its normalisation."""
    normalise = Normalize(classifier.preprocessing.mean, classifier.preprocessing.std)
    return nn.Sequential(normalise, copy.deepcopy(classifier.network)).eval()


def peer_maps(cam: str, classifier: Classifier, layer: str, images: Tensor) -> Tensor:
    model = plain_model(classifier).requires_grad_(cam == "grad_cam")
    with {"score_cam": ScoreCAM, "grad_cam": GradCAM}[cam](model, [model[1].get_submodule(layer)]) as method:
        maps = np.concatenate([method(part, None) for part in images.split(1 if cam == "score_cam" else 16)])
    return torch.from_numpy(maps)[:, None].to(images.device)


def attack(classifier: Classifier, method: str, strength: float, images: Tensor, labels: Tensor) -> Tensor:
    """Ten steps for BIM and PGD, as in perturblab; ART's defaults for Carlini and Wagner."""
    from art.attacks import evasion
    from art.estimators.classification import PyTorchClassifier

    estimator = PyTorchClassifier(
        plain_model(classifier).requires_grad_(False),
        nn.CrossEntropyLoss(),
        tuple(images.shape[1:]),
        classifier.class_count,
        clip_values=(0.0, 1.0),
    )
    steps = {"eps": strength, "eps_step": strength / 4, "max_iter": 10, "verbose": False}
    makers: dict[str, Callable] = {
        "fgsm_linf": lambda: evasion.FastGradientMethod(estimator, eps=strength),
        "bim_linf": lambda: evasion.BasicIterativeMethod(estimator, **steps),
        "pgd_l1": lambda: evasion.ProjectedGradientDescent(estimator, norm=1, **steps),
        "pgd_l2": lambda: evasion.ProjectedGradientDescent(estimator, norm=2, **steps),
        "cw_linf": lambda: evasion.CarliniLInfMethod(estimator, verbose=False),
        "cw_l2": lambda: evasion.CarliniL2Method(estimator, verbose=False),
    }
    return torch.from_numpy(makers[method]().generate(images.cpu().numpy(), labels.cpu().numpy())).to(images.device)


def table_cells(classifier: Classifier, layer: str, clean: Tensor, adversarial: Tensor, draws: int) -> list[dict]:
    """One attack's four cells. Each map is computed once, and each strength is found by bisection."""
    model = plain_model(classifier)

    @torch.no_grad()
    def predict(images: Tensor) -> Tensor:
        return torch.cat([model(part).argmax(1) for part in images.clamp(0, 1).split(classifier.batch_size)])

    def edited(images: Tensor, maps: Tensor, edit: str, strength: float) -> Tensor:
        changes = [torch.randn_like(images) / 255 for _ in range(draws)] if edit == "wn" else [1]
        return torch.stack([predict(images + strength * maps * change) for change in changes])

    labels, wrong_labels = predict(clean), predict(adversarial)
    cells = []
    for cam in ("score_cam", "grad_cam"):
        clean_maps, maps = (peer_maps(cam, classifier, layer, images) for images in (clean, adversarial))
        for edit, high in (("wn", 256.0), ("ei", 2.0)):
            low = 0.0
            for _ in range(8):
                strength = (low + high) / 2
                kept = (edited(clean, clean_maps, edit, strength) == labels).float().mean().item()
                if abs(kept - 0.9) <= max(0.005, 0.5 / len(clean)):
                    break
                low, high = (strength, high) if kept > 0.9 else (low, strength)
            after = edited(adversarial, maps, edit, strength)
            restored, detected = ((hits).float().mean().item() for hits in (after == labels, after != wrong_labels))
            cells.append({"cam": cam, "edit": edit, "strength": strength, "restored": restored, "detected": detected})
    return cells
