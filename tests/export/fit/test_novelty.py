"""What a monitor says about things that it has never met, with no labels of them."""

from pathlib import Path

import numpy as np
import pytest
from monitors import loaded, random_contents, random_frame, with_fields

import plausi.bench
from plausi.export import export
from plausi.export._crops.augment.outliers import altered
from plausi.export._crops.fit.head import with_outputs, without_added_outputs
from plausi.export._crops.fit.novelty import _values_in_the_middle
from plausi.export._examples import Sample
from plausi.export._fitting.linear import as_int8, linear
from plausi.export._knowledge.sheet import read_knowledge
from plausi.monitor import attach

REFERENCE = Path(plausi.bench.__file__).parent / "reference"


def test_added_outputs_leave_the_score_alone_and_can_be_taken_off():
    contents, random = random_contents(), np.random.default_rng(0)

    def widened(head, count, last):
        return with_outputs(head, as_int8(linear(random.normal(size=(len(head.projection.weights), count)))), last)

    novel = [widened(head, 1, last=True) for head in contents.rule.fusion.heads]
    adapted = [widened(head, 3, last=False) for head in novel]
    plain, wide = loaded(contents), loaded(contents, fusion=contents.rule.fusion._replace(heads=tuple(adapted)))
    for frame in (random_frame(contents, random) for _ in range(10)):
        assert wide.check(*frame).score == pytest.approx(plain.check(*frame).score, abs=1e-5)
    for head, due in zip(adapted, novel, strict=True):
        np.testing.assert_equal(head.projection.weights[:, -1], due.projection.weights[:, -1])
        np.testing.assert_equal(without_added_outputs(head, keep_last=True), due)


def test_reshaping_fills_the_corners_that_a_disc_leaves_empty():
    disc = np.uint8(255 * (np.hypot(*np.mgrid[-16:16, -16:16] + 0.5) < 13))[..., None].repeat(3, axis=2)
    corners = np.ix_([5, 26], [5, 26])
    plain, reshaped = (
        np.mean([sample.image[corners].mean() > 128 for sample in altered([Sample(disc, 0)], 60, reshape)])
        for reshape in (False, True)
    )
    assert plain < 0.2
    assert reshaped > 0.6


def test_only_values_that_a_new_middle_destroys_can_give_way():
    knowledge, labels = read_knowledge("gtsrb"), np.arange(43)
    readings = knowledge.prototypes()
    readings[:, knowledge.offsets[3] :] = 0
    names = np.array(
        [
            f"{group} {value}"
            for group, values in zip(knowledge.groups, knowledge.values, strict=True)
            for value in values
        ]
    )
    found = set(names[_values_in_the_middle(knowledge, readings, labels)])
    assert {"pictogram deer", "pictogram none", "number 30"} <= found
    assert not found & {"shape round", "colour red", "crossed out yes", "pictogram number", "number none"}


@pytest.mark.slow
def test_an_export_sees_another_shape_in_a_square(toy):
    data = dict(zip(["images", "labels", "tracks"], toy.images(360), strict=True))
    monitor, random = export(toy.model, data, knowledge=toy.knowledge), np.random.default_rng(1)
    squares = np.tile(random.uniform(30, 110, (60, 1, 1, 1)), (1, toy.SIDE, toy.SIDE, 3))
    squares[:, 1:-1, 1:-1] = 30 + random.uniform(90, 220, (60, 1, 1, 1)) * np.eye(3)[0]
    squares = np.uint8(np.clip(squares + random.normal(0, 12, squares.shape), 0, 255))
    with attach(toy.model, monitor) as classifier:
        novel, known = ([classifier(image) for image in images] for images in (squares, toy.images(120, seed=2)[0]))
    assert np.mean([verdict.attributes["shape"] == "other" for verdict in novel]) > 0.6
    assert np.mean([verdict.attributes["shape"] == "other" for verdict in known]) < 0.05
    blind = loaded(with_fields(monitor._contents, fusion=monitor._contents.rule.fusion._replace(novelty=None)))
    with attach(toy.model, blind) as classifier:
        assert [classifier(image).score for image in squares] == [verdict.score for verdict in novel]


@pytest.mark.slow
def test_the_reference_monitor_tells_the_truth_about_belgian_signs(real):
    data = np.load(real / "data/field/belgium.npz")
    unknown = data["labels"] < 0
    kinds = data["source_class"][unknown]
    with attach(REFERENCE / "signs.onnx", REFERENCE / "signs.plausi") as classifier:
        verdicts = [classifier(image) for image in data["images"][unknown]]
    shapes = np.array([v.attributes["shape"] if v.clarity["shape"] >= 0.3 else "other" for v in verdicts])
    assert np.mean(shapes[np.isin(kinds, [*range(44, 53), 54, 55, 56, 57, 59])] != "other") < 0.15
    assert np.mean(shapes[np.isin(kinds, [20, 23, 24, 26, 27, 29, 30, 33, 38, 39])] == "round") > 0.85
    assert np.mean(["that fits" in verdict.explain() for verdict in verdicts if not verdict]) < 0.3
