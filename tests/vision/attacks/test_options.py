"""The options that attacks share, and the standard suite, on a small network for digits and on one for colour."""

import copy
import io

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.fft import dctn
from sklearn.datasets import load_digits
from torch import nn

import perturblab as pl
from perturblab.core.errors import InputError
from perturblab.settings.attacks import STANDARD
from perturblab.vision.attacks.attacker import NotApplicableError
from perturblab.vision.attacks.robustness import WORST, robust_accuracy
from perturblab.vision.data.cleaning import clean_set
from perturblab.vision.data.png_export import export_png

GRADIENT_ATTACKS = ["bim_linf,strength=0.1", "pgd_l2,strength=2", "apgd,strength=0.1", "cw_l2,strength=9"]


@pytest.fixture(scope="module")
def digits():
    """scikit-learn's digits at 16 pixels: a trained network, and a clean set that it has not seen."""
    pixels, labels = map(torch.tensor, load_digits(return_X_y=True))
    images = nn.functional.interpolate(pixels.float().view(-1, 1, 8, 8) / 16, 16, mode="bilinear")
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(1, 8, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(392, 10))
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for rows in torch.randint(100, len(images), (150, 64)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(images[rows]), labels[rows]).backward()
        optimiser.step()
    model = pl.load_classifier(network, input_size=16, mean=[0], std=[1])
    return model, clean_set(model, images[:100], labels=labels[:100], tuning_share=0)


def changes(pairs):
    return pairs.adversarial() - pairs.originals()


def test_a_one_channel_model_is_attacked_in_its_one_channel(digits, tmp_path):
    model, clean = digits
    pairs = pl.attack(model, clean, "fgsm_linf", pairs=10, strength=0.2, eight_bit=True)
    assert pairs.adversarial().shape == (10, 1, 16, 16)
    assert pairs.norms["l1"].max() <= 256 * 0.2
    export_png(pairs, tmp_path)
    assert Image.open(next((tmp_path / "adversarial").iterdir())).mode == "L"
    again = clean_set(model, tmp_path / "adversarial")
    assert np.array_equal(again.images[np.argsort(again.names)] / np.float32(255), pairs.adversarial())


@pytest.mark.parametrize("family", STANDARD)
def test_every_family_of_the_suite_fools_a_digits_network_as_files(digits, family, tmp_path):
    model, clean = digits
    if "grey" in family or "transfer" in family:
        with pytest.raises(NotApplicableError):
            pl.attack(model, clean, f"standard/{family}")
        return
    pairs = pl.attack(model, clean, f"standard/{family}", pairs=10)
    assert export_png(pairs, tmp_path) == 10
    files = np.stack([Image.open(path) for path in sorted((tmp_path / "adversarial").iterdir())])
    assert np.all(model.network(torch.tensor(files[:, None]) / 255).argmax(1).numpy() != pairs.labels)
    assert ("was raised" in pairs.note) == (pairs.strength > pairs._header["attack"]["strength"])


@pytest.mark.parametrize("method", [*GRADIENT_ATTACKS, "square,strength=0.2,queries=100"])
def test_targets_do_not_follow_the_nearest_class(convnet, clean, method):
    pairs = pl.attack(convnet, clean, method, pairs=30, targeted=True, confidence=0.5)
    top = convnet.logits(pairs.adversarial()).topk(2).values
    assert (top[:, 0] - top[:, 1]).min() > 0.5
    runners_up = np.argsort(clean.logits[pairs.clean_indices])[:, -2]
    assert np.mean(pairs.adversarial_labels == runners_up) < 0.5
    assert len(pairs) == 30 > 0.6 * pairs.attempted


@pytest.mark.parametrize("method", GRADIENT_ATTACKS)
def test_grey_and_low_frequency_changes(convnet, clean, method):
    def high_share(pairs):
        energy = dctn(changes(pairs), axes=(2, 3), norm="ortho") ** 2
        return 1 - energy[..., :8, :8].sum() / energy.sum()

    grey = pl.attack(convnet, clean, method, pairs=10, grey=True)
    unclipped = ((grey.adversarial() > 0) & (grey.adversarial() < 1)).all(1)
    assert np.ptp(changes(grey), axis=1)[unclipped].max() < 1e-6
    smooth = pl.attack(convnet, clean, method, pairs=10, low_frequency=True)
    assert high_share(smooth) < 0.2 < 0.5 < high_share(grey)
    assert len(grey) == len(smooth) == 10


