"""Our ART attacks, against the closed forms that a linear model has."""

import numpy as np
import pytest
import torch
from art.estimators.classification import PyTorchClassifier
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from perturblab.vision.attacks.carlini import BatchedCarliniL2, BatchedCarliniLinf
from perturblab.vision.attacks.eight_bit import quantise
from perturblab.vision.attacks.estimator import Estimator
from perturblab.vision.attacks.sparse_l1 import SparseL1Descent, project_l1


@pytest.fixture
def linear():
    """A plain ART estimator with preprocessing of its own, images, their margins and the margin's gradient."""
    torch.manual_seed(0)
    layer = nn.Linear(300, 2)
    model = nn.Sequential(nn.Flatten(), layer)
    options = {"clip_values": (0, 1), "preprocessing": (0.5, 0.05), "device_type": "cpu"}
    estimator = PyTorchClassifier(model, nn.CrossEntropyLoss(), (3, 10, 10), 2, **options)
    images = (0.3 + 0.4 * torch.rand(40, 3, 10, 10)).numpy()
    margins = np.abs(np.diff(estimator.predict(images))).ravel()
    return estimator, images, margins, (layer.weight[0] - layer.weight[1]).detach().numpy() / 0.05


@pytest.mark.parametrize(("attack", "order", "dual"), [(BatchedCarliniL2, 2, 2), (BatchedCarliniLinf, np.inf, 1)])
def test_carlini_finds_the_distance_to_a_plane(linear, attack, order, dual):
    estimator, images, margins, gradient = linear
    passes = []
    estimator.model.register_forward_hook(lambda _module, _inputs, logits: passes.append(len(logits)))
    adversarial = attack(estimator).generate(images)
    assert sum(passes) == 2 * len(images)  # its gradient, and the check that lets it leave the batch
    crossed = np.linalg.norm((adversarial - images).reshape(40, -1), order, axis=1) * np.linalg.norm(gradient, dual)
    assert np.all((margins + 0.002 < crossed) & (crossed < 1.04 * margins + 0.005))
    assert np.all(estimator.predict(adversarial).argmax(1) != estimator.predict(images).argmax(1))


@pytest.mark.parametrize("attack", [BatchedCarliniL2, BatchedCarliniLinf])
@pytest.mark.parametrize("weight", [0, 1e-3])
def test_carlini_returns_an_image_that_it_cannot_fool(linear, attack, weight):
    estimator, images, _, _ = linear
    estimator.model[1].weight.data *= weight
    estimator.model[1].bias.data[0] = 100
    assert np.array_equal(attack(estimator).generate(images[:3]), images[:3])


def test_carlini_l2_is_as_close_as_a_long_run_of_the_original(convnet, clean):
    import foolbox

    images, labels = convnet.pixels(clean.images[:12]), torch.tensor(clean.labels[:12])
    original = foolbox.attacks.L2CarliniWagnerAttack(5, 100, 0.005, 0.002, 0.1, abort_early=False)
    theirs = original.run(foolbox.PyTorchModel(convnet, (0, 1), device="cpu"), images, labels)
    ours = torch.from_numpy(BatchedCarliniL2(Estimator(convnet)).generate(images.numpy(), labels.numpy()))
    assert (convnet(ours).argmax(1) != labels).all()
    assert ((ours - images).flatten(1).norm(dim=1) / (theirs - images).flatten(1).norm(dim=1)).median() < 1.1


def test_sparse_descent_spends_its_budget_on_the_steepest_values(linear):
    estimator, images, _, gradient = linear
    changes = (SparseL1Descent(estimator, eps=0.3, sparsity=0.01).generate(images) - images).reshape(40, -1)
    np.testing.assert_allclose(np.abs(changes).sum(1), 0.3, rtol=1e-4)
    assert set(np.nonzero(changes)[1]) == set(np.argsort(-np.abs(gradient))[:3])


@given(st.lists(st.floats(-9, 9, width=32), min_size=1, max_size=30), st.floats(0.01, 20))
def test_l1_projection_equals_the_one_by_sorting(values, radius):
    ordered = np.sort(np.abs(values))[::-1]
    threshold = max(0, np.max((ordered.cumsum() - radius) / np.arange(1, len(values) + 1)))
    expected = np.sign(values) * np.maximum(np.abs(values) - threshold, 0)
    np.testing.assert_allclose(project_l1(torch.tensor([values]), radius)[0], expected, atol=1e-4)


@given(st.integers(0, 999), st.sampled_from([("l1", 1), ("l2", 2), ("linf", np.inf)]), st.floats(1e-4, 0.2))
def test_quantised_examples_are_on_the_grid_and_within_budget(seed, norm, scale):
    random = np.random.default_rng(seed)
    images = random.choice([0, 1, 128, 255], (1, 3, 6, 6)).astype(np.float32) / 255
    perturbation = scale * random.standard_normal(images.shape)
    budget = np.linalg.norm(perturbation.ravel(), norm[1])
    result = quantise(images, perturbation, norm[0], budget)
    assert np.array_equal(result, np.rint(result * 255).clip(0, 255) / 255)
    assert np.linalg.norm((result - images).ravel(), norm[1]) <= budget + 1e-5
    assert np.all((result - images) * perturbation >= 0)


def test_quantising_keeps_what_rounding_would_erase():
    perturbation = np.array([0.4, -0.45, 0.1, 0.3]).reshape(1, 1, 2, 2) / 255
    images = np.full(perturbation.shape, 100, np.float32) / 255
    assert (quantise(images, perturbation, "l1", 2 / 255) * 255).round().ravel().tolist() == [101, 99, 100, 100]
