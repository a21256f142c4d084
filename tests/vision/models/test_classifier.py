import copy
import operator

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from torch import nn

from perturblab.core.errors import InputError
from perturblab.vision.models.classifier import Classifier
from perturblab.vision.models.frozen_layers import FrozenLinear
from perturblab.vision.models.preprocessing import Preprocessing
from perturblab.vision.models.runtime import full_precision

SMALL = Preprocessing((20, 24), (0.4, 0.5, 0.6), (0.2, 0.3, 0.4))


class Awkward(nn.Module):
    """Every case that folding must get right, or leave alone."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU6(inplace=True))
        self.shared = nn.Conv2d(8, 8, (1, 3), padding=(0, 2), dilation=(1, 2), groups=2, bias=False)
        self.norm = timm.layers.BatchNormAct2d(8, act_layer=nn.SiLU)
        self.depthwise = nn.Conv2d(8, 8, 3, groups=8)
        self.plain_norm = nn.BatchNorm2d(8, affine=False)
        self.overpadded = nn.Conv2d(8, 4, 1, padding=1)
        self.same = nn.Conv2d(4, 4, 3, padding="same")
        self.head = nn.Sequential(nn.Dropout(), nn.Linear(4 * 10 * 12, 5))

    def forward(self, x):
        x = self.shared(self.norm(self.shared(self.stem(3 * x))))
        x = self.depthwise(x)
        x = self.plain_norm(x) + x
        x = self.same(torch.relu(self.overpadded(x)))
        return self.head(x.view(x.size(0), -1))


@pytest.fixture
def classifier():
    torch.manual_seed(0)
    network = Awkward()
    network(torch.randn(16, 3, 20, 24))  # gives the batch norms statistics
    return Classifier(network, SMALL)


def logits_and_gradient(function, images):
    images = images.clone().requires_grad_()
    logits = function(images)
    return logits.detach().cpu(), torch.autograd.grad(logits.square().sum(), images)[0].cpu()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_folding_keeps_logits_and_gradients(classifier, device):
    images = torch.rand(3, 3, 20, 24)
    mean, std = torch.tensor(SMALL.mean)[:, None, None], torch.tensor(SMALL.std)[:, None, None]
    expected = logits_and_gradient(lambda x: classifier.network((x - mean) / std), images)
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in classifier.folded.modules())
    classifier(images)
    moved = copy.deepcopy(classifier).to(device)
    with full_precision(moved.device):
        torch.testing.assert_close(logits_and_gradient(moved, images.to(device)), expected, rtol=1e-4, atol=1e-4)
    assert moved.fingerprint == classifier.fingerprint


@pytest.mark.parametrize("after", [nn.Identity(), nn.ReLU(), nn.ReLU6(), nn.BatchNorm2d(4).eval()])
@pytest.mark.parametrize("shortcut", ["input", "branch", "broadcast", "itself"])
def test_residual_sums_keep_logits_and_gradients(after, shortcut):
    class Residual(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem, self.main, self.branch = nn.Conv2d(3, 4, 1), nn.Conv2d(4, 4, 3, 1, 1), nn.Conv2d(4, 4, 1)
            self.after = after

        def forward(self, images):
            y = self.main(x := self.stem(20 * images))
            added = {"input": x, "itself": y, "broadcast": x.mean((2, 3), keepdim=True)}.get(shortcut)
            return self.after(y + (self.branch(x) if added is None else added)).mean((2, 3))

    torch.manual_seed(0)
    network, images = Residual(), torch.rand(2, 3, 4, 5)
    classifier = Classifier(network, Preprocessing((4, 5)))
    sums = [node for node in classifier.folded.graph.nodes if node.target is operator.add]
    assert len(sums) == (shortcut in ("broadcast", "itself"))
    torch.testing.assert_close(logits_and_gradient(classifier, images), logits_and_gradient(network, images))


@pytest.mark.parametrize("traceable", [True, False])
def test_linear_layers_over_tokens_keep_logits_and_gradients(traceable):
    class Tokens(nn.Sequential):
        def forward(self, x):
            return super().forward(x.flatten(2).mT).mean(1) * (1 if traceable or x.sum() > 0 else 2)

    torch.manual_seed(0)
    network, images = Tokens(nn.Linear(3, 7, bias=False), nn.GELU(), nn.Linear(7, 4)), torch.rand(2, 3, 4, 5)
    classifier = Classifier(network, Preprocessing((4, 5)))
    assert sum(isinstance(layer, FrozenLinear) for layer in classifier.folded.modules()) == 2
    assert type(classifier.network[0]) is nn.Linear
    torch.testing.assert_close(logits_and_gradient(classifier, images), logits_and_gradient(network, images))


def test_a_network_that_cannot_be_traced_runs_as_it_is():
    class Branching(nn.Linear):
        def forward(self, x):
            return super().forward(x.flatten(1)) * (2 if x.sum() > 0 else 1)

    network = Branching(12, 3)
    images = torch.rand(2, 3, 2, 2)
    assert torch.equal(Classifier(network, Preprocessing((2, 2)))(images), network(images))


def test_tap_reads_a_layer_before_an_in_place_activation_overwrites_it(classifier):
    images = torch.rand(2, 3, 20, 24, requires_grad=True)
    logits, activation = classifier.tap(images, "stem.1")
    torch.testing.assert_close(activation, classifier.network.stem[:2](3 * classifier.normalise(images)))
    assert activation.min() < 0
    assert torch.autograd.grad(logits[:, 0].sum(), activation)[0].abs().sum() > 0
    with pytest.raises(InputError, match=r"no layer 'stem\.9'.*stem\.2"):
        classifier.tap(images, "stem.9")


def test_training_mode_cannot_be_switched_on(classifier):
    assert not any(layer.training for layer in classifier.train().modules())


def test_fingerprint_follows_weights_and_preprocessing(classifier):
    changed = copy.deepcopy(classifier.network)
    assert Classifier(changed, SMALL).fingerprint == classifier.fingerprint
    assert Classifier(changed, Preprocessing(SMALL.size)).fingerprint != classifier.fingerprint
    changed.same.bias[0] += 1e-3
    assert Classifier(changed, SMALL).fingerprint != classifier.fingerprint


def test_a_grey_model_takes_rgb_images():
    grey = Classifier(nn.Flatten(), Preprocessing((2, 2), (0.5,), (0.25,)))
    torch.testing.assert_close(grey.logits(np.full((1, 3, 2, 2), 255, np.uint8)), torch.full((1, 4), 2.0))


@pytest.mark.parametrize(
    ("head", "message"),
    [
        (nn.Softmax(1), "returns probabilities"),
        (nn.Sigmoid(), "returns probabilities"),
        (nn.Sequential(nn.Linear(12, 4), nn.Tanh(), nn.Sigmoid(), nn.Flatten()), "returns probabilities"),
        (nn.Hardtanh(0, 1), "returns probabilities"),
        (nn.Linear(12, 1), "has one output"),
        (nn.Linear(5, 2), "check input_size"),
        (nn.Flatten(0), "one tensor"),
    ],
)
def test_unusable_networks_are_refused(head, message):
    with pytest.raises(InputError, match=message):
        Classifier(nn.Sequential(nn.Flatten(), head), Preprocessing((2, 2)))


def test_preprocessing_is_timms_except_at_the_input_size():
    pixels = np.random.default_rng(0).integers(0, 256, (50, 70, 3), np.uint8)
    preprocessing = Preprocessing((28, 28), crop_fraction=0.875, interpolation="bicubic")
    by_hand = Image.fromarray(pixels).resize((44, 32), Image.Resampling.BICUBIC).crop((8, 2, 36, 30))
    assert np.array_equal(preprocessing(Image.fromarray(pixels)).transpose(1, 2, 0), by_hand)
    assert np.array_equal(preprocessing(Image.fromarray(pixels[:28, :28])).transpose(1, 2, 0), pixels[:28, :28])


def test_hidden_layers_of_many_images(classifier):
    images = torch.randint(256, (classifier.batch_size + 3, *classifier.input_shape), dtype=torch.uint8)
    layers = classifier.hidden(images, ["stem", "head"])
    assert {"stem", "head.1"} < set(classifier.layer_names)
    assert layers["stem"].shape == (len(images), 8, 10, 12)
    torch.testing.assert_close(layers["head"], classifier.logits(images), atol=1e-4, rtol=0)


def test_tf32_is_off_only_for_the_length_of_a_block():
    convolutions = torch.backends.cudnn.conv
    with full_precision(torch.device("cuda")):
        assert convolutions.fp32_precision == "ieee"
    assert (convolutions.fp32_precision, torch.backends.cudnn.allow_tf32) == ("tf32", True)
