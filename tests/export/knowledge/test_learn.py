from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from plausi.export._crops.fit.features import Block
from plausi.export._crops.knowledge.extend import filled
from plausi.export._crops.knowledge.learn import Survey, directions, learn_attributes, summarise
from plausi.export._knowledge.sheet import ClassRow, Sheet, as_csv, read_knowledge
from plausi.monitor._format.knowledge import Knowledge


def classes(count, name="class {}"):
    return Knowledge(tuple(range(count)), tuple(map(name.format, range(count))), (), (), ((),) * count)


def survey_of(looks, images=10):
    count = len(looks)
    return Survey(directions(np.array(looks, float)), np.zeros((count, count)), np.broadcast_to(images, count))


def families(count, size):
    """Class i looks like the others of the family i % count."""
    rng = np.random.default_rng(0)
    return survey_of(np.tile(rng.normal(size=(count, 64)), (size, 1)) + 0.2 * rng.normal(size=(count * size, 64)))


def members(knowledge, group):
    column = np.array(knowledge.choices)[:, group]
    return [np.flatnonzero(column == value).tolist() for value in range(len(knowledge.values[group]))]


def test_groups_go_from_the_families_to_the_classes_and_are_named_after_members():
    learned = learn_attributes(classes(12), families(4, 3))
    assert learned.groups == ("learned 1", "learned 2")
    assert members(learned, 0) == [[0, 4, 8], [1, 5, 9], [2, 6, 10], [3, 7, 11]]
    for name, rows in zip(learned.values[0], members(learned, 0), strict=True):
        assert name in {f"like class {row} and 2 more" for row in rows}
    assert learned.values[1] == tuple(f"like class {row}" for row in range(12))


@pytest.mark.parametrize(("rival", "expected"), [(1, [[0, 1], [2, 3, 4]]), (2, [[0, 2], [1, 3, 4]])])
def test_confusions_decide_between_equal_looks(rival, expected):
    found = survey_of(np.eye(5))
    found.rivalry[0, rival] = found.rivalry[3, 4] = found.rivalry[3 - rival, 3] = found.rivalry[3 - rival, 4] = 1
    assert members(learn_attributes(classes(5), found), 0) == expected


@pytest.mark.parametrize("count", [2, 3, 65, 300])
@pytest.mark.parametrize("kind", ["random", "equal", "without images"])
def test_every_class_gets_its_own_prototype_and_the_file_reads_back(tmp_path, count, kind):
    looks = np.ones((count, 16)) if kind == "equal" else np.random.default_rng(0).normal(size=(count, 16))
    images = np.arange(count) < (2 if kind == "without images" else count)
    learned = learn_attributes(classes(count, "Größe " * 8 + "{}"), survey_of(looks * images[:, None], images * 5))
    assert len(set(learned.choices)) == count
    (tmp_path / "k.csv").write_bytes(as_csv(learned))
    assert read_knowledge(tmp_path / "k.csv") == learned


def test_many_classes_share_few_values():
    assert learn_attributes(classes(1000), families(100, 10)).offsets[-1] < 250


def test_written_groups_are_kept_and_a_complete_knowledge_base_gains_nothing():
    choices = tuple((row % 4,) for row in range(12))
    written = replace(classes(12), groups=("learned 1",), values=(tuple("abcd"),), choices=choices)
    extended = learn_attributes(written, families(4, 3))
    assert extended.groups == ("learned 1", "learned 2")
    assert (extended.values[0], members(extended, 0)) == (written.values[0], members(written, 0))
    assert learn_attributes(extended, families(4, 3)) == extended


def test_an_empty_cell_is_copied_from_a_lookalike_only_where_lookalikes_agree():
    cells = [(("round", "square")[row % 2], f"{row}0") for row in range(7)] + [("", "")]
    rows = tuple(ClassRow(row + 2, str(row), f"sign {row}", values) for row, values in enumerate(cells))
    whole = filled(Sheet(Path(), ("shape", "number"), rows), families(2, 4))
    assert [row.values for row in whole.rows] == [*cells[:7], ("square", "like sign 7")]
    assert [row.notes for row in whole.rows] == [("",)] * 7 + [("filled in by plausi: shape, number",)]


def test_a_survey_follows_the_models_class_order_and_counts_near_misses():
    order, labels = np.array([2, 0, 1]), np.array([0, 0, 1])
    logits = np.array([[5, 1, 0], [0, 2, 1], [1, 0, 10]], np.float32)
    features = np.array([[1, 0], [3, 0], [0, 1]], np.float32)
    found = summarise([Block(labels, labels * 0, logits.argmax(axis=1), logits, [features])], order)
    assert found.images.tolist() == [2, 1, 0]
    assert found.rivalry == pytest.approx(np.array([[0, 0.25, 0.5], [0, 0, 0.1], [0, 0, 0]]))
    assert found.looks * 2**0.5 == pytest.approx(np.array([[1, -1], [-1, 1], [0, 0]]))


def test_names_that_a_spreadsheet_would_change_stay_text(tmp_path):
    names = ("=1+1", "-stop", "@a", "1/2", "007", "TRUE", "'=b", "30", 'a, "b"; c')
    learned = learn_attributes(replace(classes(9), names=names), families(3, 3))
    (tmp_path / "k.csv").write_bytes(as_csv(learned))
    written = [line.split(",")[1] for line in (tmp_path / "k.csv").read_text().splitlines()[1:9]]
    assert written == ["'=1+1", "'-stop", "'@a", "'1/2", "'007", "'TRUE", "''=b", "30"]
    assert read_knowledge(tmp_path / "k.csv") == learned