def test_averaging_makes_examples_survive_a_shift(digits):
    def survival(**options):
        pairs = pl.attack(*digits, "bim_linf", pairs=40, strength=0.12, **options)
        shifted = [np.roll(pairs.adversarial(), shift, axis) for shift in (1, -1) for axis in (2, 3)]
        logits = digits[0].logits(np.concatenate(shifted))
        return nn.functional.cross_entropy(logits, torch.tensor(pairs.labels).repeat(4))

    assert survival(eot=8) > 1.1 * survival()


def test_jpeg_examples_are_what_a_jpeg_file_reads_as(digits):
    pairs = pl.attack(*digits, "bim_linf", pairs=10, strength=0.15, jpeg=50)
    assert pairs.eight_bit

    def loss_in_saving(images):
        errors = []
        for pixels in np.rint(images[:, 0] * 255).astype(np.uint8):
            Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=50)
            errors.append(np.abs(np.array(Image.open(file), int) - pixels).mean())
        return np.mean(errors)

    plain = pl.attack(*digits, "bim_linf", pairs=10, strength=0.15, eight_bit=True)
    assert loss_in_saving(pairs.adversarial()) < 0.4 * loss_in_saving(plain.adversarial())


def test_transfer_takes_no_gradient_of_the_model(digits):
    model, clean = copy.deepcopy(digits[0]), digits[1]
    smaller = nn.Sequential(nn.Upsample(16, mode="bilinear"), nn.Conv2d(3, 1, 1, bias=False), model.network)
    nn.init.constant_(smaller[1].weight, 1 / 3)
    surrogates = [pl.load_classifier(smaller, input_size=side, mean=[0] * 3, std=[1] * 3) for side in (8, 12)]
    asked = []
    model.register_forward_hook(lambda _module, _inputs, logits: asked.append(logits.requires_grad))
    pairs = pl.attack(model, clean, "apgd", pairs=20, strength=0.2, max_iter=5, surrogates=surrogates)
    assert len(pairs) == 20 > 0.7 * pairs.attempted
    assert not any(asked)
    with pytest.raises(NotApplicableError, match="another model"):
        pl.attack(model, clean, "apgd", strength=0.2, surrogates=[model])


def test_a_patch_is_one_square_of_the_tuned_area(convnet, clean):
    pairs = pl.attack(convnet, clean, "patch", pairs=10, eight_bit=True)
    for changed, share in zip(changes(pairs).any(1), pairs.norms["l0"], strict=True):
        assert np.ptp(np.argwhere(changed), axis=0).max() + 1 <= (256 * pairs.strength) ** 0.5
        assert share == changed.mean()


def test_robust_accuracy_of_a_linear_model_follows_its_margins():
    torch.manual_seed(0)
    layer, images = nn.Linear(16, 2), torch.randint(90, 160, (60, 1, 4, 4), dtype=torch.uint8)
    model = pl.load_classifier(nn.Sequential(nn.Flatten(), layer), input_size=4, mean=[0.5], std=[0.01])
    logits = model.logits(images)
    labels = torch.cat([logits.argmin(1)[:6], logits.argmax(1)[6:]])
    distances = (logits.diff().abs()[6:, 0] / (layer.weight.diff(dim=0).abs().sum() / 0.01)).detach()
    attacks = ["bim_linf,max_iter=1,eps_step=0.004", "cw_linf", "apgd,max_iter=3"]
    rows = robust_accuracy(model, images, ["8/255", "2/255", 4 / 255], attacks, labels=labels, name="m")
    curves = {
        name: [row.values["robust_accuracy"] for row in rows if row.key["attack"] == name] for name in [*attacks, WORST]
    }
    assert curves[WORST] == [(distances > levels / 255).sum().item() / 60 for levels in (0, 2, 4, 8)]
    assert curves[WORST][0] == 0.9 > curves[attacks[0]][-1] > curves[WORST][-1]
    assert curves["cw_linf"] == pytest.approx(curves[WORST], abs=0.05)
    assert (rows[1].key["strength"], rows[1].basis.samples) == ("2/255", 60)
    with pytest.raises(InputError, match="cw_l2 is not an linf attack"):
        robust_accuracy(model, images, [0.1], ["cw_l2"])
