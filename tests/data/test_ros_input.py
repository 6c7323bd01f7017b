import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recordings import bgr8, boxes

from plausi.data._recordings.encodings import ImageDecoder
from plausi.data._recordings.messages import HELD, Pair, Pairing, captured
from plausi.monitor._image.prepare import Unreadable

FRAME = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)


def observations(pair):
    return captured(pair, ImageDecoder()).observations


def matched(events):
    """For events such as "i1 b1", each result as the boxes' tick and whether it has its own image."""
    matcher, pairs = Pairing(), []
    for kind, *digits in events.split():
        tick = int("".join(digits))
        pairs += matcher.add_image(bgr8(FRAME, tick)) if kind == "i" else matcher.add_boxes(boxes(tick))
    assert all(pair.image is None or pair.image.header == pair.boxes.header for pair in pairs)
    stamps = [pair.header.stamp for pair in pairs]
    return [((s.sec - 100) * 10 + s.nanosec // 10**8, p.image is not None) for s, p in zip(stamps, pairs, strict=True)]


@pytest.mark.parametrize(
    ("events", "due"),
    [
        ("i1 b1 b2 i2", [(1, True), (2, True)]),
        ("i1 i2 i3 b1 b3", [(1, True), (3, True)]),
        ("b1 b2 i2", [(1, False), (2, True)]),
        ("i2 b1", [(1, False)]),
        ("b1", []),
        ("i50 b50 i1 b1", [(50, True), (1, True)]),
        ("b99 i1 b1", [(99, False), (1, True)]),
    ],
)
def test_boxes_meet_the_image_of_their_stamp(events, due):
    assert matched(events) == due


def test_cameras_that_share_a_topic_and_a_stamp_keep_their_own_boxes():
    left, right, found = bgr8(FRAME), bgr8(FRAME), boxes(0)
    left.header.frame_id, right.header.frame_id, found.header.frame_id = "left", "right", "left"
    matcher = Pairing()
    matcher.add_image(left), matcher.add_image(right)
    assert [pair.image.header.frame_id for pair in matcher.add_boxes(found)] == ["left"]


def test_the_boxes_of_a_single_camera_may_name_another_frame():
    matcher, found = Pairing(), boxes(0)
    found.header.frame_id = "base_link"
    matcher.add_image(bgr8(FRAME))
    assert [pair.image.header.frame_id for pair in matcher.add_boxes(found)] == ["front"]


def test_only_so_many_messages_wait():
    assert matched(" ".join(f"b{tick}" for tick in range(HELD + 1))) == [(0, False)]
    assert matched(" ".join(f"i{tick}" for tick in range(HELD + 1)) + " b0 b1") == [(0, False), (1, True)]


@pytest.mark.parametrize(
    ("place", "box"),
    [
        ((10, 8, 6, 4), (7, 6, 6, 4)),
        ((10.4, 8.6, 6, 4), (7, 7, 6, 4)),
        ((0, 0, 10, 10), (0, 0, 5, 5)),
        ((29, 19, 10, 10), (24, 14, 6, 6)),
        ((0, 0, 1e308, 1e308, 1), (0, 0, 30, 20)),
        ((10, 8, 6, 4, math.pi / 2), (8, 5, 4, 6)),
    ],
)
def test_a_box_is_rounded_and_clipped_to_the_frame(place, box):
    (observation,), stamp, camera, frame, *_ = captured(Pair(bgr8(FRAME), boxes(5, ("a", *place))), ImageDecoder())
    x, y, width, height = box
    np.testing.assert_array_equal(frame.cut(), FRAME)
    assert (observation.track, stamp, camera, observation.box) == ("a", 100.5, "front", box)
    np.testing.assert_array_equal(observation.pixels, FRAME[y : y + height, x : x + width])


@pytest.mark.parametrize("place", [(-9, 5, 4, 4), (5, 40, 4, 4), (5, 5, 0, 4), (5, 5, -4, -4), (math.nan, 5, 4, 4)])
def test_a_box_without_pixels_spoils_only_itself(place):
    bad, good = observations(Pair(bgr8(FRAME), boxes(0, ("", *place), ("", 5, 5, 4, 4))))
    assert "holds no pixel" in str(bad.pixels)
    assert (good.pixels.shape, good.track) == ((4, 4, 3), None)


@given(st.tuples(*[st.floats()] * 5))
def test_no_box_raises(place):
    (observation,) = observations(Pair(bgr8(FRAME), boxes(0, ("a", *place))))
    assert isinstance(observation.pixels, Unreadable) or observation.pixels.size
