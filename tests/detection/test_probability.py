"""The probability, the overlooked boxes and the familiarity: in the kernel, in C and in the fit."""

import numpy as np
import pytest
from detection_c import in_c
from made_up_detectors import (
    MAPS,
    by_the_formulas,
    changed,
    features_and_terms,
    frames_for,
    made_up,
    planes_of,
    spoiled,
    through,
    with_probability,
)
from scipy import special

from plausi.export._boxes.gather import chosen, neighbours
from plausi.export._boxes.probability import Scenes, corrected, fit_probability
from plausi.export._boxes.table import ROW
from plausi.monitor import Guard, InputError, Monitor
from plausi.monitor._file import encode


def ways(row, other):
    """How `other` overlaps `row`, if it is of the same class."""
    a, b = (np.stack([own[:2], own[:2] + own[2:4]]).astype(float).clip(0, 64) for own in (row, other))
    shared = (np.minimum(a[1], b[1]) - np.maximum(a[0], b[0])).clip(0).prod() * (row[5] == other[5])
    own, theirs = (a[1] - a[0]).prod(), (b[1] - b[0]).prod()
    iou = shared / (own + theirs - shared)
    return iou, shared / own, shared / theirs, iou * other[4]


def context_of(row, rivals):
    return np.max([(0, 0, 0, 0), *(ways(row, other) for other in rivals)], axis=0)


def familiarity_of(contents, maps):
    network = contents.rule.probability
    means = planes_of(contents.tensors[network.tap], maps[network.tap])[: len(network.usual)].mean(axis=(1, 2))
    return np.interp(np.sqrt((((means - network.usual) * network.gains) ** 2).mean()), (1.25, 1.65), (1, 0))


def probability_of(contents, row, rivals, maps):
    network, label, (features, terms) = contents.rule.probability, int(row[5]), features_and_terms(contents, row, maps)
    context, trust = np.r_[terms, context_of(row, rivals)], (1 + familiarity_of(contents, maps)) / 2
    units = np.maximum(through(network.hidden, features) + through(network.context, context) + network.starts[label], 0)
    return special.expit(network.plain[label] @ context + trust * (network.out @ [*units, 1]))


def taken_from(candidates, rows):
    taken = []
    for index in np.argsort(-candidates[:, 4], kind="stable"):
        row = candidates[index]
        is_weak = np.float32(0.01) <= row[4] < np.float32(0.1) and row[5] < 2
        if is_weak and len(taken) < 32 and context_of(row, [*rows, *candidates[taken]])[0] <= 0.3001:
            taken.append(index)
    return taken


def frames_with_candidates(monitor, count):
    """Confidences repeat, as those of a quantised model do."""
    rng = np.random.default_rng(4)
    for number, (rows, maps) in enumerate(frames_for(monitor, count)):
        rows, size = rows[: 5 * number], (30, 120)[number % 2]
        rows[:, 4] = np.maximum(rows[:, 4].round(1), 0.1)
        sizes = rng.uniform(3, 30, (size, 2))
        places = rng.uniform(0.5, 63.5, (size, 2)) - sizes / 2
        yield (
            rows,
            maps,
            None,
            np.float32(np.c_[places, sizes, rng.integers(24, size=size) / 200, rng.integers(3, size=size)]),
        )


def columns(rows):
    return rows[:, :4], rows[:, 4], rows[:, 5]


def judged(monitor, rows, maps, _=None, candidates=None, **form):
    return Guard(monitor).boxes(
        *columns(rows), *maps, candidates=None if candidates is None else columns(candidates), **form
    )


