import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from perturblab.settings.vision import ImageSettings
from perturblab.vision.data.cleaning import make_clean_set
from perturblab.vision.data.listing import list_images
from perturblab.vision.models.classifier import Classifier
from perturblab.vision.models.preprocessing import Preprocessing


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """200 unlabelled 16-pixel images, some of whose values are black or white."""
    folder = tmp_path_factory.mktemp("photos")
    for number, pixels in enumerate(np.random.default_rng(0).integers(-20, 276, (200, 16, 16, 3))):
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{number}.png")
    return folder


@pytest.fixture(scope="session")
def convnet():
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 8, 3, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(392, 6)]
    network = nn.Sequential(*layers, nn.BatchNorm1d(6, momentum=1.0))
    network[1].momentum = 1.0
    network(torch.rand(200, 3, 16, 16))
    return Classifier(network, Preprocessing((16, 16)))


@pytest.fixture(scope="session")
def clean(photos, convnet, tmp_path_factory):
    settings = ImageSettings(folder=photos, tuning_share=0.3)
    return make_clean_set(list_images(settings), settings, convnet, tmp_path_factory.mktemp("clean"))
