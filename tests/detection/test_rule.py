"""The kernel and the C runtime against the formulas of docs/format.md, on made-up monitors of every kind."""

import struct
import zlib
from itertools import cycle, pairwise, product

import numpy as np
import pytest
from detection_c import in_c
from made_up_detectors import (
    MAPS,
    SIGHTS,
    by_the_formulas,
    changed,
    frames_for,
    judged,
    made_up,
    made_up_visibility,
    planes_of,
    spoiled,
    through,
    with_probability,
)
from scipy import special
from toy_detector import scene

from plausi.export._fitting.linear import linear
from plausi.monitor import Guard, InputError, Monitor
from plausi.monitor._boxes.contents import Label
from plausi.monitor._boxes.judge import Maps, describe, whole_view
from plausi.monitor._boxes.section import TAGS
from plausi.monitor._file import encode
from plausi.monitor._format.codes import NO_CLASS
from plausi.monitor._format.fields import join_sections, split_sections

REASONS = {"ok", "background", "other_class", "low_confidence", "implausible_size", "unmonitored"}


@pytest.mark.parametrize("kind", MAPS)
def test_the_kernel_follows_the_formulas(golden, kind):
    monitor, reasons = made_up(golden, kind), set()
    for rows, maps in frames_for(monitor, 6):
        for row, verdict in zip(rows, judged(monitor, rows, maps), strict=True):
            reasons.add(verdict.reason)
            assert (verdict.box, verdict.confidence, verdict.class_id) == (tuple(row[:4]), row[4], row[5])
            if monitor._contents.rule.label_of[int(row[5])] == NO_CLASS:
                assert (verdict.reason, verdict.score, verdict.accepted) == ("unmonitored", None, True)
                continue
            score, evidence, looks_like = by_the_formulas(monitor._contents, row, maps)
            assert verdict.score == pytest.approx(score, abs=2e-4)
            assert (verdict.evidence, verdict.looks_like) == (evidence, looks_like)
            assert verdict.accepted == (verdict.score <= monitor.threshold)
            own = looks_like == ("vehicle", "person")[int(row[5])]
            by_look = "low_confidence" if own else "background" if looks_like == "background" else "other_class"
            due = {"confidence": "low_confidence", "size": "implausible_size", "appearance": by_look}[evidence]
            assert verdict.reason == ("ok" if score <= monitor.threshold else due)
    assert len(reasons) >= 4


def test_maps_of_any_type_and_stride_give_the_same_verdicts(golden):
    monitor = made_up(golden, "bytes")
    rows, maps = next(frames_for(monitor))
    real = [tensor.decode(raw) for tensor, raw in zip(monitor._contents.tensors, maps, strict=True)]
    due = [verdict.score for verdict in judged(monitor, rows, maps)]
    for given in (
        real,
        [values.astype(float)[None] for values in real],
        [np.asfortranarray(raw) for raw in maps],
        [raw.ravel() for raw in maps],
    ):
        assert [verdict.score for verdict in judged(monitor, rows, given)] == pytest.approx(due, abs=1e-4)


def test_c_gives_the_same_verdicts_and_words(golden, driver):
    monitors, reasons = [made_up(golden, kind) for kind in MAPS], set()
    jobs = [(m._bytes, [*frames_for(m), *spoiled(*next(frames_for(m)))]) for m in monitors]
    for monitor, (_, frames), (status, results) in zip(monitors, jobs, in_c(driver, jobs), strict=True):
        assert status == "loaded"
        for frame, got in zip(frames, results, strict=True):
            due = judged(monitor, *frame)
            assert [(reason, text) for reason, _, text in got] == [(v.reason, v.explain()) for v in due]
            assert [score for _, score, _ in got] == pytest.approx([v.score for v in due], abs=1e-3)
            reasons |= {verdict.reason for verdict in due}
    assert reasons == REASONS | {"bad_input"}