@pytest.mark.parametrize("kind", MAPS)
def test_both_runtimes_follow_the_formulas(golden, driver, kind):
    monitor = with_probability(made_up(golden, kind))
    contents, frames, counts, familiarities = monitor._contents, list(frames_with_candidates(monitor, 5)), [], []
    [(status, from_c)] = in_c(driver, [(monitor._bytes, frames)])
    assert status == "loaded"
    for (rows, maps, _, candidates), c in zip(frames, from_c, strict=True):
        result, familiarity = judged(monitor, rows, maps, None, candidates), familiarity_of(contents, maps)
        assert [result.familiarity, c.familiarity] == pytest.approx([familiarity] * 2, abs=1e-4)
        assert [(reason, text) for reason, _, text in c] == [(v.reason, v.explain()) for v in result]
        for index, (row, verdict) in enumerate(zip(rows, result, strict=True)):
            due, rivals = row[4], [o for at, o in enumerate(rows) if (o[4], -at) > (row[4], -index)]
            if row[5] < 2:
                due = probability_of(contents, row, rivals, maps)
                score, evidence, _ = by_the_formulas(contents, row, maps, (1 + familiarity) / 2)
                assert [verdict.score, c[index][1]] == pytest.approx([score] * 2, abs=1e-3)
                assert verdict.evidence == evidence
            assert [verdict.probability, c.probabilities[index]] == pytest.approx([due] * 2, abs=2e-4)

        taken = {at: probability_of(contents, candidates[at], rows, maps) for at in taken_from(candidates, rows)}
        likely = sorted((at for at in taken if taken[at] >= 0.4), key=taken.get, reverse=True)
        assert list(c.overlooked) == likely
        assert [v.box for v in result.overlooked] == [tuple(candidates[at, :4]) for at in likely]
        for got in c.overlooked.values(), (v.probability for v in result.overlooked):
            assert list(got) == pytest.approx([taken[at] for at in likely], abs=2e-4)
        assert result == judged(monitor, rows, maps)
        counts.append((len(likely), len(taken)))
        familiarities.append(familiarity)
    assert any(0 < likely < taken for likely, taken in counts)
    assert max(taken for _, taken in counts) == 32
    assert any(0 < familiarity < 1 for familiarity in familiarities)


def test_the_fit_takes_the_candidates_and_sees_the_neighbours_that_the_rule_does(golden):
    for rows, _, _, candidates in frames_with_candidates(made_up(golden, "float"), 4):
        rows, view = rows[np.argsort(-rows[:, 4], kind="stable")], np.float32([64, 64])
        weak = candidates[(candidates[:, 4] >= np.float32(0.01)) & (candidates[:, 4] < np.float32(0.1))]
        weak = weak[np.argsort(-weak[:, 4], kind="stable")]
        every = np.vstack([rows, weak := weak[weak[:, 5] < 2]])
        kept = every[chosen(every, every[:, 5].astype(int), len(rows), view)]
        assert kept.tolist() == [*rows.tolist(), *weak[taken_from(weak, rows)].tolist()]
        due = [context_of(row, rows[:index]) for index, row in enumerate(kept)]
        assert neighbours(kept, kept[:, 5].astype(int), len(rows), view) == pytest.approx(np.array(due), abs=1e-4)


def test_rounding_does_not_decide_on_the_grid_of_a_quantised_model(golden, driver):
    monitor = with_probability(made_up(golden, "float"))
    monitor = changed(monitor, probability=monitor._contents.rule.probability._replace(least=0))
    _, maps = next(frames_for(monitor))
    frames = []
    for step in np.linspace(0.1, 1.5, 30):
        box, beside = (np.float32([[*np.multiply((x, 9, 13, 5), step), sure, 0]]) for x, sure in ((9, 0.5), (16, 0.05)))
        assert ways(box[0], beside[0])[0] == pytest.approx(3 / 10, abs=1e-5)
        frames.append((box, maps, None, beside))
    [(_, from_c)] = in_c(driver, [(monitor._bytes, frames)])
    assert [len(got.overlooked) for got in from_c] == [1] * 30
    assert [len(judged(monitor, *frame).overlooked) for frame in frames] == [1] * 30


def test_what_cannot_be_judged_keeps_its_confidence_and_is_never_overlooked(golden, driver):
    monitor = with_probability(made_up(golden, "float"))
    monitor = changed(monitor, probability=monitor._contents.rule.probability._replace(least=0))
    frames = []
    for rows, maps in spoiled(*next(frames_for(monitor))):
        candidates = rows.copy()
        candidates[:, 4] = np.where(candidates[:, 4] < 1, 0.05, candidates[:, 4])
        frames += [(rows, maps), (rows[:0], maps, None, candidates[:8])]
    [(_, from_c)] = in_c(driver, [(monitor._bytes, frames)])
    for frame, got in zip(frames, from_c, strict=True):
        result = judged(monitor, *frame)
        assert (list(result.overlooked), got.overlooked) == ([], {})
        for row, verdict, probability in list(zip(frame[0], result, got.probabilities, strict=False))[:8]:
            assert (verdict.reason, verdict.probability) == ("bad_input", verdict.confidence) or row[5] == 2
            assert probability == pytest.approx(row[4], nan_ok=True)


def test_a_map_that_is_not_finite_is_foreign(golden, driver):
    monitor = with_probability(made_up(golden, "float"))
    rows, maps = next(frames_for(monitor))
    maps[1][0, 0, 0] = np.nan
    [(_, [got])] = in_c(driver, [(monitor._bytes, [(rows, maps)])])
    assert (judged(monitor, rows, maps).familiarity, got.familiarity) == (0, 0)


