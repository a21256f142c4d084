"""The attacks, against the closed forms that a linear model has and against other libraries."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from perturblab.vision.attacks.auto_attack import Apgd, AutoAttack, Fab, Square, step_to_plane
from perturblab.vision.attacks.carlini import CarliniL2, CarliniLinf, OriginalCarliniL2
from perturblab.vision.attacks.eight_bit import quantise
from perturblab.vision.attacks.pgd import Bim, Fgsm, Pgd, PgdL2, SparseL1Descent, project_l1
from perturblab.vision.models.load import load_classifier


@pytest.fixture
def linear():
    """A linear model, images, their labels and margins, and the margin's gradient."""
    torch.manual_seed(0)
    layer = nn.Linear(300, 2)
    model = load_classifier(nn.Sequential(nn.Flatten(), layer), input_size=10, mean=[0.5] * 3, std=[0.05] * 3)
    logits = model(images := 0.3 + 0.4 * torch.rand(40, 3, 10, 10))
    return (
        model,
        images,
        logits.argmax(1),
        logits.diff().abs().numpy().ravel(),
        (layer.weight[0] - layer.weight[1]).detach().numpy() / 0.05,
    )


@pytest.mark.parametrize(("attack", "order", "dual"), [(CarliniL2, 2, 2), (CarliniLinf, np.inf, 1)])
def test_carlini_finds_the_distance_to_a_plane(linear, attack, order, dual):
    model, images, labels, margins, gradient = linear
    passes = []
    model.register_forward_hook(lambda _module, _inputs, logits: passes.append(len(logits)))
    adversarial = attack(model)(images, labels)
    assert sum(passes) == 2 * len(images)  # its gradient, and the check that lets it leave the batch
    crossed = np.linalg.norm((adversarial - images).reshape(40, -1), order, axis=1) * np.linalg.norm(gradient, dual)
    assert np.all((margins + 0.002 < crossed) & (crossed < 1.04 * margins + 0.005))
    assert (model(adversarial).argmax(1) != labels).all()


@pytest.mark.parametrize("attack", [CarliniL2, CarliniLinf])
@pytest.mark.parametrize("weight", [0, 1e-3])
def test_carlini_returns_an_image_that_it_cannot_fool(linear, attack, weight):
    model, images, *_ = linear
    model.network[1].weight.data *= weight
    model.network[1].bias.data[0] = 100
    assert torch.equal(attack(model)(images[:3], torch.zeros(3, dtype=torch.long)), images[:3])


def test_carlini_l2_is_as_close_as_a_long_run_of_the_original(convnet, clean):
    images, labels = convnet.pixels(clean.images[:12]), torch.tensor(clean.labels[:12])
    theirs = OriginalCarliniL2(convnet, 5, 100, 0.005, 0.1)(images, labels)
    ours = CarliniL2(convnet)(images, labels)
    assert (convnet(torch.cat([ours, theirs])).argmax(1) != labels.repeat(2)).all()
    assert ((ours - images).flatten(1).norm(dim=1) / (theirs - images).flatten(1).norm(dim=1)).median() < 1.1


def test_sparse_descent_spends_its_budget_on_the_steepest_values(linear):
    model, images, labels, _, gradient = linear
    changes = (SparseL1Descent(model, sparsity=0.01)(images, labels, 0.3) - images).flatten(1).numpy()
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


@pytest.mark.parametrize(
    ("ours", "options", "name", "theirs", "strength"),
    [
        (Fgsm, {}, "FastGradientMethod", {}, 0.02),
        (Bim, {}, "BasicIterativeMethod", {"max_iter": 10}, 0.02),
        (Pgd, {"num_random_init": 0, "decay": 0.5}, "ProjectedGradientDescent", {"max_iter": 10, "decay": 0.5}, 0.02),
        (PgdL2, {"num_random_init": 0}, "ProjectedGradientDescent", {"max_iter": 10}, 0.2),
    ],
)
def test_the_steps_are_those_of_art(convnet, clean, ours, options, name, theirs, strength):
    from perturblab.vision.attacks.toolbox import ArtAttack

    batch = convnet.pixels(clean.images[:8]), torch.tensor(clean.labels[:8]), strength
    found, expected = ours(convnet, **options)(*batch), ArtAttack(convnet, name, ours.norm, **theirs)(*batch)
    torch.testing.assert_close(found, expected, rtol=0, atol=0 if ours.norm == "linf" else 1e-5)


