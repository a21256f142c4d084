"""A small classifier, trained here on smooth coloured stripes, with its clean set and two pair sets."""

import copy
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from torch.nn import functional as F
from typer.testing import CliRunner

from perturblab.cli import app
from perturblab.settings.detect import SampleSizes
from perturblab.vision.attacks.pairs import attack
from perturblab.vision.data.cleaning import clean_set
from perturblab.vision.data.pair_set import PairSet
from perturblab.vision.detectors.cache import ImageCache
from perturblab.vision.detectors.lookup import build_detector
from perturblab.vision.evaluation.leaderboard import Evaluation
from perturblab.vision.evaluation.samples import BenchmarkImages
from perturblab.vision.models.load import load_classifier

SIDE, CLASSES = 32, 6
NETWORK = """
from collections import OrderedDict
from torch import nn

def build():
    def stage(before, after):
        return nn.Sequential(nn.Conv2d(before, after, 3, 2, 1), nn.ReLU(inplace=True))

    stages = {"early": stage(3, 8), "middle": stage(8, 12), "late": stage(12, 16)}
    head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 6))
    return nn.Sequential(OrderedDict(**stages, head=head))
"""
DESCRIPTION = (
    "{source: 'net:build', weights: net.safetensors, input_size: 32, mean: [0.5, 0.5, 0.5], std: [0.1, 0.1, 0.1]}"
)
DETECTORS = ("score_cam_wn,draws=3", "grad_cam_ei", "plain_noise", "fmd_median", "fmd_wiener", "squeezing", "fusion")


def draw_stripes(count, seed):
    """uint8 images whose class is the direction of their stripes."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(CLASSES, size=count)
    angles = ((labels + rng.normal(0, 0.2, count)) * np.pi / CLASSES).reshape(-1, 1, 1, 1)
    y, x = np.mgrid[:SIDE, :SIDE]
    waves = np.sin(0.6 * (x * np.cos(angles) + y * np.sin(angles)) + rng.uniform(0, 7, angles.shape))
    pixels = rng.uniform(100, 150, (count, 3, 1, 1)) + rng.uniform(15, 40, angles.shape) * waves
    return pixels.round().astype(np.uint8), labels


@pytest.fixture(scope="session")
def stripes():
    return draw_stripes


@pytest.fixture(scope="session")
def model_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("模型 folder")
    scope = {}
    exec(NETWORK, scope)
    torch.manual_seed(0)
    network = scope["build"]()
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for step in range(120):
        pixels, labels = map(torch.from_numpy, draw_stripes(32, 100 + step))
        optimiser.zero_grad()
        F.cross_entropy(network((pixels / 255 - 0.5) / 0.1), labels).backward()
        optimiser.step()
    (folder / "net.py").write_text(NETWORK)
    save_file(network.state_dict(), folder / "net.safetensors")
    (folder / "model.yaml").write_text(DESCRIPTION)
    return folder / "model.yaml"


@pytest.fixture(scope="session")
def model(model_file):
    return load_classifier(str(model_file))


@pytest.fixture(scope="session")
def images():
    return torch.from_numpy(draw_stripes(6, 1)[0]) / 255


@pytest.fixture(scope="session")
def photo_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    pixels, labels = draw_stripes(160, 2)
    labels[::16] = (labels[::16] + 3) % CLASSES  # so that the model gets some wrong
    for number, image in enumerate(pixels):
        Image.fromarray(image.transpose(1, 2, 0)).save(folder / f"{number}.png")
    (folder / "labels.csv").write_text("filename,label\n" + "".join(f"{n}.png,{c}\n" for n, c in enumerate(labels)))
    return folder


@pytest.fixture(scope="session")
def work(photo_folder, model, tmp_path_factory):
    """A folder with the clean set `clean`, and the pair sets `fgsm_linf` and `bim_linf`."""
    folder = tmp_path_factory.mktemp("work")
    clean = clean_set(model, photo_folder, folder / "clean", tuning_share=0.25)
    for method in ("fgsm_linf", "bim_linf"):
        attack(model, clean, method, pairs=40, strength=8 / 255, out=folder / method)
    return folder


@pytest.fixture(scope="session")
def pairs(work):
    return PairSet(work / "bim_linf")


@pytest.fixture(scope="session")
def evaluate(model, pairs):
    def make(detector, classifier=model, cache=None, **sizes):
        sizes = SampleSizes(**{"clean_images": 80} | sizes)
        images = BenchmarkImages(classifier, pairs.clean, {"bim": pairs}, sizes, 40)
        return Evaluation(build_detector(classifier, detector), images, cache)

    return make


@pytest.fixture(scope="session")
def evaluations(evaluate):
    cache = ImageCache()
    return {name.partition(",")[0]: evaluate(name, cache=cache) for name in DETECTORS}


@pytest.fixture(scope="session")
def grey_model(model):
    """The same network, for images of one channel."""
    network = copy.deepcopy(model.network)
    network.early[0].weight = torch.nn.Parameter(network.early[0].weight.sum(1, keepdim=True))
    network.early[0].in_channels = 1
    return load_classifier(network, input_size=SIDE, mean=[0.5], std=[0.1])


@pytest.fixture
def run():
    """The command line, in this process."""
    return lambda *words: CliRunner().invoke(app, [*map(str, words), "--device", "cpu"])


@pytest.fixture
def with_example(tmp_path, monkeypatch):
    """A working folder whose plugins/ holds the documented Mahalanobis detector."""
    (tmp_path / "plugins").mkdir()
    shutil.copy(Path(__file__).parents[3] / "docs/examples/mahalanobis.py", tmp_path / "plugins")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "plugins/mahalanobis.py"
