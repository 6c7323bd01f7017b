import io

import numpy as np
import pytest
from PIL import Image

from plausi.data._images import read_image
from plausi.monitor._format.errors import InputError

RGB = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
GREY = RGB[:, :, 0]


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    file.seek(0)
    return file


@pytest.mark.parametrize(
    ("mode", "kind"), [("RGB", "PNG"), ("RGB", "PPM"), ("RGB", "BMP"), ("RGBA", "PNG"), ("CMYK", "TIFF")]
)
def test_colour_images_give_their_rgb_pixels(mode, kind):
    pixels = read_image(encoded(Image.fromarray(RGB).convert(mode), kind))
    assert pixels.dtype == np.uint8
    np.testing.assert_array_equal(pixels, RGB)


@pytest.mark.filterwarnings("error")
def test_a_palette_with_transparency_gives_its_colours():
    image = Image.fromarray(np.arange(24, dtype=np.uint8).reshape(4, 6))
    image.putpalette(RGB.tobytes())
    np.testing.assert_array_equal(read_image(encoded(image, "PNG", transparency=bytes(range(24)))), RGB)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
@pytest.mark.parametrize("grey", [GREY, GREY.astype(np.uint16) * 257], ids=["8-bit", "16-bit"])
def test_grey_is_scaled_and_repeated(grey, kind):
    np.testing.assert_array_equal(read_image(encoded(Image.fromarray(grey), kind)), np.dstack([GREY] * 3))


def test_a_deep_pgm_is_scaled_by_its_stated_maximum():
    file = io.BytesIO(b"P5 3 1 4095 " + np.array([0, 2048, 4095], ">u2").tobytes())
    assert read_image(file)[0, :, 0].tolist() == [0, 128, 255]


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "JPEG"])
def test_exif_rotation_is_applied_once(kind):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown a quarter turn clockwise
    stored = read_image(encoded(Image.fromarray(RGB), kind))
    np.testing.assert_array_equal(read_image(encoded(Image.fromarray(RGB), kind, exif=exif)), np.rot90(stored, -1))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [b"8000 8001", b"10000 10000", b"60000 60000"])
def test_too_many_pixels_are_refused_from_the_header_alone(size):
    with pytest.raises(InputError, match="more than 64 megapixels"):
        read_image(io.BytesIO(b"P6 " + size + b" 255 "))


def test_the_pixel_limit_itself_reaches_the_decoder():
    with pytest.raises(InputError, match="damaged"):
        read_image(io.BytesIO(b"P5 8000 8000 255 "))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a readable image"),
        (b"<html>404</html>", "not a readable image"),
        (encoded(Image.fromarray(RGB), "PNG").read()[:70], "damaged"),
        (encoded(Image.fromarray(GREY.astype(np.float32)), "TIFF").read(), "float or 32-bit"),
        (None, "No such file"),
    ],
    ids=["empty", "text", "cut", "float", "missing"],
)
def test_an_unusable_file_is_named_with_its_cause(tmp_path, content, message):
    path = tmp_path / "sign.png"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InputError, match=rf"sign\.png.*{message}"):
        read_image(path)
