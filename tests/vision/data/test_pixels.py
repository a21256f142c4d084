import io
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from perturblab.core.errors import InputError
from perturblab.vision.data.pixels import find_images, read_image


def palette():
    image = Image.new("P", (4, 4), 1)
    image.putpalette([0, 0, 0, 10, 20, 30])
    return image


@pytest.mark.parametrize(
    ("name", "image", "colour"),
    [
        ("grey.png", Image.new("L", (4, 4), 90), (90, 90, 90)),
        ("cmyk.JPG", Image.new("CMYK", (4, 4), (255, 0, 0, 0)), (0, 255, 255)),
        ("clear.png", Image.new("RGBA", (4, 4), (9, 9, 9, 0)), (255, 255, 255)),
        ("half.png", Image.new("LA", (4, 4), (0, 128)), (127, 127, 127)),
        ("deep.png", Image.fromarray(np.full((4, 4), 100 * 257, np.uint16)), (100, 100, 100)),
        ("deep.TIFF", Image.fromarray(np.full((4, 4), 200 * 257, np.uint16)), (200, 200, 200)),
        ("float.tif", Image.new("F", (4, 4), 0.2), (51, 51, 51)),
        ("integer.tif", Image.new("I", (4, 4), 90), (90, 90, 90)),
        ("narrow.tif", Image.fromarray(np.full((4, 4), 90, np.uint16)), (90, 90, 90)),
        ("levels.tif", Image.new("F", (4, 4), 90), (90, 90, 90)),
        ("bits.tif", Image.new("1", (4, 4), 1), (255, 255, 255)),
        ("new.avif", Image.new("RGB", (4, 4), "white"), (255, 255, 255)),
        ("palette.gif", palette(), (10, 20, 30)),
    ],
)
def test_colour_modes(tmp_path, name, image, colour):
    image.save(tmp_path / name)
    assert find_images(tmp_path) == [tmp_path / name]
    assert read_image(tmp_path / name).getpixel((1, 1)) == colour


def test_exif_rotation(tmp_path):
    upright = np.random.default_rng(0).integers(0, 256, (3, 5, 3), np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / "a.png", exif=exif)
    assert np.array_equal(read_image(tmp_path / "a.png"), upright)


def test_broken_files_raise_one_error(tmp_path):
    Image.effect_noise((64, 64), 50).save(tmp_path / "cut.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:900])
    (tmp_path / "text.png").write_text("not found")
    (tmp_path / "empty.png").touch()
    Image.new("L", (5000, 1)).save(tmp_path / "line.png")
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=f"{path.name}: not a readable image"):
            read_image(path)


def test_hidden_files_and_link_loops_are_passed_over(tmp_path):
    for name in ("a/1.jpg", "a/._1.jpg", ".cache/2.jpg", "__MACOSX/1.jpg", "a/notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert find_images(tmp_path) == [tmp_path / "a/1.jpg"]


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("scale", [1, 257])
def test_sixteen_bit_colour(tmp_path, suffix, scale):
    cv2.imwrite(str(path := tmp_path / f"a.{suffix}"), np.full((4, 4, 3), (30, 90, 200), np.uint16) * scale)
    assert read_image(path).getpixel((1, 1)) == (200, 90, 30)


def test_twelve_bits_are_read_where_declared_and_otherwise_not_guessed(tmp_path):
    image = Image.fromarray(np.full((4, 4), 819, np.uint16))
    image.save(tmp_path / "declared.tif", tiffinfo={281: 4095})
    assert read_image(tmp_path / "declared.tif").getpixel((1, 1)) == (51, 51, 51)
    image.save(tmp_path / "open.tif")
    with pytest.raises(InputError, match="end at 819, which leaves open what white is"):
        read_image(tmp_path / "open.tif")


def test_no_image_is_passed_over(tmp_path):
    heic = Path(__file__).with_name("red_blue.heic")
    for name in ("phone.HEIC", "phone"):
        shutil.copy(heic, tmp_path / name)
    for name in ("download", "photo.jpg_large", "raw.NEF"):
        Image.new("RGB", (16, 8), (200, 40, 40)).save(tmp_path / name, "TIFF")
    (tmp_path / "gone").symlink_to(tmp_path / "nothing")
    (tmp_path / "README").write_text("BM is short for benchmark")
    (tmp_path / "notes").write_text("P1 and P2 are two cameras")
    found = {path.name: path for path in find_images(tmp_path)}
    for name, reason in (("gone", "a link to nothing"), ("raw.NEF", "nef images are not read")):
        with pytest.raises(InputError, match=reason):
            read_image(found.pop(name))
    assert set(found) == {"phone.HEIC", "phone", "download", "photo.jpg_large"}
    for source in (*found.values(), io.BytesIO(heic.read_bytes())):
        np.testing.assert_allclose(read_image(source).getpixel((1, 1)), (200, 40, 40), atol=6)
    (tmp_path / "cut.heic").write_bytes(heic.read_bytes()[:200])
    with pytest.raises(InputError, match="not a readable image"):
        read_image(tmp_path / "cut.heic")
