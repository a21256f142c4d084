import numpy as np
import pytest
import torch
from PIL import Image

from perturblab.core.errors import InputError
from perturblab.vision.attacks.importing import import_pairs
from perturblab.vision.data.pair_set import PairSet


@pytest.fixture(scope="module")
def examples(convnet, clean):
    """Clean images, FGSM's examples made by hand, and which of them fool the model."""
    images = (torch.tensor(clean.images[:70]) / 255).requires_grad_()
    labels = torch.tensor(clean.labels[:70])
    torch.nn.functional.cross_entropy(convnet.network(images), labels).backward()
    adversarial = (images + 2 / 255 * images.grad.sign()).clamp(0, 1).detach()
    fooled = (convnet.network(adversarial).argmax(1) != labels).numpy()
    assert 10 < fooled.sum() < 65
    return images.detach(), adversarial, fooled


def test_arrays_in_files(convnet, examples, tmp_path):
    images, adversarial, fooled = examples
    np.savez(tmp_path / "clean.npz", x=(255 * images).round().byte().permute(0, 2, 3, 1).numpy())
    torch.save(adversarial, tmp_path / "adversarial.pt")
    import_pairs(convnet, tmp_path / "clean.npz", tmp_path / "adversarial.pt", tmp_path / "out", name="theirs")
    pairs = PairSet(tmp_path / "out")
    rows = list(map(int, pairs.names))
    assert sorted(rows) == np.flatnonzero(fooled).tolist()
    np.testing.assert_allclose(pairs.adversarial(), adversarial[rows], atol=1e-6)
    assert (pairs.name, pairs.eight_bit, pairs.attempted, pairs.strength) == (
        "theirs",
        True,
        70,
        pytest.approx(2 / 255, 1e-4),
    )
    assert pairs.note == f"{70 - fooled.sum()} examples do not fool the model."


def test_floats_are_kept_without_loss(convnet, examples):
    images, adversarial, _ = examples
    between = torch.lerp(images, adversarial, 0.4)
    pairs = import_pairs(convnet, images, between, norm="l2")
    assert np.array_equal(pairs.adversarial(), between[list(map(int, pairs.names))])
    assert not pairs.eight_bit


def test_folders_are_matched_by_name(convnet, examples, tmp_path):
    images, adversarial, fooled = examples
    for side, batch, suffix in (("clean", images, "bmp"), ("adversarial", adversarial[:60], "png")):
        (tmp_path / side).mkdir()
        for row, pixels in enumerate((255 * batch).round().byte().permute(0, 2, 3, 1).numpy()):
            Image.fromarray(pixels).save(tmp_path / side / f"v1.{row}.{suffix}")
    pairs = import_pairs(convnet, tmp_path / "clean", tmp_path / "adversarial")
    assert set(pairs.names) == {f"v1.{row}.bmp" for row in np.flatnonzero(fooled[:60])}
    assert "10 clean images have no example" in pairs.note


def test_mistakes_are_named_and_replace_nothing(convnet, examples, tmp_path):
    images, adversarial, _ = examples
    made = import_pairs(convnet, images, adversarial, tmp_path / "out")
    np.save(tmp_path / "objects.npy", np.array([{}]))
    for wrong, message in [
        (adversarial.flip(0), "nearer to another image"),
        (adversarial[1:], "70 clean images and 69"),
        (images, "none of the 70 examples"),
        (255 * adversarial, r"floats in \[0, 1\]"),
        (adversarial[..., 1:], r"shaped \(N, 3, 16, 16\)"),
        (tmp_path / "objects.npy", "not a plain array"),
        (tmp_path, "two folders or two arrays"),
    ]:
        with pytest.raises(InputError, match=message):
            import_pairs(convnet, images, wrong, tmp_path / "out")
    assert PairSet(tmp_path / "out").fingerprint == made.fingerprint
