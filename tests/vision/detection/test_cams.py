import copy
import json

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from torch import nn
from torch.nn import functional as F

from perturblab.core.errors import InputError
from perturblab.vision.cams.channel_sampling import estimate_confidences
from perturblab.vision.cams.grad_cam import GradCam
from perturblab.vision.cams.layers import middle_layer, resolution_layers
from perturblab.vision.cams.score_cam import ScoreCam
from perturblab.vision.detectors.cam import CamDetector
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


def transformer(kind, size):
    torch.manual_seed(0)
    if kind == "swin":
        network = timm.models.SwinTransformer(
            size, 2, embed_dim=16, depths=(1, 1, 1), num_heads=(1, 1, 1), window_size=4
        )
    else:
        network = timm.models.VisionTransformer(size, 8, embed_dim=12, depth=4, num_heads=1, reg_tokens=2)
    return Classifier(network, Preprocessing(size, (0.5,) * 3, (0.1,) * 3))


@pytest.mark.parametrize(
    ("kind", "size", "layers", "grid"),
    [
        ("vit", (32, 32), ["blocks.0", "blocks.1", "blocks.2", "blocks.3.norm1"], (4, 4)),
        ("vit", (32, 48), ["blocks.0", "blocks.1", "blocks.2", "blocks.3.norm1"], (4, 6)),
        ("swin", (32, 32), ["patch_embed", "layers.1", "norm"], (8, 8)),
    ],
)
def test_transformers_give_maps_as_in_pytorch_grad_cam(kind, size, layers, grid):
    from pytorch_grad_cam import GradCAM

    model, images = transformer(kind, size), torch.rand(2, 3, *size, generator=torch.Generator().manual_seed(1))
    assert resolution_layers(model) == layers
    layer = middle_layer(model)
    assert ScoreCam(model, layer)(images).shape == (2, 1, *grid)

    def reshape(output):
        return (output if kind == "swin" else output[:, 3:].reshape(2, *grid, -1)).permute(0, 3, 1, 2)

    network = copy.deepcopy(model.network).requires_grad_()
    with GradCAM(network, [network.get_submodule(layer)], reshape) as peer:
        peer(model.normalise(images), None)
        weights = peer.activations_and_grads.gradients[0].mean((2, 3), keepdim=True)
        expected = (weights * peer.activations_and_grads.activations[0]).sum(1).relu()
    assert expected.max() > 0
    torch.testing.assert_close(
        GradCam(model, layer)(images)[:, 0], torch.stack(list(map(scaled, expected))), atol=2e-3, rtol=0
    )


def test_channels_last_is_seen_with_as_many_channels_as_rows():
    model, images = transformer("swin", (32, 32)), torch.rand(1, 3, 32, 32)
    output = model.tap(images, "layers.0")[1]
    assert output.shape == (1, 16, 16, 16)
    assert torch.equal(GradCam(model, "layers.0").tap(images)[1], output.permute(0, 3, 1, 2))


def test_only_an_estimated_score_cam_is_marked_as_sampled(wide, model):
    assert CamDetector(wide, layer="1").note == "sampled Score-CAM, 102 masks"
    assert not CamDetector(wide, layer="1", exact=True).note and not CamDetector(model).note


def test_the_command_draws_the_chosen_class(run, model, model_file, photo_folder, tmp_path):
    words = "cam", "--model", model_file, photo_folder / "1.png", "-o"
    first = json.loads(run(*words, tmp_path / "first.png").stdout)
    other = (first["predicted"] + 1) % 6
    second = json.loads(run(*words, tmp_path / "second.png", "--class", other).stdout)
    assert (first["label"], first["layer"], second["label"]) == (first["predicted"], "late", other)
    assert first["probability"] > second["probability"]
    pictures = [np.asarray(Image.open(tmp_path / name)) for name in ("first.png", "second.png")]
    assert pictures[0].shape == (32, 32, 3) and (pictures[0] != pictures[1]).any()
    assert "would replace the image" in str(run(*words, photo_folder / "1.png").exception)


def test_masks_sets_how_many_channels_are_measured(wide, images):
    detector, passes = CamDetector(wide, layer="1", masks=24), []
    detector.maps(images[:1])
    with wide.register_forward_hook(lambda _module, _inputs, logits: passes.append(len(logits))):
        maps = detector.maps(images)
    assert sum(passes) == 24 * len(images) and detector.note == "sampled Score-CAM, 24 masks"
    assert detector.map_key != CamDetector(wide, layer="1").map_key
    pairs = zip(maps.flatten(1), ScoreCam(wide, "1", exact=True)(images).flatten(1), strict=True)
    assert np.median([np.corrcoef(*pair)[0, 1] for pair in pairs if pair[1].any()]) > 0.8


def test_sampling_finds_the_one_mask_that_keeps_the_class():
    channels = 5 * torch.rand(300, 8, 8, generator=torch.Generator().manual_seed(0)) ** 4
    channels[7] = 4 - channels[7].clamp(max=4) * 0.8  # leaves most of the image, and varies less than the others

    def measure(chosen):
        return torch.where(chosen.mean((1, 2)) > 2.5, -0.1, -9.0)

    assert estimate_confidences(channels, measure, 24).argmax() == 7