def test_c_loads_each_released_form_of_a_detector(golden, driver):
    files = [
        golden.monitor.with_name(f"v1-{name}.plausi")
        for name in ("detector", "margin", "steps", "visibility", "probability")
    ]
    assert in_c(driver, [(file.read_bytes(), []) for file in files]) == [("loaded", [])] * 5


def sight_by_the_formulas(contents, rows, maps, view):
    """The visibility, each region's, and each cause's chance."""
    network = contents.rule.visibility
    planes = planes_of(contents.tensors[network.tap], maps[network.tap])

    def spans(low, high, size):
        edges = (np.linspace(low, high, 5) / 64 * size + 0.499).astype(int)
        return [slice(min(a, size - 1), max(b, min(a, size - 1) + 1)) for a, b in pairwise(edges)]

    regions = product(spans(view[3], view[5], planes.shape[1]), spans(view[2], view[4], planes.shape[2]))
    cells = [planes[: network.channels, down, across].reshape(network.channels, -1) for down, across in regions]
    features = np.array([[*x.mean(axis=1), *np.sqrt(x.var(axis=1) + 0.001 * x.mean(axis=1) ** 2)] for x in cells])
    units = np.maximum(through(network.local, features) + network.places, 0)
    counts = [(rows[rows[:, 5] < 2, 4] >= least).sum() for least in (0.1, 0.25, 0.4, 0.6)]
    context, causes = np.split(through(network.overall, np.r_[network.shares @ units, np.log1p(counts)]), [-6])
    kept = special.expit(through(network.kept, np.maximum(through(network.mix, units) + context, 0)))[:, 0]
    return np.r_[network.shares @ kept, kept, special.softmax(causes)[:5]]


def sights(golden, kind, map):
    """A monitor, and for some frames: the rows, the maps, the view, and the result."""
    monitor = made_up(golden, kind)
    channels = min(MAPS[kind][map].extent[0], SIGHTS[kind][1])
    monitor = changed(monitor, visibility=made_up_visibility(np.random.default_rng(2), map, channels, SIGHTS[kind][2]))
    pictures, found = [None, *(scene(0)[0][:height, :width] for height, width in ((96, 128), (30, 128), (96, 41)))], []
    for count, ((rows, maps), picture) in enumerate(zip(frames_for(monitor, 8), cycle(pictures), strict=False)):
        rows = rows[: 3 * count]
        result = Guard(monitor).boxes(rows[:, :4], rows[:, 4], rows[:, 5], *maps, frame=picture)
        found.append((rows, maps, monitor._task.view(picture), result))
    return monitor, found


@pytest.mark.parametrize(("kind", "map"), list(product(MAPS, (0, 1))))
def test_the_visibility_follows_the_formulas_in_both_runtimes(golden, driver, kind, map):
    monitor, found = sights(golden, kind, map)
    [(_, from_c)] = in_c(driver, [(monitor._bytes, [frame[:3] for frame in found])])
    for (rows, maps, view, result), got in zip(found, from_c, strict=True):
        due = sight_by_the_formulas(monitor._contents, rows, maps, view)
        assert [result.visibility, *result._sight[1:]] == pytest.approx(due, abs=2e-4)
        assert got.shares == pytest.approx(due[:17], abs=2e-4)
        assert got.cause == [*(due[17:] >= monitor._contents.rule.visibility.named_from), True].index(True)
    assert np.ptp([result.visibility for *_, result in found]) > 0.01


def test_real_values_give_the_visibility_of_their_raw_bytes(golden, driver):
    monitor = made_up(golden, "bytes")
    rows, maps = next(frames_for(monitor))
    real = [tensor.decode(raw) for tensor, raw in zip(monitor._contents.tensors, maps, strict=True)]
    [(_, [got])] = in_c(driver, [(monitor._bytes, [(rows, real)])])
    due = judged(monitor, rows, maps).visibility
    assert [judged(monitor, rows, real).visibility, got.shares[0]] == pytest.approx([due, due], abs=1e-4)


