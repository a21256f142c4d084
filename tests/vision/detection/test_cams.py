import copy

import numpy as np
import pytest
import timm
import torch
from torch import nn
from torch.nn import functional as F

from perturblab.core.errors import InputError
from perturblab.vision.cams.grad_cam import GradCam
from perturblab.vision.cams.layers import middle_layer, resolution_layers
from perturblab.vision.cams.score_cam import ScoreCam
from perturblab.vision.models.classifier import Classifier
from perturblab.vision.models.preprocessing import Preprocessing


def scaled(values):
    span = values.max() - values.min()
    return (values - values.min()) / span if span > 0 else torch.zeros_like(values)


def score_cam_by_the_formula(model, image):
    def probabilities(pixels):
        return model.network(model.normalise(pixels[None]))[0].softmax(0)

    label = probabilities(image).argmax()
    total = 0
    for channel in model.network[:2](model.normalise(image[None]))[0]:
        mask = scaled(F.interpolate(channel[None, None], image.shape[1:], mode="bilinear")[0])
        total = total + (probabilities(image * mask)[label] - probabilities(image * 0)[label]) * channel
    return scaled(total.relu())


@pytest.mark.parametrize("exact", [True, False])
def test_score_cam_equals_the_formula_on_a_narrow_layer(model, images, exact):
    expected = torch.stack([score_cam_by_the_formula(model, image) for image in images])
    assert expected.max() == 1
    torch.testing.assert_close(ScoreCam(model, "middle", exact)(images)[:, 0], expected, atol=1e-4, rtol=0)


def test_a_constant_channel_gives_a_zero_mask(model, images):
    network = copy.deepcopy(model.network)
    network.middle[0].weight[0], network.middle[0].bias[0] = 0, 1
    _, weights = ScoreCam(Classifier(network, model.preprocessing), "middle").weigh(images)
    assert weights.isfinite().all()
    assert weights[:, 0].abs().max() < 1e-6


@pytest.fixture(scope="module")
def wide():
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 256, 3, 4), nn.ReLU(), nn.Conv2d(256, 8, 1), nn.ReLU(), nn.Flatten(), nn.Linear(512, 10)]
    return Classifier(nn.Sequential(*layers), Preprocessing((32, 32), (0.5,) * 3, (0.1,) * 3))


def test_default_score_cam_follows_the_exact_map_with_far_fewer_passes(wide, images):
    cam, passes = ScoreCam(wide, "1"), []
    cam(images[:1])
    with wide.register_forward_hook(lambda _module, _inputs, logits: passes.append(len(logits))):
        maps = cam(images)
    assert sum(passes) == len(images) * (cam.passes - 1) < len(images) * 256 / 2
    pairs = zip(maps.flatten(1), ScoreCam(wide, "1", exact=True)(images).flatten(1), strict=True)
    assert np.median([np.corrcoef(*pair)[0, 1] for pair in pairs if pair[1].any()]) > 0.95
    torch.testing.assert_close(cam(images[2:3]), maps[2:3], atol=1e-3, rtol=0)


def test_default_score_cam_of_a_black_image_is_finite(wide):
    assert ScoreCam(wide, "1")(torch.zeros(1, 3, 32, 32)).isfinite().all()


@pytest.mark.parametrize("layer", ["early", "middle", "late"])
def test_grad_cam_equals_pytorch_grad_cam(model, images, layer):
    from pytorch_grad_cam import GradCAM

    network = copy.deepcopy(model.network).requires_grad_()
    with GradCAM(network, [network.get_submodule(layer)]) as peer:
        expected = torch.from_numpy(peer(model.normalise(images), None))
    enlarged = F.interpolate(GradCam(model, layer)(images), 32, mode="bilinear")[:, 0]  # the peer's own resizing
    assert expected.max() > 0.99
    torch.testing.assert_close(torch.stack([scaled(one) for one in enlarged]), expected, atol=2e-3, rtol=0)


def test_the_layers_of_a_resnet_are_the_papers():
    resnet = Classifier(timm.create_model("resnet10t"), Preprocessing((64, 64)))
    assert resolution_layers(resnet) == ["act1", "layer1", "layer2", "layer3", "layer4"]
    assert middle_layer(resnet) == "layer2"


def test_the_middle_layer_of_an_unknown_model(model):
    assert middle_layer(model) == "middle"


def test_a_model_or_layer_without_maps_is_refused(model, images):
    with pytest.raises(InputError, match="no layer of feature maps"):
        middle_layer(Classifier(nn.Sequential(nn.Flatten(), nn.Linear(192, 3)), Preprocessing((8, 8))))
    with pytest.raises(InputError, match="has no map"):
        GradCam(model, "head")(images)
