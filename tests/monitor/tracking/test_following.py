import subprocess
import sys

import numpy as np
import pytest

from plausi.monitor import InputError
from plausi.monitor._tracking.following import bytetrack, follow

CORNERS = np.array([[0, 0, 20, 40], [100, 0, 120, 40], [200, 0, 220, 40]])


@pytest.fixture
def trackers():
    return pytest.importorskip("trackers")


@pytest.mark.parametrize("start", [0.2, 0.8])
def test_bytetrack_starts_a_track_at_the_given_score_and_not_below(trackers, start):
    tracker = bytetrack(10, start)
    for _ in range(3):
        ids = follow(tracker, CORNERS, [start - 0.01, start + 0.01, 0.1], [0, 0, 0])
    assert ids.tolist() == [-1, 0, -1]


@pytest.mark.parametrize("name", ["ByteTrackTracker", "SORTTracker", "OCSORTTracker", "BoTSORTTracker"])
def test_each_box_keeps_its_id_in_whatever_order_it_comes(trackers, name):
    tracker, scores = getattr(trackers, name)(), np.array([0.9, 0.01, 0.95])
    assert follow(tracker, [], [], []).tolist() == []
    for _ in range(5):
        ids = follow(tracker, CORNERS, scores, [0, 0, 0])
    assert ids[1] == -1
    assert sorted(ids[[0, 2]]) == [0, 1]
    order = [1, 2, 0]
    assert follow(tracker, CORNERS[order], scores[order], [0, 0, 0]).tolist() == ids[order].tolist()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "trackers", None)
    with pytest.raises(InputError, match=r"pip install '\.\[trackers\]'"):
        bytetrack(10, 0.4)


def test_the_runtime_imports_no_tracker():
    code = "import sys, plausi.monitor; print(*{'trackers', 'supervision', 'cv2'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b""