@pytest.mark.parametrize("value", [np.nan, np.inf, 3e38])
def test_one_bad_value_in_the_map_leaves_no_visibility(golden, driver, value):
    monitor = made_up(golden, "float")
    rows, maps = next(frames_for(monitor))
    maps[0][2, 7, 5] = value
    [(_, [got])] = in_c(driver, [(monitor._bytes, [(rows, maps)])])
    assert (judged(monitor, rows, maps).visibility, got.shares) == (0, None)


def test_c_knows_no_visibility_without_the_estimate_the_maps_or_a_view(golden, driver):
    monitor = made_up(golden, "float")
    rows, maps = next(frames_for(monitor))
    views = [[0, 0, *corners] for corners in ((9, 0, 9, 64), (0, 70, 64, 90), (0, 0, np.nan, 64))]
    frames = [(rows, maps[:1]), (rows, [maps[0], maps[1][1:]]), *((rows, maps, view) for view in views)]
    without = changed(monitor, visibility=None)
    results = in_c(driver, [(monitor._bytes, frames), (without._bytes, [(rows, maps)])])
    assert [frame.shares for _, own in results for frame in own] == [None] * 6
    assert judged(without, rows, maps).visibility is None


def test_both_runtimes_refuse_a_failed_self_test_an_unknown_part_and_two_rules(golden, driver):
    contents = made_up(golden, "float")._contents
    sections, network = split_sections(encode(contents), TAGS), contents.rule.visibility
    released = split_sections(golden.monitor.read_bytes(), TAGS)
    files = {
        "self-test": encode(contents.with_rule(visibility=network._replace(self_test=network.self_test + 0.003))),
        "upgrade plausi": join_sections(sections | {b"BOXS": b"\5" + sections[b"BOXS"][1:]}),
        "a second rule": join_sections(released | {b"BOXS": sections[b"BOXS"]}),
    }
    for words, file in files.items():
        with pytest.raises(InputError, match=words):
            Monitor(file, "")
    statuses = [status for status, _ in in_c(driver, [(file, []) for file in files.values()])]
    assert statuses == ["failed self-test", "unknown required section", "damaged file"]


def test_c_rejects_a_box_without_its_maps_or_its_monitor(golden, driver):
    monitor = made_up(golden, "float")
    rows, maps = next(frames_for(monitor))
    frames = [(rows[:1], maps[:1]), (rows[:1], [maps[0], maps[1][1:]])]
    classifier = golden.monitor.with_name("v1-fused.plausi").read_bytes()
    loaded, other = in_c(driver, [(monitor._bytes, frames), (classifier, [(rows[:1], maps)])])
    assert [frame[0][:2] for frame in loaded[1]] == [("fault", None), ("bad_input", None)]
    assert (other[0], other[1][0][0][:2]) == ("unknown required section", ("fault", None))


