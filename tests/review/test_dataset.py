import json

import numpy as np
import pytest
from toy_logs import GOLDEN, drive, scripted

from plausi.data._dataset import open_dataset


def saved(path, run, *marks):
    fields = [dict(zip(["run", "sequence", "mark", "true_class"], [run, *mark], strict=True)) for mark in marks]
    path.write_text(json.dumps({"plausi_marks": 1, "marks": fields}))
    return path


def test_marks_label_all_crops_of_their_signs_as_data_with_tracks(tmp_path, plausi):
    frames = drive()
    run = scripted(tmp_path / "log", frames)[0].name.split("-")[2]
    first = [(1, "false_reject", 2), (4, "correct_reject", None), (12, "correct_reject", 5), (9, "correct_accept", 3)]
    files = saved(tmp_path / "a.json", run, *first, (99, "new_sign", None)), tmp_path / "b.json"
    saved(files[1], run, (2, "new_sign", None), (15, "missed_error", 1))
    marks = [argument for file in files for argument in ("--marks", file)]
    status, out, err = plausi("log", "dataset", tmp_path / "log", *marks, "-o", tmp_path / "data")
    assert (status, "14 images of 4 signs" in out) == (0, True)
    assert "1 mark on verdicts that are not in these logs" in err
    assert "1 sign marked as wrong with no true class" in err
    data = open_dataset(tmp_path / "data/labels.csv")
    assert [int(label) for label in data.labels] == [-1] * 4 + [3] * 3 + [5] + [1] * 6
    assert sorted(np.unique(data.tracks, return_counts=True)[1]) == [1, 3, 4, 6]
    np.testing.assert_array_equal(list(data.read()), [frame[0] for frame in frames[:4] + frames[9:19]])
    assert plausi("log", "dataset", tmp_path / "log", *marks, "-o", tmp_path / "data").status == 2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("class,severity", "not a file of marks"),
        ("[1]", "not a file of marks"),
        ('{"plausi_marks": 1, "marks": [{"run": "a", "sequence": "1", "mark": "new_sign"}]}', "not a file of marks"),
        ('{"plausi_marks": 2}', "upgrade"),
        ('{"plausi_marks": 1, "marks": []}', "no mark gives a stored crop a class"),
    ],
)
def test_unusable_marks_are_refused_and_nothing_is_written(tmp_path, plausi, text, words):
    (tmp_path / "marks.json").write_text(text)
    status, _, err = plausi("log", "dataset", GOLDEN, "--marks", tmp_path / "marks.json", "-o", tmp_path / "data")
    assert (status, words in err, (tmp_path / "data").exists()) == (2, True, False)
