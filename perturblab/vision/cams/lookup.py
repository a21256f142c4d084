"""Class activation maps by name."""

from perturblab.settings.detect import CamName
from perturblab.vision.cams.base import Cam, Uniform
from perturblab.vision.cams.grad_cam import GradCam
from perturblab.vision.cams.layers import middle_layer
from perturblab.vision.cams.score_cam import ScoreCam
from perturblab.vision.models.classifier import Classifier


def build_cam(
    model: Classifier, name: CamName, layer: str | None = None, exact: bool = False, masks: int | None = None
) -> Cam:
    if name == "uniform":
        return Uniform(model, "")
    layer = layer or middle_layer(model)
    return ScoreCam(model, layer, exact, masks) if name == "score_cam" else GradCam(model, layer)
