"""The kernel and the C runtime against the formulas of docs/format.md, on made-up monitors of every kind."""

import struct
import zlib
from itertools import cycle, pairwise, product

import numpy as np
import pytest
from c_driver import CHOSEN, TARGETS
from detection_c import build, in_c
from monitors import with_fields
from scipy import ndimage, special
from toy_detector import scene

from plausi.export._boxes.export import _with_self_tests
from plausi.export._fitting.linear import as_int8, linear
from plausi.monitor import Guard, InputError, Monitor
from plausi.monitor._boxes.contents import Label, Visibility
from plausi.monitor._boxes.judge import Maps, describe, whole_view
from plausi.monitor._boxes.section import TAGS
from plausi.monitor._file import decode, encode
from plausi.monitor._format.codes import NO_CLASS
from plausi.monitor._format.fields import join_sections, split_sections
from plausi.monitor._format.tensor import Tensor

MAPS = {
    "float": [Tensor("a", (5, 8, 6), "chw", "float32"), Tensor("b", (3, 4, 19), "hwc", "float32")],
    "half": [Tensor("a", (9, 4, 4), "chw", "float16"), Tensor("b", (1, 1, 7), "hwc", "float16")],
    "bytes": [Tensor("a", (7, 5, 33), "hwc", "int8", 0.1, -20), Tensor("b", (6, 2, 9), "chw", "uint8", 0.3, 9)],
}
SIGHTS = {"float": (0, 4, 7), "half": (0, 9, 3), "bytes": (0, 30, 64)}  # the map, its channels, and the units
REASONS = {"ok", "background", "other_class", "low_confidence", "implausible_size", "unmonitored"}


def made_up_visibility(rng, map, channels, units):
    def layer(inputs, outputs, gain=1.0):
        return linear(rng.normal(0, gain / inputs**0.5, (inputs, outputs)), rng.normal(0, 0.3, outputs))

    local, places = layer(2 * channels, units, 0.5), np.float32(rng.normal(0, 0.5, (16, units)))
    layers = layer(units + 4, units + 6, 2), layer(units, units), layer(units, 1)
    shares, named_from = np.float32(rng.dirichlet(np.ones(16))), np.float32([0.5, 0.5, 0.6, 2, 0.5])
    return Visibility(map, as_int8(local) if units == 64 else local, places, shares, *layers, named_from)


def made_up(golden, kind):
    rng, tensors = np.random.default_rng(0), MAPS[kind]
    width, units = sum(tensor.extent[0] for tensor in tensors), 64 if kind == "bytes" else 21
    hidden = linear(rng.normal(0, 1, (width, units)), rng.normal(0, 0.3, units))
    heads = rng.normal(0, 1.5 / units**0.5, (units, 5))
    contents = with_fields(
        decode(golden.monitor.read_bytes(), ""),
        tensors=tuple(tensors),
        labels=(Label("vehicle", -0.5), Label("person", 0.25)),
        hidden=hidden if kind == "float" else as_int8(hidden),
        heads=linear(heads - heads.mean(axis=0)),
        odds=rng.normal(0, 0.15, (2, 14)).astype(np.float32),
        threshold=0.25,
        probe=np.zeros(64, np.float32),
        visibility=made_up_visibility(rng, *SIGHTS[kind]),
    )
    return Monitor(encode(_with_self_tests(contents)), kind)


def frames_for(monitor, count=12):
    rng = np.random.default_rng(1)
    for _ in range(count):
        maps = [tap.encode(rng.normal(0, 3, tap.shape)) for tap in monitor._contents.tensors]
        sizes = np.exp(rng.uniform(0, 4.5, (20, 2)))
        rows = np.c_[rng.uniform(0.5, 63.5, (20, 2)) - sizes / 2, sizes, rng.random(20), rng.integers(3, size=20)]
        yield rows.astype(np.float32), maps


