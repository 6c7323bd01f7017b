"""The track rules' conformance vectors, for Python and C. What is due follows from docs/tracks.md alone.

A frame is a letter:

    a, b   accepted as class 0 or 1          x   rejected             f   the model fails
    t      a box of class 2, whose label is that of class 0           o   a box that cannot be judged
    u      a box of class 3, which has no label                       n   a box that holds NaN

A track is its class if it is confirmed, and else "." for pending, "r" for rejected or "u" for unmonitored.
"""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from c_driver import CHOSEN, PROGRAMS, TARGETS, in_node
from made_up_detectors import changed, made_up
from monitors import loaded, random_contents
from toy import GOLDEN

from plausi.monitor import Guard, Tracker
from plausi.monitor._format.codes import NO_CLASS
from plausi.monitor._format.contents import Linear
from plausi.monitor._format.knowledge import Knowledge

# The frames, and then the track under "steady" and under "changing".
FOR_BOTH = [
    ("aaaa", "..00", "..00"),
    ("aabaaa", ".....0", ".....0"),
    ("aaabbbbbb", "..0.....1", "..0..1111"),
    ("a" * 12 + "b" * 11, ".." + "0" * 10 + "." * 7 + "rrr1", ".." + "0" * 10 + ".." + "1" * 9),
    ("axaxaxa", "......0", "......."),
    ("aaaxxxxxa", "..00000..", "..000...."),
    ("aaaaaxxxxxa", "..0000000.0", "..00000..rr"),
    ("xxxxxxxxxxaaa", ".........rrr0", ".........rrr0"),
    ("aaafaaa", "..0...0", "..0...0"),
    ("xxxxxxxxxxfx", ".........r..", ".........r.."),
]
FOR_BOXES = [
    ("atata", "..020", "..020"),
    ("aaaooo", "..000.", "..000."),
    ("aaanaaa", "..0...0", "..0...0"),
    ("aaauaaa", "..0u..0", "..0u..0"),
    ("aaaaux", "..00u.", "..00u."),
    ("u" * 10 + "x", "u" * 10 + "r", "u" * 10 + "r"),
]


@pytest.fixture(scope="module", params=CHOSEN)
def node(request, tmp_path_factory):
    return TARGETS[request.param].build(tmp_path_factory.mktemp("node"), PROGRAMS / "node.c", kind="detector")


@cache
def classifier():
    """A monitor whose features are its two attribute values, and the tensors of each letter."""
    knowledge = Knowledge((0, 1), ("a", "b"), ("sign",), (("a", "b"),), ((0,), (1,)))
    identity = Linear(np.eye(2, dtype=np.float32), np.ones(2, np.float32), np.zeros(2, np.float32))
    contents = random_contents(score="distance", classes=2, sizes=(2,), width=2)
    monitor = loaded(contents, knowledge=knowledge, autoencoder=identity, order=(0, 1), threshold=0.5)
    a, b, nan = np.float32([[1, 0], [0, 1], [np.nan, 0]])
    return monitor, {"a": ([a, a], None), "b": ([b, b], None), "x": ([a, b], None), "f": ([a, nan], None)}


@cache
def detector():
    """A monitor that goes by the confidence alone, and the maps and the box of each letter."""
    monitor = made_up(SimpleNamespace(monitor=GOLDEN / "v1-detector.plausi"), "float")
    knowledge = Knowledge((0, 1, 2, 3), tuple("abtu"), ("kind",), (tuple("abtu"),), ((0,), (1,), (2,), (3,)))
    odds = np.float32([np.eye(14)[2] * -100] * 2)
    monitor = changed(monitor, knowledge=knowledge, label_of=(0, 1, 0, NO_CLASS), odds=odds)
    maps = [np.ones(tap.shape, np.float32) for tap in monitor.taps]
    frames = {letter: (maps, (8, 8, 16, 16, 0.9, class_id)) for class_id, letter in enumerate("abtu")}
    frames |= {"x": (maps, (8, 8, 16, 16, 0.1, 0)), "o": (maps, (8, 8, 0, 16, 0.9, 0))}
    return monitor, frames | {"n": (maps, (np.nan, 8, 16, 16, 0.9, 0)), "f": ([maps[0], maps[1] * 0], frames["a"][1])}


def letter_of(state, class_id):
    assert class_id == 3 if state == "unmonitored" else (class_id is None) == (state != "confirmed")
    return {"pending": ".", "confirmed": str(class_id), "rejected": "r", "unmonitored": "u"}[state]


def in_python(kind, letters):
    monitor, frames = kind()
    verdicts = {
        letter: Guard(monitor).boxes([box[:4]], [box[4]], [box[5]], *tensors)[0] if box else monitor.check(*tensors)
        for letter, (tensors, box) in frames.items()
    }

    def track(rule):
        tracker = Tracker(track_rule=rule)
        tracks = (tracker.update(1, verdicts[letter], stamp=at / 30) for at, letter in enumerate(letters))
        return "".join(letter_of(track.state, track.class_id) for track in tracks)

    return track("steady"), track("changing")


def in_c(node, kind, letters):
    monitor, frames = kind()
    _, results = in_node(node, monitor._bytes, [frames[letter] for letter in letters])
    return tuple("".join(letter_of(*tracks[rule]) for _, tracks in results) for rule in ("steady", "changing"))


@pytest.mark.parametrize(
    ("kind", "letters", "steady", "changing"),
    [*((classifier, *vector) for vector in FOR_BOTH), *((detector, *vector) for vector in FOR_BOTH + FOR_BOXES)],
)
def test_both_conform(node, kind, letters, steady, changing):
    assert in_python(kind, letters) == (steady, changing)
    assert in_c(node, kind, letters) == (steady, changing)


@pytest.mark.parametrize("kind", [classifier, detector])
def test_c_follows_python_through_a_long_random_drive(node, kind):
    random, alphabet = np.random.default_rng(0), list(kind()[1])
    usual = np.array([0.03 if letter in "fn" else 0.5 for letter in alphabet])
    letters = "".join("".join(random.choice(alphabet, 15, p=random.dirichlet(usual))) for _ in range(300))
    due = in_python(kind, letters)
    assert all(set(track) >= set(".01r") for track in due)
    assert in_c(node, kind, letters) == due