@pytest.mark.slow
@pytest.mark.parametrize("released", [False, True])
def test_both_runtimes_refuse_the_same_altered_files(golden, driver, released):
    """Each word that C reads is changed in turn, but for the bulk of the weights, and the checksum is made to fit."""
    file, files = golden.monitor.read_bytes() if released else with_probability(made_up(golden, "half"))._bytes, []
    words = np.frombuffer(file, "<u4")
    altered = (words < 70_000) | (np.arange(len(words)) % 16 == 0)
    if not released:
        decoding = file.index(split_sections(file, TAGS)[b"BOXS"]) // 4 + 2
        altered[decoding : decoding + words[decoding - 1] // 4] = False
    for at in np.flatnonzero(altered)[8:]:
        for value in (words[at] + 1, 0x7FC00000):
            body = file[16 : 4 * at] + struct.pack("<I", value) + file[4 * at + 4 :]
            files.append(file[:12] + struct.pack("<I", zlib.crc32(body)) + body)

    def loads(data):
        try:
            return bool(Monitor(data, ""))
        except InputError:
            return False

    in_python = list(map(loads, files))
    assert [status == "loaded" for status, _ in in_c(driver, [(data, []) for data in files])] == in_python
    assert 0.3 < 1 - np.mean(in_python) < 0.95


@pytest.mark.parametrize("confidence", [0, 1, 1.005])
def test_the_ends_of_the_confidence_follow_the_formulas(golden, confidence):
    monitor = made_up(golden, "float")
    row, (_, maps) = np.float32([10, 20, 30, 15, confidence, 0]), next(frames_for(monitor))
    due, _, _ = by_the_formulas(monitor._contents, row, maps)
    assert judged(monitor, row[None], maps)[0].score == pytest.approx(due, abs=2e-4)


@pytest.mark.parametrize(
    ("outside", "inside"),
    [
        ((64, 9, 9, 9), (63.5, 9, 9, 9)),
        ((9, 64, 9, 9), (9, 63.5, 9, 9)),
        ((-9, 9, 9, 9), (-9, 9, 9.5, 9)),
        ((9, -9, 9, 9), (9, -9, 9, 9.5)),
        ((9, 9, 0, 9), (9, 9, 0.5, 9)),
        ((9, 9, 9, 0), (9, 9, 9, 0.5)),
    ],
)
def test_a_box_needs_a_part_of_a_pixel_inside_the_input(golden, outside, inside):
    monitor, rows = made_up(golden, "float"), np.float32([[*outside, 0.5, 0], [*inside, 0.5, 0]])
    verdicts = judged(monitor, rows, next(frames_for(monitor))[1])
    assert [verdict.reason == "bad_input" for verdict in verdicts] == [True, False]


def test_a_box_exactly_at_its_limit_is_accepted_and_the_next_float_is_not(golden):
    monitor = changed(made_up(golden, "float"), threshold=0, labels=(Label("vehicle", 0), Label("person", -1e6)))
    row, (_, maps) = np.float32([[10, 20, 30, 15, 0.5, 0]]), next(frames_for(monitor))
    odds = np.float32(judged(monitor, row, maps)[0].score)
    for limit, accepted in (odds, True), (np.nextafter(odds, np.float32(-np.inf)), False):
        labels = Label("vehicle", float(limit)), Label("person", -1e6)
        assert judged(changed(monitor, labels=labels), row, maps)[0].accepted == accepted


def test_ties_go_to_the_first_label_and_the_first_evidence(golden):
    row, (_, maps) = np.float32([[10, 20, 30, 15, 0.5, 1]]), next(frames_for(made_up(golden, "float")))
    for constant, evidence in (0, "confidence"), (-1, "appearance"):
        odds = np.float32([[0, constant, *[0] * 12]] * 2)
        (verdict,) = judged(changed(made_up(golden, "float"), heads=linear(np.zeros((21, 5))), odds=odds), row, maps)
        assert (verdict.evidence, verdict.looks_like) == (evidence, "vehicle")


def test_a_score_that_overflows_is_bad_input(golden):
    monitor = changed(made_up(golden, "float"), odds=np.float32([[-3e38, -3e38, *[0] * 12], [0] * 14]))
    rows = np.float32([[10, 20, 30, 15, 0.5, 0], [10, 20, 30, 15, 0.5, 1]])
    verdicts = judged(monitor, rows, next(frames_for(monitor))[1])
    assert [verdict.reason == "bad_input" for verdict in verdicts] == [True, False]


def test_the_fit_sees_of_each_box_what_the_rule_does(golden):
    monitor = changed(made_up(golden, "float"), labels=(Label("vehicle", 0), Label("person", 0)))
    rule, (rows, maps) = monitor._contents.rule, next(frames_for(monitor))
    rows[:, 5] = 0
    features, terms = describe(rows, Maps(rule.tensors, maps), whole_view(monitor._contents.model.preprocessing.input))
    appearance = np.maximum(features @ rule.hidden.weights + rule.hidden.bias, 0) @ rule.heads.weights[:, 0]
    scores = [verdict.score for verdict in judged(monitor, rows, maps)]
    assert terms @ rule.odds[0] + appearance == pytest.approx(scores, abs=2e-4)
