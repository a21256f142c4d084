import json

import numpy as np
import pytest
from PIL import Image
from torch import nn

from perturblab.core.errors import InputError
from perturblab.settings.vision import ImageSettings
from perturblab.vision.data.clean_set import CleanSet
from perturblab.vision.data.cleaning import make_clean_set
from perturblab.vision.data.listing import PREDICTED, list_images
from perturblab.vision.models.classifier import Classifier
from perturblab.vision.models.preprocessing import Preprocessing

COLOURS = {"red/1.png": (200, 9, 9), "red/2.png": (9, 9, 90), "Green/1.png": (9, 200, 9), "blue/1.png": (9, 9, 200)}


def clean_set(tmp_path, colours, **options):
    for name, colour in colours.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (9, 6), colour).save(tmp_path / "in" / name)
    network = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    classifier = Classifier(network, Preprocessing((4, 4)), "brightest channel", [("red",), ("green",), ("blue",)])
    settings = ImageSettings(folder=tmp_path / "in", **options)
    return make_clean_set(list_images(settings), settings, classifier, tmp_path / "out")


def test_all_images_are_kept_with_label_and_prediction(tmp_path):
    clean = clean_set(tmp_path, COLOURS)
    rows = {
        name: (clean.labels[i], clean.predictions[i], *clean.images[i, :, 0, 0]) for i, name in enumerate(clean.names)
    }
    assert rows["red/2.png"] == (0, 2, 9, 9, 90)
    assert rows["Green/1.png"] == (1, 1, 9, 200, 9)
    assert (len(clean), clean.correct.sum(), type(clean.images)) == (4, 3, np.memmap)
    assert clean_set(tmp_path, COLOURS).fingerprint == clean.fingerprint
    assert str(tmp_path) not in (tmp_path / "out" / "clean.json").read_text()


def test_broken_files_and_copies_are_listed(tmp_path):
    (tmp_path / "in" / "red").mkdir(parents=True)
    (tmp_path / "in" / "red" / "bad.jpg").write_text("<html>")
    clean = clean_set(tmp_path, COLOURS | {"blue/2.png": COLOURS["blue/1.png"]})
    assert len(clean) == len(clean.images) == 4
    assert clean.skipped["red/bad.jpg"] == "not a readable image"
    assert sum(reason.startswith("the same image as blue/") for reason in clean.skipped.values()) == 1


def test_one_folder_that_is_no_class_means_no_labels(tmp_path):
    clean = clean_set(tmp_path, {"photos/1.png": (9, 200, 9)})
    assert (clean.labels.tolist(), clean.basis(1).labels) == ([1], PREDICTED)


def test_an_unknown_class_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match="folder 'grean' is not a class"):
        clean_set(tmp_path, {"red/1.png": (200, 9, 9), "grean/1.png": (9, 200, 9)})


def test_labels_from_one_are_refused_and_leave_no_output(tmp_path):
    (tmp_path / "table.csv").write_text("red/1.png,1\nGreen/1.png,2\n")
    with pytest.raises(InputError, match=r"table\.csv: .* 0 of 2 .* count from 1"):
        clean_set(tmp_path, COLOURS, labels=tmp_path / "table.csv")
    assert not (tmp_path / "out").exists()


def test_a_foreign_folder_is_never_replaced(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "thesis.txt").write_text("mine")
    with pytest.raises(InputError, match="not a folder that perturblab wrote"):
        clean_set(tmp_path, COLOURS)
    assert (tmp_path / "out" / "thesis.txt").read_text() == "mine"


def test_a_newer_format_is_refused(tmp_path):
    header = clean_set(tmp_path, COLOURS).folder / "clean.json"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"version": 2}))
    with pytest.raises(InputError, match="format version is 2"):
        CleanSet(header.parent)


def test_the_original_nips_labels_count_from_one(tmp_path, real_data):
    from perturblab.vision.models.load import load_classifier

    settings = ImageSettings(folder=real_data / "nips17", labels=real_data / "nips17" / "images.csv", limit=8)
    with pytest.raises(InputError, match="count from 1"):
        make_clean_set(list_images(settings), settings, load_classifier("mobilenetv2_100.ra_in1k"), tmp_path / "out")