@pytest.mark.parametrize(("norm", "strength"), [("linf", 0.002), ("l2", 0.04)])
def test_apgd_follows_the_reference_step_by_step(convnet, clean, norm, strength):
    from pyautoattack.autopgd_base import APGDAttack

    images, labels = convnet.pixels(clean.images[:40]), torch.tensor(clean.labels[:40])
    reference = APGDAttack(convnet, 30, norm.capitalize(), eps=strength)
    reference.init_hyperparam(images)
    torch.manual_seed(1)
    best, withstood, _, last_adversarial = reference.attack_single_run(images, labels)
    assert 5 < withstood.sum() < 35
    found = {}
    for stop_early in (False, True):
        torch.manual_seed(1)
        found[stop_early] = Apgd(convnet, norm, 30, stop_early=stop_early)(images, labels, strength)
        assert torch.equal(convnet(found[stop_early]).argmax(1) == labels, withstood)
    expected = torch.where(withstood[:, None, None, None], best, last_adversarial)
    errors = (found[False] - expected).flatten(1).norm(dim=1) / (expected - images).flatten(1).norm(dim=1)
    assert errors.median() < 0.01


@pytest.mark.parametrize("attack", [Apgd, Fab, AutoAttack])
@pytest.mark.parametrize(("norm", "order", "dual"), [("linf", np.inf, 1), ("l2", 2, 2)])
def test_exactly_the_images_near_a_plane_are_fooled(linear, attack, norm, order, dual):
    model, images, labels, margins, gradient = linear
    distances = np.sort(margins / np.linalg.norm(gradient, dual))
    strength = float(distances[np.argmax(distances[11:30] / distances[10:29]) + 11] * 0.995)
    found = attack(model, norm, 20, **{"queries": 5} if attack is AutoAttack else {})(images, labels, strength)
    assert (found - images).flatten(1).norm(order, 1).max() <= strength * 1.001
    assert np.array_equal(model(found).argmax(1) != labels, margins < strength * np.linalg.norm(gradient, dual))


def test_autoattack_leaves_no_more_images_standing_than_the_reference(convnet, clean):
    import pyautoattack

    images, labels = convnet.pixels(clean.images[:60]), torch.tensor(clean.labels[:60])
    reference = pyautoattack.AutoAttack(convnet, eps=0.004, seed=0)
    reference.apgd.n_iter = reference.apgd_targeted.n_iter = reference.fab.n_iter = reference.square.n_queries = 10
    reference.apgd_targeted.n_target_classes = reference.fab.n_target_classes = 5
    theirs = reference.run_standard_evaluation(images, labels, batch_size=60)[1] == labels
    ours = convnet(AutoAttack(convnet, max_iter=10, queries=10)(images, labels, 0.004)).argmax(1) == labels
    assert 0 < ours.sum() <= theirs.sum() < 60


def test_autoattack_finds_a_class_that_cross_entropy_overlooks():
    layer = nn.Linear(100, 3)
    layer.weight.data = torch.tensor([[0.0], [-0.01], [50]]).repeat(1, 100)
    layer.bias.data = torch.tensor([1.0, 0, -300])
    model = load_classifier(nn.Sequential(nn.Flatten(), layer), input_size=10, mean=[0.5], std=[1])
    batch = torch.full((2, 1, 10, 10), 0.5), torch.tensor([0, 0]), 0.1
    assert model(Apgd(model, max_iter=5)(*batch)).argmax(1).tolist() == [0, 0]
    assert model(AutoAttack(model, max_iter=5, queries=1)(*batch)).argmax(1).tolist() == [2, 2]


def test_square_asks_for_no_gradient(linear):
    model, images, labels, *_ = linear
    asked = []
    model.register_forward_hook(lambda _module, _inputs, logits: asked.append(logits.requires_grad))
    found = Square(model, queries=200)(images, labels, 0.05)
    assert not any(asked)
    assert (found - images).abs().max() < 0.0501
    assert (model(found).argmax(1) != labels).float().mean() > 0.75


@given(st.integers(0, 999), st.sampled_from(["linf", "l2"]), st.floats(-3, 3))
def test_the_step_to_a_plane_is_the_references(seed, norm, gap):
    from pyautoattack import fab_projections

    generator = torch.Generator().manual_seed(seed)
    point, gradient = torch.rand(1, 30, generator=generator), torch.randn(1, 30, generator=generator)
    expected = getattr(fab_projections, f"projection_{norm}")(point, gradient, (gradient * point).sum(1) - gap)
    torch.testing.assert_close(step_to_plane(point, gradient, torch.tensor([[gap]]), norm), expected, atol=3e-3, rtol=0)
