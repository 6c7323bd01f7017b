import array

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recordings import compressed, padded, raw

from plausi.data._recordings.encodings import ImageDecoder
from plausi.monitor import InputError

HEIGHT, WIDTH = 6, 10
# The shape of the data, and OpenCV's conversion as the oracle.
ENCODINGS = {
    "rgb8": ((HEIGHT, WIDTH, 3), None),
    "bgr8": ((HEIGHT, WIDTH, 3), cv2.COLOR_BGR2RGB),
    "rgba8": ((HEIGHT, WIDTH, 4), cv2.COLOR_RGBA2RGB),
    "bgra8": ((HEIGHT, WIDTH, 4), cv2.COLOR_BGRA2RGB),
    "mono8": ((HEIGHT, WIDTH), cv2.COLOR_GRAY2RGB),
    "8UC1": ((HEIGHT, WIDTH), cv2.COLOR_GRAY2RGB),
    # As cv_bridge maps them: OpenCV names a pattern after its second row.
    "bayer_rggb8": ((HEIGHT, WIDTH), cv2.COLOR_BayerBG2RGB),
    "bayer_bggr8": ((HEIGHT, WIDTH), cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg8": ((HEIGHT, WIDTH), cv2.COLOR_BayerGR2RGB),
    "bayer_grbg8": ((HEIGHT, WIDTH), cv2.COLOR_BayerGB2RGB),
    "nv21": ((HEIGHT * 3 // 2, WIDTH), cv2.COLOR_YUV2RGB_NV21),
    "uyvy": ((HEIGHT, WIDTH, 2), cv2.COLOR_YUV2RGB_UYVY),
    "yuv422": ((HEIGHT, WIDTH, 2), cv2.COLOR_YUV2RGB_UYVY),
    "yuyv": ((HEIGHT, WIDTH, 2), cv2.COLOR_YUV2RGB_YUY2),
    "yuv422_yuy2": ((HEIGHT, WIDTH, 2), cv2.COLOR_YUV2RGB_YUY2),
    "NV12": ((HEIGHT * 3 // 2, WIDTH), cv2.COLOR_YUV2RGB_NV12),
}


def noise(shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def whole(message, channels=None):
    return ImageDecoder(channels)(message)._region(slice(None), slice(None))


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(("padding", "has_step"), [(0, True), (7, True), (0, False), (4, False)])
def test_pixels_are_opencvs(encoding, padding, has_step):
    shape, conversion = ENCODINGS[encoding]
    data = noise(shape)
    rows = padded(data, padding)
    message = raw(rows, HEIGHT, WIDTH, encoding, rows.shape[1] * has_step)
    message.data = array.array("B", rows.tobytes())  # as rclpy has it
    pixels, due = whole(message), data if conversion is None else cv2.cvtColor(data, conversion)
    assert pixels.dtype == np.uint8
    np.testing.assert_array_equal(pixels, due)
    np.testing.assert_array_equal(ImageDecoder()(message)._region(slice(1, 4), slice(3, 8)), pixels[1:4, 3:8])


def test_the_last_row_needs_no_padding():
    pixels = noise((2, 2, 3))
    np.testing.assert_array_equal(whole(raw(padded(pixels, 2).ravel()[:-2], 2, 2, "rgb8", 8)), pixels)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (raw(noise(32), 4, 4, "16UC1", 8), "'16UC1' is not supported"),
        (raw(noise(48), 4, 4, "8UC3", 12), "'8UC3' does not name its channel order: give --channels"),
        (raw(noise(4), 2, 2, "bayer_rggb8", 2), "needs 3 x 3"),
        (raw(noise(16), 4, 4, "mono16", 4), "4 x 4 mono16 image is malformed"),
        (raw(noise(47), 4, 4, "rgb8", 12), "47 bytes"),
        (raw(noise(48), 4, 4, "rgb8", 11), "stride of 11"),
        (raw(noise(49), 4, 4, "rgb8", 0), "49 bytes"),
        (raw(noise(0), 0, 4, "rgb8", 12), "4 x 0"),
        (raw(noise(9), 8001, 8000, "mono8", 0), "64,000,000 pixels"),
        (raw(noise(24), 4, 3, "yuyv", 6), "even size"),
        (raw(noise(24), 3, 4, "nv12", 4), "even size"),
        (raw(noise(32), 4, 4, "nv12", 4), "32 bytes"),
        (compressed(b"", "jpeg"), "'jpeg' image is not a readable"),
        (compressed(cv2.imencode(".jpg", noise((40, 40, 3)))[1].tobytes()[:900], "jpeg"), "damaged"),
        (compressed(b"x", "16UC1; compressedDepth png"), "compressedDepth png' is not supported"),
    ],
)
def test_a_malformed_image_is_refused_with_its_cause(message, cause):
    with pytest.raises(InputError, match=cause):
        whole(message)


@pytest.mark.parametrize(("encoding", "depth"), [("8UC3", 3), ("8UC4", 4)])
def test_a_plain_array_has_the_channel_order_that_is_given(encoding, depth):
    data = noise((HEIGHT, WIDTH, depth))
    message = raw(data, HEIGHT, WIDTH, encoding, WIDTH * depth)
    np.testing.assert_array_equal(whole(message, "rgb"), data[..., :3])
    np.testing.assert_array_equal(whole(message, "bgr"), data[..., 2::-1])


@pytest.mark.parametrize(("deep", "plain"), [("mono16", "mono8"), ("bayer_grbg16", "bayer_grbg8")])
@pytest.mark.parametrize("order", "<>")
def test_16_bits_give_their_highest_8_in_either_byte_order(deep, plain, order, caplog):
    high = noise((HEIGHT, WIDTH))
    samples = (high.astype(int) * 256 + high[::-1]).astype(f"{order}u2")
    message = raw(padded(samples.view(np.uint8), 3), HEIGHT, WIDTH, deep, 2 * WIDTH + 3)
    message.is_bigendian = order == ">"
    np.testing.assert_array_equal(whole(message), whole(raw(high, HEIGHT, WIDTH, plain, WIDTH)))
    assert not caplog.records


def test_12_bit_samples_get_one_warning(caplog):
    decode, message = ImageDecoder(), raw(np.full((4, 4), 4095, "<u2").view(np.uint8), 4, 4, "mono16", 8)
    decode(message), decode(message)
    assert ["nearly black" in record.message for record in caplog.records] == [True]


@given(st.integers(0, 6), st.integers(0, 8), st.integers(1, 7), st.integers(1, 9))
def test_any_region_of_a_mosaic_is_that_of_the_whole(top, left, height, width):
    data, region = noise((7, 9)), (slice(top, top + height), slice(left, left + width))
    found = ImageDecoder()(raw(data, 7, 9, "bayer_gbrg8", 9))._region(*region)
    np.testing.assert_array_equal(found, cv2.cvtColor(data, cv2.COLOR_BayerGR2RGB)[region])


@pytest.mark.parametrize(
    ("format", "held", "channels"),
    [
        ("png", "bgr", None),
        ("png", "rgb", "rgb"),
        ("rgb8; png compressed bgr8", "bgr", None),
        ("rgb8; png compressed rgb8", "rgb", "rgb"),
        ("rgb8; png compressed rgb8", "bgr", "bgr"),
        ("tiff", "bgr", None),
        ("rgb8; tiff compressed ", "rgb", None),
        ("bgr8; tiff compressed ", "bgr", None),
    ],
)
def test_a_compressed_image_has_the_colours_of_the_publishers_array(format, held, channels):
    pixels = noise((5, 7, 3))
    data = cv2.imencode(".png" if "png" in format else ".tiff", pixels if held == "rgb" else pixels[..., ::-1])[1]
    np.testing.assert_array_equal(whole(compressed(data.tobytes(), format), channels), pixels)


def test_a_format_that_is_used_for_both_channel_orders_is_not_guessed():
    data = cv2.imencode(".png", noise((5, 7, 3)))[1].tobytes()
    with pytest.raises(InputError, match="give --channels bgr if"):
        whole(compressed(data, "rgb8; png compressed rgb8"), None)


def test_a_compressed_mosaic_gets_its_colours():
    mosaic = noise((HEIGHT, WIDTH))
    message = compressed(cv2.imencode(".png", mosaic)[1].tobytes(), "bayer_rggb8; png compressed ")
    np.testing.assert_array_equal(whole(message), cv2.cvtColor(mosaic, cv2.COLOR_BayerBG2RGB))


@given(st.sampled_from(list(ENCODINGS)), *[st.sampled_from([0, 1, 2, 4, 8, 2**32 - 1])] * 3, st.integers(0, 300))
def test_any_sizes_give_pixels_or_a_refusal(encoding, height, width, step, size):
    try:
        pixels = whole(raw(noise(size), height, width, encoding, step))
    except InputError:
        return
    assert pixels.shape == (height, width, 3)