def judged(monitor, rows, maps):
    return Guard(monitor).boxes(rows[:, :4], rows[:, 4], rows[:, 5], *maps)


def by_the_formulas(contents, row, maps):
    """The score, the evidence that weighs most, and what the box looks like."""
    (left, top), (right, bottom) = (np.stack([row[:2], row[:2] + row[2:4]]) / 64).clip(0, 1)
    ys, xs = np.meshgrid(top + np.array([0.25, 0.75]) * (bottom - top), left + np.array([0.25, 0.75]) * (right - left))
    features = []
    for tensor, raw in zip(contents.tensors, maps, strict=True):
        planes = tensor.decode(raw) if tensor.layout == "chw" else tensor.decode(raw).transpose(2, 0, 1)
        points = [ys * planes.shape[1] - 0.5, xs * planes.shape[2] - 0.5]
        mean = np.array([ndimage.map_coordinates(plane, points, order=1, mode="nearest").mean() for plane in planes])
        features += list(mean / np.linalg.norm(mean))
    hidden, heads, label = contents.rule.hidden, contents.rule.heads, contents.rule.label_of[int(row[5])]
    outputs = np.maximum(features @ hidden.weights * hidden.scale + hidden.bias, 0) @ heads.weights + heads.bias
    w, h, x, y, sure = np.log(right - left), np.log(bottom - top), abs((left + right) / 2 - 0.5), bottom, row[4]
    odds, limit, sure = contents.rule.odds[label], contents.rule.labels[label].limit, np.clip(sure, 0.001, 0.999)
    evidence = {
        "confidence": odds[1] + odds[2] * np.log(sure / (1 - sure)),
        "appearance": outputs[label],
        "size": odds[3:] @ [1, w, h, x, y, w * w, h * h, y * y, w * h, w * y, h * y],
    }
    total = odds[0] + sum(evidence.values())
    return total - limit, max(evidence, key=evidence.get), ("vehicle", "person", "background")[outputs[2:].argmax()]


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


@pytest.fixture(scope="module", params=CHOSEN)
def driver(request, tmp_path_factory):
    return build(TARGETS[request.param], tmp_path_factory.mktemp("c"))


def spoiled(rows, maps):
    rows = rows[:9].copy()
    for index, (column, value) in enumerate(
        [(0, np.nan), (3, np.inf), (4, np.nan), (4, 7), (5, 3), (5, -1), (2, 0), (0, 64)]
    ):
        rows[index, column] = value
    yield rows, maps
    if maps[0].dtype.kind == "f":
        for value in (np.nan, np.inf, 0):
            yield rows[8:], [maps[0], np.full_like(maps[1], value)]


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
    files = [golden.monitor.with_name(f"v1-{name}.plausi") for name in ("detector", "margin", "steps", "visibility")]
    assert in_c(driver, [(file.read_bytes(), []) for file in files]) == [("loaded", [])] * 4


def sight_by_the_formulas(contents, rows, maps, view):
    """The visibility, each region's, and each cause's chance."""
    network = contents.rule.visibility
    tensor, raw = contents.tensors[network.tap], maps[network.tap]
    planes = (tensor.decode(raw) if tensor.layout == "chw" else tensor.decode(raw).transpose(2, 0, 1)).astype(float)

    def spans(low, high, size):
        edges = (np.linspace(low, high, 5) / 64 * size + 0.499).astype(int)
        return [slice(min(a, size - 1), max(b, min(a, size - 1) + 1)) for a, b in pairwise(edges)]

    def through(layer, x):
        return x @ layer.weights * layer.scale + layer.bias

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
        "upgrade plausi": join_sections(sections | {b"BOXS": b"\3" + sections[b"BOXS"][1:]}),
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
    file, files = golden.monitor.read_bytes() if released else made_up(golden, "half")._bytes, []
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


def changed(monitor, **changes):
    return Monitor(encode(_with_self_tests(with_fields(monitor._contents, **changes))), "changed")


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
