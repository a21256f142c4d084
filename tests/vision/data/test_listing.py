import os
import sys

import numpy as np
import pytest
from scipy.io import savemat

from perturblab.core.errors import InputError
from perturblab.settings.vision import ImageSettings
from perturblab.vision.data.listing import PREDICTED, ImageList, list_images


def listed(folder, names, table=None, **settings):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    if table is not None:
        (folder / "Labels.CSV").write_bytes(table if isinstance(table, bytes) else table.encode())
    return list_images(ImageSettings(folder=folder, **settings))


def labels(images):
    return {entry.name: entry.label for entry in images.entries}


@pytest.mark.parametrize(
    "table",
    [
        "filename,label\n1.jpg,2\n猫 2.PNG,1\n",
        "1.jpg,2\n猫 2.PNG,1",
        "1.jpg,2\n猫\u00a0２.PNG,1",
        "\ufeffMy photos\r\n\r\nLabel;File Name;;\r\n2;1.JPG;;\r\n;;;\r\n1;猫 2.png;;\r\n",
        "id\tcamera\tTrue Label\n1\tx\t2\n猫 2\ty\t1\n",
        'path, class\n"C:\\photos\\images\\1.jpg", 2\n./images/猫 2.PNG, 1\n',
        ",file,label\n0,1.jpg,2\n1,猫 2.PNG,1\n",
        "1.jpg 2\n猫 2.PNG   1\n",
        "文件名,来源,标签\n1.jpg,网络,2\n猫 2.PNG,相机,1\n".encode("gbk"),
        "file\tlabel\r\n1.jpg\t2\r\n猫 2.PNG\t1\r\n".encode("utf-16"),
    ],
)
def test_label_tables_as_people_save_them(tmp_path, table):
    images = listed(tmp_path, ["images/1.jpg", "images/猫 2.PNG"], table)
    assert labels(images) == {"images/1.jpg": "2", "images/猫 2.PNG": "1"}
    assert not images.skipped


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("a/x.jpg,1\n\na/x.jpg,2\n", r":3: a/x.jpg is '2' here and '1' on line 1"),
        ("a/x.jpg,1\nx.jpg,1\n", r":2: 'x.jpg' could be a/x.jpg or b/x.jpg"),
        ("file,p,q\na/x.jpg,1,2\n", "cannot tell which column"),
        ("file,label\nother.jpg,1\n", "no row names an image"),
        ("file,label\na/x.jpg,\n", "has no labels"),
        ("", "no row names an image"),
    ],
)
def test_ambiguous_tables_are_refused(tmp_path, table, message):
    with pytest.raises(InputError, match=message):
        listed(tmp_path, ["a/x.jpg", "b/x.jpg"], table)


def test_missing_files_and_labels_are_listed(tmp_path):
    images = listed(tmp_path, ["a.jpg", "b.jpg"], "file,label\ngone.jpg,1\na.jpg,2\n")
    assert labels(images) == {"a.jpg": "2"}
    assert images.skipped == {"gone.jpg": "on line 2 of Labels.CSV, but not in the folder", "b.jpg": "has no label"}


def test_class_folders_below_a_shared_parent(tmp_path):
    names = ["val/cat/images/1.jpg", "val/dog/1.jpg"]
    assert labels(listed(tmp_path, names)) == dict(zip(names, ["cat", "dog"], strict=True))
    assert listed(tmp_path, names, labelled=False).label_source == PREDICTED


def test_ilsvrc_with_the_kaggle_solution(tmp_path):
    (tmp_path / "LOC_val_solution.csv").write_text(
        "ImageId,PredictionString\nILSVRC2012_val_00000002,n09193705 4 9 7 8\n"
    )
    images = listed(tmp_path, ["val/ILSVRC2012_val_00000002.JPEG"])
    assert list(labels(images).values()) == ["n09193705 4 9 7 8"]


def test_ilsvrc_with_the_development_kit(tmp_path):
    kit = tmp_path / "ILSVRC2012_devkit_t12" / "data"
    kit.mkdir(parents=True)
    (kit / "ILSVRC2012_validation_ground_truth.txt").write_text("2\n1\n")
    names = [f"val/ILSVRC2012_val_0000000{number}.JPEG" for number in (1, 2)]
    with pytest.raises(InputError, match=r"meta\.mat"):
        listed(tmp_path, names)
    synsets = np.array([(1, "n02119789"), (2, "n02100735")], [("ILSVRC2012_ID", object), ("WNID", object)])
    savemat(kit / "meta.mat", {"synsets": synsets[:, None]})
    assert labels(listed(tmp_path, names)) == dict(zip(names, ["n02100735", "n02119789"], strict=True))


def test_the_sample_is_seeded_and_keeps_its_share_apart(tmp_path):
    images = listed(tmp_path, [f"{number}.jpg" for number in range(50)], limit=20)
    assert (len(images.entries), sum(entry.tuning for entry in images.entries)) == (20, 4)
    assert images == listed(tmp_path, [], limit=20) != list_images(ImageSettings(folder=tmp_path, limit=20), seed=1)
    images.save(tmp_path / "out")
    assert ImageList.load(tmp_path / "out") == images


def test_crops_of_a_demo_photo_stay_on_one_side():
    entries = list_images(ImageSettings()).entries
    assert len(entries) == 120
    assert len({(entry.name, entry.photo, entry.tuning) for entry in entries}) == 20


def test_missing_and_empty_folders(tmp_path):
    with pytest.raises(InputError, match="no such folder"):
        listed(tmp_path / "absent", [])
    with pytest.raises(InputError, match="no image files"):
        listed(tmp_path, ["notes.txt"])


@pytest.mark.parametrize("row", ["{name}.jpg {label}", "{name} {label}", "{label} {name}.jpg"])
def test_names_and_labels_may_both_hold_spaces(tmp_path, row):
    expected = {"a": "sea lion", "a b": "fox", "my third photo": "little blue heron"}
    table = "\n".join(row.format(name=name, label=label) for name, label in expected.items())
    found = labels(listed(tmp_path, [f"{name}.jpg" for name in expected], table))
    assert found == {f"{name}.jpg": label for name, label in expected.items()}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep file names as text")
def test_file_names_in_gbk(tmp_path):
    names = [os.fsdecode(name.encode("gbk")) for name in ("海豹/照片.jpg", "狐狸/照片.jpg")]
    listed(tmp_path / "in", names).save(tmp_path / "out")
    images = ImageList.load(tmp_path / "out")
    assert labels(images) == {"海豹/照片.jpg": "海豹", "狐狸/照片.jpg": "狐狸"}
    assert all(entry.path(tmp_path / "in").is_file() for entry in images.entries)


def test_linked_class_folders_are_followed_and_broken_ones_listed(tmp_path):
    listed(tmp_path / "disk", ["one/1.jpg", "two/1.jpg"])
    (tmp_path / "in").mkdir()
    for name, target in (("cat", "one"), ("dog", "two"), ("fox", "unplugged")):
        (tmp_path / "in" / name).symlink_to(tmp_path / "disk" / target)
    images = listed(tmp_path / "in", [])
    assert (labels(images), images.skipped) == ({"cat/1.jpg": "cat", "dog/1.jpg": "dog"}, {"fox": "a link to nothing"})
