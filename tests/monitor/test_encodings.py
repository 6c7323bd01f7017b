import array

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recordings import compressed, padded, raw

from plausi.data._recordings.encodings import decode
from plausi.monitor import InputError

HEIGHT, WIDTH = 6, 10
# The shape of the data, and OpenCV's conversion as the oracle.
ENCODINGS = {
    "rgb8": ((HEIGHT, WIDTH, 3), None),
    "bgr8": ((HEIGHT, WIDTH, 3), cv2.COLOR_BGR2RGB),
    "rgba8": ((HEIGHT, WIDTH, 4), cv2.COLOR_RGBA2RGB),
    "bgra8": ((HEIGHT, WIDTH, 4), cv2.COLOR_BGRA2RGB),
    "mono8": ((HEIGHT, WIDTH), cv2.COLOR_GRAY2RGB),
    "uyvy": ((HEIGHT, WIDTH, 2), cv2.COLOR_YUV2RGB_UYVY),
    "yuv422": ((HEIGHT, WIDTH, 2), cv2.COLOR_YUV2RGB_UYVY),
    "yuyv": ((HEIGHT, WIDTH, 2), cv2.COLOR_YUV2RGB_YUY2),
    "yuv422_yuy2": ((HEIGHT, WIDTH, 2), cv2.COLOR_YUV2RGB_YUY2),
    "NV12": ((HEIGHT * 3 // 2, WIDTH), cv2.COLOR_YUV2RGB_NV12),
}


def noise(shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def whole(message):
    return decode(message).region(slice(None), slice(None))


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
    np.testing.assert_allclose(pixels.astype(int), due, atol=int(encoding[0] in "uyN"))
    np.testing.assert_array_equal(decode(message).region(slice(1, 4), slice(3, 8)), pixels[1:4, 3:8])


def test_the_last_row_needs_no_padding():
    pixels = noise((2, 2, 3))
    np.testing.assert_array_equal(whole(raw(padded(pixels, 2).ravel()[:-2], 2, 2, "rgb8", 8)), pixels)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (raw(noise(16), 4, 4, "bayer_rggb8", 4), "'bayer_rggb8' is not supported"),
        (raw(noise(48), 4, 4, "8UC3", 12), "'8UC3' is not supported"),
        (raw(noise(47), 4, 4, "rgb8", 12), "47 bytes"),
        (raw(noise(48), 4, 4, "rgb8", 11), "step of 11"),
        (raw(noise(49), 4, 4, "rgb8", 0), "49 bytes"),
        (raw(noise(0), 0, 4, "rgb8", 12), "4 x 0"),
        (raw(noise(9), 8001, 8000, "mono8", 0), "64,000,000 pixels"),
        (raw(noise(24), 4, 3, "yuyv", 6), "even size"),
        (raw(noise(24), 3, 4, "nv12", 4), "even size"),
        (raw(noise(32), 4, 4, "nv12", 4), "32 bytes"),
        (compressed(b"", "jpeg"), "'jpeg' image is not a readable"),
        (compressed(cv2.imencode(".jpg", noise((40, 40, 3)))[1].tobytes()[:900], "jpeg"), "damaged"),
        (compressed(b"x", "16UC1; compressedDepth png"), "compressedDepth png' is not supported"),
        (compressed(b"x", "bayer_rggb8; png compressed "), "bayer_rggb8"),
    ],
)
def test_a_malformed_image_is_refused_with_its_cause(message, cause):
    with pytest.raises(InputError, match=cause):
        decode(message)


@pytest.mark.parametrize(
    ("format", "order"), [("png", -1), ("rgb8; png compressed bgr8", -1), ("rgb8; png compressed rgb8", 1)]
)
def test_a_compressed_image_has_the_colours_that_its_format_names(format, order):
    pixels = noise((5, 7, 3))
    data = cv2.imencode(".png", pixels[..., ::order])[1].tobytes()
    np.testing.assert_array_equal(whole(compressed(data, format)), pixels)


@given(st.sampled_from(list(ENCODINGS)), *[st.sampled_from([0, 1, 2, 4, 8, 2**32 - 1])] * 3, st.integers(0, 300))
def test_any_sizes_give_pixels_or_a_refusal(encoding, height, width, step, size):
    try:
        pixels = whole(raw(noise(size), height, width, encoding, step))
    except InputError:
        return
    assert pixels.shape == (height, width, 3)