def test_a_monitor_without_the_part_gives_the_confidence_and_overlooks_nothing(golden, driver, caplog):
    monitor = made_up(golden, "float")
    *_, frame = frames_with_candidates(monitor, 2)
    result, [(_, [got])] = judged(monitor, *frame), in_c(driver, [(monitor._bytes, [frame])])
    assert [v.probability for v in result] == frame[0][:, 4].tolist() == pytest.approx(got.probabilities)
    assert (list(result.overlooked), result.familiarity, got.overlooked) == ([], None, {})
    assert "none of the candidates can be overlooked" in caplog.text


def test_candidates_come_in_the_form_of_the_boxes(golden):
    monitor = with_probability(made_up(golden, "float"))
    *_, (rows, maps, _, candidates) = frames_with_candidates(monitor, 2)
    due = judged(monitor, rows, maps, None, candidates).overlooked
    rows, candidates = (
        np.c_[own[:, :2] / 64, (own[:, :2] + own[:, 2:4]) / 64, own[:, 4:]] for own in (rows, candidates)
    )
    got = judged(monitor, rows, maps, None, candidates, box_format="xyxy", normalised=True).overlooked
    assert len(due) > 1
    assert np.array([(*v.box, v.probability) for v in got]) == pytest.approx(
        np.array([(*v.box, v.probability) for v in due]), abs=1e-4
    )


@pytest.mark.parametrize("candidates", [7, ([[1, 2, 3, 4]], [0.05], [])])
def test_malformed_candidates_fail_the_frame_and_are_named(golden, candidates):
    monitor = with_probability(made_up(golden, "float"))
    rows, maps = next(frames_for(monitor))
    result = Guard(monitor).boxes(*columns(rows), *maps, candidates=candidates)
    assert "candidates" in result.problem
    assert [(v.reason, v.box) for v in result] == [("bad_input", tuple(row[:4])) for row in rows]


def test_both_runtimes_refuse_a_failed_self_test(golden, driver):
    contents = with_probability(made_up(golden, "float"))._contents
    network = contents.rule.probability
    file = encode(contents.with_rule(probability=network._replace(self_tests=network.self_tests + np.float32(0.003))))
    with pytest.raises(InputError, match="self-test"):
        Monitor(file, "")
    assert in_c(driver, [(file, [])]) == [("failed self-test", [])]


def test_held_out_boxes_correct_a_network_that_is_too_sure(golden):
    network, rng = with_probability(made_up(golden, "float"))._contents.rule.probability, np.random.default_rng(0)
    odds = rng.normal(0, 4, 20_000)
    better = corrected(network, special.expit(odds), rng.random(len(odds)) < special.expit(odds / 2 - 1))
    assert better.out == pytest.approx(network.out / 2, rel=0.05)
    assert better.plain[:, 1:] == pytest.approx(network.plain[:, 1:] / 2, rel=0.05)
    assert better.plain[:, 0] == pytest.approx(network.plain[:, 0] / 2 - 1, abs=0.06)


@pytest.mark.parametrize(("carries_over", "lowest", "highest"), [(True, 0.9, 1), (False, 0.4, 0.6)])
def test_the_maps_count_only_as_far_as_they_help_on_other_drives(carries_over, lowest, highest):
    """Each of 8 drives shows 4 objects many times. Whether their boxes are right shows in a feature, or is chance."""
    rng, rows, thing = np.random.default_rng(0), np.zeros(1600, ROW), np.arange(1600) // 50
    looks = rng.normal(size=(32, 40))
    rows["terms"][:, :2], rows["confident"], rows["fold"] = 1, True, thing // 4 % 4
    rows["matched"] = rows["chance"] = thing % 2 == 0
    rows["phantom"], rows["overlap"] = ~rows["matched"], rows["matched"]
    features = np.float32(looks[thing] + rng.normal(0, 0.1, (1600, 40)))
    if carries_over:
        features[:, :20] += 4 * rows["matched"][:, None]
    network = fit_probability(features, rows, 1, 0, Scenes(features, rows["fold"]), geometry=False)
    units = np.maximum([through(network.hidden, own) + network.starts[0] for own in features[rows["matched"]]], 0)
    probability = special.expit(network.plain[0, :2].sum() + units @ network.out[:-1] + network.out[-1])
    assert lowest < probability.mean() <= highest
