import csv
from collections import Counter
from itertools import groupby, pairwise

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from plausi.bench._demo.drawing import KNOWN, UNKNOWN, draw_sign
from plausi.bench._demo.drive import drive
from plausi.monitor._format.errors import InputError


@pytest.fixture(scope="module")
def frames():
    return drive()


def draw(name, seed=0, size=32):
    return draw_sign(name, np.random.default_rng(seed), size)


@pytest.mark.parametrize("size", [8, 33, 96])
def test_a_crop_is_rgb_bytes_of_the_size_asked_for(size):
    image = draw("stop", size=size)
    assert (image.shape, image.dtype) == ((size, size, 3), np.uint8)


def test_the_seed_decides_the_picture():
    assert np.array_equal(draw("yield", seed=1), draw("yield", seed=1))
    assert not np.array_equal(draw("yield", seed=1), draw("yield", seed=2))


def test_no_two_signs_look_the_same():
    names = [*KNOWN, *UNKNOWN]
    assert len({draw(name).tobytes() for name in names}) == len(names)


def test_a_name_that_cannot_be_drawn_is_refused_with_the_choices():
    with pytest.raises(InputError, match=r"'halt'.*stop"):
        draw("halt")


def test_the_drive_is_the_same_every_time(frames):
    for first, second in zip(frames, drive(), strict=True):
        assert np.array_equal(first.image, second.image)
        assert first[1:] == second[1:]


def test_half_the_drive_is_clean_and_the_rest_is_hard(frames):
    counts = Counter(frame.condition for frame in frames)
    assert counts == {"clean": 80, "fogged": 20, "occluded": 20, "never learnt": 40}


def test_only_signs_never_learnt_lack_a_class(frames):
    for frame in frames:
        assert (frame.label == -1) == (frame.name in UNKNOWN) == (frame.condition == "never learnt")


def test_signs_grow_at_30_hz_with_gaps_between_them(frames):
    tracks = [list(track) for _, track in groupby(frames, lambda frame: frame.track)]
    for track in tracks:
        assert np.all(np.diff([len(frame.image) for frame in track]) > 0)
        assert np.diff([frame.stamp for frame in track]) == pytest.approx(1 / 30)
    assert min(after[0].stamp - before[-1].stamp for before, after in pairwise(tracks)) > 2


def test_names_and_classes_are_those_of_gtsrb(real):
    with (real / "data/gtsrb/knowledge.csv").open(encoding="utf-8") as file:
        classes = {row["name"]: int(row["class"]) for row in csv.DictReader(file)}
    assert KNOWN.items() <= classes.items()
    assert classes.keys().isdisjoint(UNKNOWN)


@pytest.mark.parametrize("model", ["cnn.onnx", "mobile.onnx"])
def test_a_classifier_of_photographs_errs_only_on_hard_frames(real, frames, model):
    session = onnxruntime.InferenceSession(str(real / "models" / model))

    def classify(image):
        pixels = np.float32(Image.fromarray(image).resize((32, 32), Image.Resampling.BILINEAR))
        batch = pixels.transpose(2, 0, 1)[None] / 255
        return session.run(None, {session.get_inputs()[0].name: batch})[0].argmax()

    assert {name: classify(draw(name, size=48)) for name in KNOWN} == KNOWN
    erring = {frame.condition for frame in frames if classify(frame.image) != frame.label}
    assert erring == {"fogged", "occluded", "never learnt"}
