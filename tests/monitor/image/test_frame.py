import numpy as np
import pytest

from plausi.monitor._format.errors import InputError
from plausi.monitor._image.frame import Frame, cut, pixel_sample

cv2 = pytest.importorskip("cv2")

WIDTH, HEIGHT = 70, 48
# The shape in which OpenCV takes each format, and its name for the conversion.
FORMATS = {
    "bgr": ((HEIGHT, WIDTH, 3), "BGR2RGB"),
    "rgba": ((HEIGHT, WIDTH, 4), "RGBA2RGB"),
    "bgra": ((HEIGHT, WIDTH, 4), "BGRA2RGB"),
    "grey": ((HEIGHT, WIDTH), "GRAY2RGB"),
    "nv12": ((HEIGHT * 3 // 2, WIDTH), "YUV2RGB_NV12"),
    "nv21": ((HEIGHT * 3 // 2, WIDTH), "YUV2RGB_NV21"),
    "yuyv": ((HEIGHT, WIDTH, 2), "YUV2RGB_YUYV"),
    "uyvy": ((HEIGHT, WIDTH, 2), "YUV2RGB_UYVY"),
}


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


@pytest.mark.parametrize("padding", [0, 10])
@pytest.mark.parametrize("format", FORMATS)
def test_a_box_has_the_pixels_that_opencv_makes_of_the_whole_frame(format, padding):
    shape, conversion = FORMATS[format]
    rgb = cv2.cvtColor(noise(*shape), getattr(cv2, f"COLOR_{conversion}"))
    rows = np.pad(noise(*shape).reshape(shape[0], -1), ((0, 0), (0, padding)))
    frame = Frame(rows.tobytes(), format.upper(), WIDTH, HEIGHT, stride=rows.shape[1] if padding else None)
    np.testing.assert_array_equal(frame.cut(), rgb)
    for x, y, wide, tall in np.random.default_rng(1).integers((0, 0, 1, 1), (WIDTH, HEIGHT, 50, 50), (60, 4)):
        np.testing.assert_array_equal(frame.cut((x, y, wide, tall)), rgb[y : y + tall, x : x + wide])
    np.testing.assert_array_equal(cut(frame, [(1, 3, 9, 8)], bgr=True)[0], rgb[3:11, 1:10, ::-1])


def padded_planes(format, rows, stride):
    """Gives OpenCV's form of a planar frame, the same frame with spare rows and columns, and its offsets."""
    tight = noise(HEIGHT * 3 // 2, WIDTH)
    chroma = tight[HEIGHT:].reshape(2, HEIGHT // 2, -1) if format == "i420" else [tight[HEIGHT:]]
    planes = [(tight[:HEIGHT], rows, stride), *((plane, rows // 2, stride // len(chroma)) for plane in chroma)]
    parts = [
        np.pad(plane, ((0, tall - len(plane)), (0, wide - plane.shape[1]))).ravel() for plane, tall, wide in planes
    ]
    return tight, np.concatenate(parts), np.cumsum([part.size for part in parts[:-1]])


@pytest.mark.parametrize(("rows", "stride"), [(HEIGHT, WIDTH), (HEIGHT, 96), (HEIGHT + 8, 96)])
@pytest.mark.parametrize("format", ["nv12", "nv21", "i420"])
def test_padded_planes_are_found_by_their_offsets_and_never_guessed(format, rows, stride):
    tight, buffer, offsets = padded_planes(format, rows, stride)
    rgb = cv2.cvtColor(tight, getattr(cv2, f"COLOR_YUV2RGB_{format.upper()}"))
    frame = Frame(buffer.reshape(-1, stride), format, WIDTH, HEIGHT, stride, offsets=offsets)
    for box in (0, 0, WIDTH, HEIGHT), (3, 5, 9, 8), (33, 1, 37, 47):
        np.testing.assert_array_equal(frame._copy().cut(box), cut(rgb, [box])[0])
    if rows == HEIGHT:
        np.testing.assert_array_equal(Frame(buffer, format, WIDTH, HEIGHT, stride).cut(), rgb)
    else:
        with pytest.raises(InputError, match="give the planes' offsets"):
            Frame(buffer, format, WIDTH, HEIGHT, stride)


@pytest.mark.parametrize(
    ("format", "keywords", "cause"),
    [
        ("nv12", {"offsets": [15]}, "the second plane begins"),
        ("nv12", {"offsets": [25]}, "32 bytes"),
        ("nv12", {"offsets": [16.0]}, "offset is 16.0"),
        ("i420", {"offsets": [16]}, "U and V each begin"),
        ("i420", {"offsets": [16, 19]}, "U and V each begin"),
        ("i420", {"offsets": [29, 16]}, "32 bytes"),
        ("yuyv", {"offsets": [16]}, "only one plane"),
        ("yuyv", {"colours": "srgb"}, "give one of bt601"),
    ],
)
def test_offsets_that_overlap_or_leave_the_buffer_are_refused(format, keywords, cause):
    with pytest.raises(InputError, match=cause):
        Frame(bytes(32), format, 4, 4, **keywords)


@pytest.mark.parametrize("colours", ["bt601", "bt709", "bt601-full", "BT709-full"])
def test_each_standard_gives_the_colours_that_ffmpeg_gives(colours):
    av = pytest.importorskip("av")
    standard, is_full = {"bt601": "ITU601", "bt709": "ITU709"}[colours[:5].lower()], colours.endswith("full")
    for y, u, v in np.random.default_rng(0).integers(16, 236, (40, 3)):
        flat = np.repeat(np.uint8([y, u, v]), [256, 64, 64]).reshape(24, 16)
        source = av.VideoFrame.from_ndarray(flat, format="yuv420p")
        due = source.to_ndarray(format="rgb24", src_colorspace=standard, src_color_range="JPEG" if is_full else "MPEG")
        np.testing.assert_allclose(Frame(flat, "YUV420", 16, 16, colours=colours).cut(), due.astype(int), atol=3)


def test_a_box_is_rounded_and_clipped():
    image = noise(HEIGHT, WIDTH, 3)
    for given in image, Frame(image, "rgb", WIDTH, HEIGHT):
        np.testing.assert_array_equal(cut(given, [(-5, 40.4, 15.6, 100)])[0], image[40:, :11])
    np.testing.assert_array_equal(cut(image, [(7.6, 2, 0.3, 2)])[0], image[2:4, 7:8])
    assert image.flags.writeable


@pytest.mark.parametrize("box", [(80, 0, 5, 5), (9, 9, -5, 5), (5, 5, 0, 4), (0, 0, np.nan, 5), (1, 2), None])
def test_a_bad_box_spoils_only_its_own_crop(box):
    bad, good = cut(noise(HEIGHT, WIDTH), [box, (0, 0, 4, 3)])
    assert "give x, y, width and height" in bad.problem
    assert good.shape == (3, 4)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((bytes(24), "p010", 4, 4), "give one of rgb"),
        ((bytes(30), "i420", 4, 4, 5), "give an even one"),
        ((bytes(23), "nv12", 4, 4), "23 bytes with a stride of 4"),
        ((bytes(28), "nv12", 4, 4, 4), "28 bytes"),
        ((bytes(64), "rgb", 4, 4), "check the format, the size and the stride"),
        ((bytes(64), "rgb", 4, 4, 11), "stride of 11"),
        ((bytes(24), "yuyv", 3, 4), "even size"),
        ((bytes(16), "grey", 4.0, 4), "width is 4.0"),
        ((bytes(16), "grey", 8001, 8000), "at most 64,000,000"),
        ((np.zeros(16, np.uint16), "grey", 4, 4), "holds uint16"),
        (("text", "grey", 2, 2), "is a str"),
    ],
)
def test_a_buffer_that_does_not_fit_is_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Frame(*arguments)


@pytest.mark.parametrize(
    ("shape", "arguments"),
    [
        ((48, 70, 3), ("rgb", 48, 70)),
        ((48, 70), ("grey", 48, 70)),
        ((3, 48, 70), ("rgb", 70, 48)),
        ((48, 70, 3), ("grey", 210, 48)),
        ((48, 72, 4), ("rgb", 72, 48, 288)),
        ((48, 70, 3), ("rgb", 35, 24, 105)),
        ((72, 70), ("nv12", 48, 70)),
        ((48, 70, 2), ("yuyv", 48, 70)),
    ],
)
def test_a_size_that_contradicts_the_arrays_shape_is_refused(shape, arguments):
    for buffer in noise(*shape), memoryview(noise(*shape)):
        with pytest.raises(InputError, match=r"an array of shape \(.*\) is not a"):
            Frame(buffer, *arguments)


@pytest.mark.parametrize(
    ("format", "stride", "shapes"),
    [
        ("rgb", None, [(1, -1), (-1, 3), (48, 210), (48, 70, 3), (1, 48, 70, 3)]),
        ("rgb", 240, [(48, 240), (48, 80, 3)]),
        ("yuyv", None, [(48, 140), (48, 70, 2), (48, 35, 4)]),
        ("nv12", 80, [(72, 80), (72, 80, 1)]),
    ],
)
def test_an_array_may_be_flat_or_have_the_frames_rows(format, stride, shapes):
    flat = noise(*shapes[-1]).ravel()
    for shape in shapes:
        cuts = [Frame(buffer, format, WIDTH, HEIGHT, stride).cut() for buffer in (flat, flat.reshape(shape))]
        np.testing.assert_array_equal(*cuts)


def test_a_glance_tells_a_new_frame_from_a_repeated_one():
    first = noise(HEIGHT * 3 // 2, WIDTH)
    seen = [pixel_sample(Frame(data, "nv12", WIDTH, HEIGHT)) for data in (first, first.copy(), first + 1)]
    assert seen[0] == seen[1] != seen[2]
    assert pixel_sample(None) is None
