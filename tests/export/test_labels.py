import numpy as np
import pytest

from plausi.data._datasets.dataset import open_dataset
from plausi.export._crops.labels import class_indices
from plausi.monitor._format.errors import InputError
from plausi.monitor._format.knowledge import Knowledge


@pytest.fixture
def match(tmp_path):
    def match(labels, names=("stop", "Höchst 30", "no entry")):
        arrays = {} if labels is None else {"labels": labels}
        np.savez(tmp_path / "d.npz", images=np.zeros((len(labels or [0]), 1, 1, 3), np.uint8), **arrays)
        knowledge = Knowledge((1, 5, 30), names, ("g",), (("v",),), ((0,),) * 3)
        return class_indices(open_dataset(tmp_path / "d.npz"), knowledge).tolist()

    return match


@pytest.mark.parametrize(
    "labels",
    [
        [30, 1, 5, -1],
        ["00030", "1.0", "5", "-1"],
        ["No_Entry", "STOP", "ho\u0308chst  30", "Unknown"],
        ["no entry", "1", "5", "none"],
    ],
)
def test_ids_and_names_give_rows_of_the_knowledge_base(match, labels):
    assert match(labels) == [2, 0, 1, -1]


def test_a_new_subject_is_of_no_class(match):
    assert match(["New: parking", "a"], names=("a", "b")) == [-1, 0]


def test_a_class_called_unknown_is_a_class(match):
    assert match(["unknown", "none", "-1"], names=("a", "Unknown", "b")) == [1, -1, -1]


def test_names_that_are_numbers_are_told_from_ids_by_the_other_labels(match):
    speeds = ("30", "50", "70")
    assert match(["30", "50.0", "-1"], speeds) == [0, 1, -1]
    assert match(["30", "5", "unknown"], speeds) == [2, 1, -1]
    assert match([30], speeds) == [2]
    for labels in (["30"], ["30", "5", "50"]):
        with pytest.raises(InputError, match="'30' is the id of one class and the name of another"):
            match(labels, speeds)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (None, "has no labels"),
        ([1, 2], r"label 2 of .*d\.npz\[1\] is not in the knowledge base"),
        ([-2], "label -2 of"),
        (["no-entry"], "did you mean 'no entry'"),
        (["stop", ""], r"d\.npz\[1\] has no label"),
    ],
)
def test_any_other_label_is_refused_by_name(match, labels, message):
    with pytest.raises(InputError, match=message):
        match(labels)
