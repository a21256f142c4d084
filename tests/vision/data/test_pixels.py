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
