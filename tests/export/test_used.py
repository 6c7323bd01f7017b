from pathlib import Path

import numpy as np
import pytest

from plausi.export import calibrate
from plausi.export._examples import fingerprint
from plausi.export._used import FITTED, MOST_BYTES, refuse_used, with_used
from plausi.monitor import InputError
from plausi.monitor._file import decode, encode

OLD = decode((Path(__file__).parents[1] / "golden/v1-detector.plausi").read_bytes(), "")


def marks(start, count):
    return [fingerprint(np.array([number], "<u4").view(np.uint8)) for number in range(start, start + count)]


def saved(contents):
    return decode(encode(contents), "")


@pytest.mark.parametrize(("fitted", "given"), [(8, 2), (1000, 2), (3000, 5), (40_000, 60)])
def test_a_few_of_the_fitted_images_are_refused_and_new_ones_are_not(fitted, given):
    contents = saved(with_used(OLD, "fit", marks(0, fitted)))
    with pytest.raises(InputError, match="fitted on about 100% of the images of test"):
        refuse_used(contents, marks(0, given), "test.npz")
    for count in [given] * 50 + [20_000]:
        refuse_used(contents, marks(fitted, count), "test.npz")
        fitted += count
    assert len(encode(contents)) - len(encode(OLD)) < MOST_BYTES + 64


def test_fitted_images_among_new_ones_are_refused():
    contents = with_used(OLD, "fit", marks(0, 25_000))
    with pytest.raises(InputError, match=r"about (\d|1\d)% of"):
        refuse_used(contents, marks(24_000, 10_000), "test.npz")


def test_a_role_is_refused_only_where_it_counts_and_until_it_is_replaced():
    contents = saved(with_used(with_used(OLD, "fit", marks(0, 100)), "calibration", marks(100, 100)))
    refuse_used(contents, marks(100, 100), "held-out", FITTED)
    with pytest.raises(InputError, match="calibrated on"):
        refuse_used(contents, marks(100, 100), "held-out")
    contents = with_used(contents, "calibration", marks(200, 100))
    refuse_used(contents, marks(100, 100), "held-out")
    with pytest.raises(InputError, match="fitted on"):
        refuse_used(contents, marks(0, 100), "train")


def test_a_monitor_without_the_record_says_that_it_cannot_tell(toy, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    with caplog.at_level("INFO", "plausi"):
        calibrate(toy.model, toy.monitor, toy.save("test.npz", 90, seed=7))
    assert "cannot tell whether test.npz is new" in caplog.text
