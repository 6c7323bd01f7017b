import numpy as np
import pytest

from plausi.data._datasets.dataset import open_dataset
from plausi.monitor._format.errors import InputError

IMAGES = np.random.default_rng(0).integers(0, 256, (3, 40, 50, 3), np.uint8)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.npz"


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_images_labels_and_tracks_come_back_as_stored(path, save):
    save(path, images=IMAGES, labels=np.int16([4, -1, 0]), tracks=np.int32([90, 7, 90]), other=[1])
    dataset = open_dataset(path)
    assert (len(dataset), dataset.labels, dataset.tracks.tolist()) == (3, (4, -1, 0), [90, 7, 90])
    assert dataset.tracks.dtype == np.int64
    assert dataset.source(2) == f"{path}[2]"
    np.testing.assert_array_equal(list(dataset.read()), IMAGES)
    np.testing.assert_array_equal(list(dataset.read([0, 2])), IMAGES[[0, 2]])
    assert list(dataset.read([])) == []


def test_two_readers_do_not_disturb_each_other(path):
    np.savez(path, images=IMAGES)
    dataset = open_dataset(path)
    assert (dataset.labels, dataset.tracks) == (None, None)
    pairs = list(zip(dataset.read([0, 1]), dataset.read([1, 2]), strict=True))
    np.testing.assert_array_equal(pairs, IMAGES[[[0, 1], [1, 2]]])


@pytest.mark.parametrize(
    ("stored", "labels"),
    [([[1.0], [2.0], [1.0]], (1, 2, 1)), (["a", "ü", "a"], ("a", "ü", "a")), ([b"a", b"b", b"a"], ("a", "b", "a"))],
)
def test_labels_and_tracks_may_be_whole_floats_or_text(path, stored, labels):
    np.savez(path, images=IMAGES, labels=stored, tracks=stored)
    dataset = open_dataset(path)
    assert dataset.labels == labels
    assert dataset.tracks[0] == dataset.tracks[2] != dataset.tracks[1]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": IMAGES}, "holds 'x' but no 'images'"),
        ({"images": IMAGES / 255}, "is float64"),
        ({"images": IMAGES.transpose(0, 3, 1, 2)}, r"\(3, 3, 40, 50\); store uint8 \(N, H, W, 3\)"),
        ({"images": IMAGES[:0]}, "is empty"),
        ({"images": np.asfortranarray(IMAGES)}, "Fortran order"),
        ({"images": IMAGES, "labels": [1, 2]}, r"'labels' is int64 \(2,\)"),
        ({"images": IMAGES, "labels": np.eye(3)}, "one integer or string for each image"),
        ({"images": IMAGES, "labels": np.array([1, 2, None])}, "'labels' is object"),
        ({"images": IMAGES, "labels": [1, 2.5, 3]}, r"labels\[1\] is 2.5"),
        ({"images": IMAGES, "tracks": [1, 2, np.nan]}, r"tracks\[2\] is nan"),
    ],
)
def test_arrays_of_another_form_are_refused_by_name(path, arrays, message):
    np.savez(path, **arrays)
    with pytest.raises(InputError, match=message):
        open_dataset(path)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_damage_is_refused_before_any_image_is_used(path, save):
    save(path, images=IMAGES)
    whole = path.read_bytes()
    for content in (b"", whole[:-30], whole[:15_000] + bytes([whole[15_000] ^ 1]) + whole[15_001:]):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"damaged or not an \.npz"):
            open_dataset(path)


def test_a_track_pattern_is_refused_since_there_are_no_names(path):
    np.savez(path, images=IMAGES)
    with pytest.raises(InputError, match="no file names"):
        open_dataset(path, r"\d+")
