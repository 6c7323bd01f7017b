"""The figures for visibility in docs/detector-figures.md. Needs $PLAUSI_DATA, and the `test` extra for OpenCV.

`frames` measures the estimate on degraded frames and in real fog, and fits it again without each kind.
`drives` measures health on video. With --tuning, they use the calibration frames and the training clips.

usage: python benchmarks/visibility.py frames|drives MONITORS [MODEL ...] [--tuning]
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, cast

import cv2
import numpy as np
from _bad_views import KINDS, degraded
from detectors import GRADED, MODELS, ROAD, Row, monitor_of
from sklearn.ensemble import ExtraTreesRegressor

from plausi.data._datasets.dataset import open_frames
from plausi.data._recordings.video import read_video
from plausi.export._boxes import degrade
from plausi.export._boxes.gather import Binding
from plausi.export._boxes.matching import Matching, labels_of
from plausi.export._boxes.truth import RIGHT
from plausi.export._boxes.visibility import Views, fit_visibility, gather_views
from plausi.monitor import Monitor, attach_detector
from plausi.monitor._boxes.contents import CONFIDENCES, REGIONS
from plausi.monitor._boxes.judge import Maps, describe_regions
from plausi.monitor._boxes.overlap import overlaps
from plausi.monitor._boxes.task import BoxTask, FrameJudge
from plausi.monitor._format.codes import CAUSES, NO_CLASS
from plausi.monitor._tracking.sight import BLIND_BELOW, CLEAR_FROM, cause_of, place_of

TUNING = "--tuning" in sys.argv
FRAMES, CLIPS = ("waymo/calibration.json", "jaad/train") if TUNING else ("waymo/test.json", "jaad/test")
FOUND, BLIND, FALSE_ALARMS = 0.25, 0.25, 0.02  # a confidence, a share of the objects, and a share of the clean frames
_COPIES, _RATE = 3, 30
_SIDES = {
    "on the left": np.s_[:, :400],
    "on the right": np.s_[:, 240:],
    "at the top": np.s_[:400],
    "at the bottom": np.s_[240:],
}


class Seen(NamedTuple):
    """One frame, or one array for each field."""

    kind: Any
    sight: Any
    found: Any
    """Of the labelled objects, or for a degraded copy of those that were found in the clean frame."""
    objects: Any
    statistics: Any
    features: Any
    counts: Any


def statistics(frame: Any) -> Any:
    """Brightness, contrast and sharpness in each of 4 x 4 regions, sorted."""
    grey = cv2.resize(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), (640, 640)).astype(np.float32)
    plain, edges = (plane.reshape(4, 160, 4, 160) for plane in (grey, cv2.Laplacian(grey, cv2.CV_32F)))
    return (
        np.sort([x.ravel() for x in (plain.mean(axis=(1, 3)), plain.std(axis=(1, 3)), edges.std(axis=(1, 3)))])
        .ravel()
        .tolist()
    )


def seen_in(model: str, monitor: Monitor, data: str, copies: int, most: int = 1000) -> Seen:
    contents, rows, kinds = monitor._contents, [], list(KINDS)
    frames, tap = Matching.of(contents.rule).examples(open_frames(ROAD / data)).some(most), contents.rule.visibility.tap
    with attach_detector(MODELS / model, monitor) as detector:

        def look(frame: Any, kind: str, boxes: Any, labels: Any) -> Any:
            result, judge = detector(frame), cast(FrameJudge, detector._session.check)
            own = np.float32([[*v.box, v.confidence, v.class_id] for v in result if v.box]).reshape(-1, 6)
            own_labels = labels_of(own[:, 5], contents.knowledge.ids, contents.rule.label_of)
            found = (
                (overlaps(boxes, own[:, :4]) >= RIGHT) & (labels[:, None] == own_labels) & (own[:, 4] >= FOUND)
            ).any(axis=1)
            maps = Maps(contents.tensors[tap : tap + 1], judge.arrays[tap : tap + 1])
            features = describe_regions(contents.tensors[tap], maps, monitor._task_as(BoxTask).view(frame))
            counts = np.log1p((own[own_labels != NO_CLASS, 4:5] >= np.float32(CONFIDENCES)).sum(axis=0))
            sight = np.zeros(1 + REGIONS + len(CAUSES)) if result._sight is None else result._sight
            rows.append((kind, sight, found.sum(), len(found), statistics(frame), features, np.float32(counts)))
            return found

        for position, frame in frames.images(data):
            objects, rng = frames.labels[position], np.random.default_rng(position)
            found = look(
                frame, "", objects.boxes[objects.labels != NO_CLASS], objects.labels[objects.labels != NO_CLASS]
            )
            boxes, labels = (values[objects.labels != NO_CLASS][found] for values in (objects.boxes, objects.labels))
            for turn in range(position * copies, (position + 1) * copies) if found.any() else ():
                kind = kinds[turn % len(kinds)]
                look(degraded(frame, kind, rng.random(), rng), kind.__name__, boxes, labels)
            if copies and position % 4 == 0:
                side, covered = list(_SIDES)[position // 4 % 4], frame.copy()
                covered[_SIDES[side]] = degraded(frame * 0 + rng.integers(10, 160, 3), KIND["noise"], 0.05, rng)[
                    _SIDES[side]
                ]
                look(covered, side, boxes, labels)
                look(np.ascontiguousarray(frame[..., ::-1]), "swapped", boxes, labels)
    return Seen._make(map(np.array, zip(*rows, strict=True)))


KIND = {kind.__name__: kind for kind in KINDS}


def _caught(estimate: Any, seen: Seen, kinds: Any) -> Any:
    """For each blind frame of these kinds, whether its estimate lies under that of nearly all clean frames."""
    blind = np.isin(seen.kind, kinds) & (seen.found <= BLIND * seen.objects)
    return estimate[blind] < np.quantile(estimate[seen.kind == ""], FALSE_ALARMS)


def _scores(estimate: Any, seen: Seen) -> str:
    copies = np.isin(seen.kind, list(KIND))
    errors = np.abs(estimate - np.where(seen.kind == "", 1, seen.found / np.maximum(seen.objects, 1)))
    caught, everything = _caught(estimate, seen, list(KIND)), copies | (seen.kind == "")
    error = f"mean error {errors[everything].mean():.3f}, of the copies alone {errors[copies].mean():.3f}"
    return f"caught {caught.mean():.1%} of {len(caught)}; {error}"


def _quarters(estimate: Any, fog: Seen) -> str:
    parts = np.array_split(np.argsort(estimate), 4)
    return ", ".join(f"{fog.found[part].sum() / fog.objects[part].sum():.2f}" for part in parts)


def _by_statistics(seen: Seen, without: str = "") -> Callable[[Any], Any]:
    """The baseline even learns from labels, and from the very kinds that it is measured on."""
    used = np.isin(seen.kind, [kind for kind in ("", *KIND) if kind != without or not kind])
    due = np.where(seen.kind == "", 1, seen.found / np.maximum(seen.objects, 1))

    def condensed(values: Any) -> Any:
        """A low, the middle and a high region of each statistic, and their ratios."""
        light, contrast, sharpness = np.log(values.reshape(-1, 3, 16)[..., [2, 8, 13]] + 0.1).transpose(1, 0, 2)
        return np.hstack([light, contrast, sharpness, sharpness - contrast, (contrast - light)[:, 1:2]])

    trees = ExtraTreesRegressor(200, min_samples_leaf=3, random_state=0).fit(
        condensed(seen.statistics[used]), due[used]
    )
    return lambda values: trees.predict(condensed(values))


def _namings(seen: Seen, monitor: Monitor) -> Row:
    """How often a cause or a side was named for a frame that could be blind, and how often that was true."""
    true = {name: cause for name, (_, cause) in zip(KIND, KINDS.values(), strict=True)} | {"swapped": "swapped"}
    named, right, due = Counter[str](), Counter[str](), Counter[str]()
    for kind, sight in zip(seen.kind, seen.sight, strict=True):
        cause, place = cause_of(sight[-len(CAUSES) :], monitor._task.named_from), place_of(sight[1 : -len(CAUSES)])
        actual, is_low = "blocked" if kind in _SIDES else true.get(kind), sight[0] < CLEAR_FROM or place
        due[actual] += bool(is_low or actual == "swapped")
        due["a side"] += kind in _SIDES
        if cause and (is_low or cause == "swapped"):
            named[cause] += 1
            right[cause] += cause == actual
        if place and kind not in ("mud", "drops", "glare"):  # which may truly lie on one side
            named["a side"] += 1
            right["a side"] += place == kind
    return {
        name: f"named {named[name]} times, {right[name]} rightly; it applied {due[name]} times"
        for name in (*CAUSES, "a side")
    }


def frames(model: str, monitor: Monitor) -> Iterator[Row]:
    seen, training = seen_in(model, monitor, FRAMES, _COPIES), seen_in(model, monitor, "waymo/train.json", _COPIES, 250)
    baseline = _by_statistics(training)
    row = {"visibility": _scores(seen.sight[:, 0], seen), "image statistics": _scores(baseline(seen.statistics), seen)}
    left_out = [_caught(_by_statistics(training, kind)(seen.statistics), seen, [kind]) for kind in KIND]
    row["image statistics, the kind left out"] = f"{np.concatenate(left_out).mean():.1%}"
    empty = seen.sight[(seen.kind == "") & (seen.counts[:, 1] == 0), 0]
    row["clean frames with no sure box"] = (
        f"{len(empty)}, with a median of {np.median(empty):.2f}, and {(empty < BLIND_BELOW).sum()} blind"
    )
    if not TUNING:
        fog = seen_in(model, monitor, "fog", 0)
        row |= {
            "fog": _quarters(fog.sight[:, 0], fog),
            "real fog, image statistics": _quarters(baseline(fog.statistics), fog),
        }
    yield row | _namings(seen, monitor)
    yield from _left_out(model, monitor, seen)


def _left_out(model: str, monitor: Monitor, seen: Seen) -> Iterator[Row]:
    contents, matching = monitor._contents, Matching.of(monitor._contents.rule)
    binding = Binding(MODELS / model, contents.model, contents.rule.decoding, contents.knowledge.ids, matching)
    tap, training = contents.rule.visibility.tap, matching.examples(open_frames(ROAD / "waymo/train.json"))
    views, caught = gather_views(binding, contents.tensors[tap], training, fitting=True), {}
    assert views is not None
    ones = np.ones((len(seen.kind), REGIONS), np.float32)
    tested = Views(seen.features, seen.counts, ones, ones, np.zeros((len(ones), 2), int), ones[:, 0])
    for kind, (alike, _) in KINDS.items():
        kept = ~np.isin(views.kinds, [list(degrade.KINDS).index(name) for name in alike]).any(axis=1)
        caught[kind.__name__] = _caught(fit_visibility(tap, views.where(kept), tested)[1], seen, [kind.__name__])
    each = ", ".join(f"{name} {own.mean():.0%}" for name, own in caught.items())
    yield {"the kind left out": f"{np.concatenate(list(caught.values())).mean():.1%}: {each}"}


def _covered(frame: Any, rng: Any) -> Any:
    """Dark and noisy, with a glow from one side."""
    glow = np.linspace(0, 1, frame.shape[1])[:, None] * [45, 12, 8]
    return (8 + glow + 3 * rng.standard_normal(frame.shape, np.float32)).clip(0, 255).astype(np.uint8)


def _smeared(frame: Any, sigma: float) -> Any:
    return cv2.addWeighted(cv2.GaussianBlur(frame, (0, 0), sigma), 0.85, frame, 0, 25)


def drives(model: str, monitor: Monitor) -> Iterator[Row]:
    """Each clip runs clear. Then 2 s of it are covered, and 2 s smeared, each followed by clear frames."""
    rng, times = np.random.default_rng(0), {name: [] for name in ("covered", "smeared", "recovery")}
    blind, count, lowest = 0, 0, 1.0
    with attach_detector(MODELS / model, monitor) as detector:

        def play(name: str, pictures: Iterator[Any], until: bool | None = None) -> list[bool]:
            """Gives whether each frame was blind, and stops at the first that is as `until` says."""
            nonlocal count
            states = []
            for picture in pictures:
                count += 1
                detector(picture, stamp=count / _RATE, camera=name)
                states.append(detector.health.cameras.get(name) == "blind")
                levels.append(detector._pipeline._watch._cameras[name].sight._level)
                if states[-1] is until:
                    break
            return states

        def boxes(pictures: Any) -> int:
            return sum(
                v.confidence >= FOUND for picture in pictures for v in detector(picture, camera="search") if v.box
            )

        for video in sorted((ROAD / CLIPS).glob("*/video.mp4")):
            clip, name, levels = (
                [capture.observations[0].pixels for capture in read_video(video)],
                video.parent.name,
                [],
            )
            blind += sum(play(name, iter(clip)))
            lowest, some = min(lowest, *levels[_RATE:]), clip[: 2 * _RATE : 6]
            clear = boxes(some)
            sigma = next(
                (s for s in 1.5 * 1.15 ** np.arange(24) if boxes(_smeared(f, s) for f in some) <= clear / 4), None
            )
            faults = {"covered": lambda f: _covered(f, rng), "smeared": lambda f, sigma=sigma: _smeared(f, sigma)}
            for fault, spoil in faults.items() if clear and sigma else list(faults.items())[:1]:
                states = play(name, map(spoil, clip[: 3 * _RATE]), until=True)
                times[fault].append(len(states) / _RATE if states[-1] else np.inf)
                if not states[-1]:
                    print(f"{name} is not blind when {fault}: {min(levels[-len(states) :]):.2f} at sigma {sigma}")
                play(name, map(spoil, clip[len(states) : len(states) + _RATE // 2]))
                states = play(name, iter(clip), until=False)
                times["recovery"].append(np.inf if states[-1] else len(states) / _RATE)
                play(name, iter(clip[len(states) : len(states) + _RATE // 2]))
    row = {name: f"{min(own):.2f} to {max(own):.2f} s, {len(own)} times" for name, own in times.items()}
    yield row | {"clear clips": f"{blind} blind frames; the recent visibility was at least {lowest:.2f}"}


if __name__ == "__main__":
    cv2.setNumThreads(1)
    task, folder, *models = (word for word in sys.argv[1:] if word != "--tuning")
    for model in models or GRADED:
        for row in {"frames": frames, "drives": drives}[task](model, monitor_of(model, Path(folder))):
            print(model, *(f"  {name}: {cell}" for name, cell in row.items()), sep="\n", flush=True)
