"""The figures of docs/detector-figures.md. Needs $PLAUSI_DATA, and the `test` extra for OpenCV.

`phantoms` scores the test drives and the fog. `speed` times frames against each model's own OpenCV pipeline.
`c` compares the C runtime with numba on the test drives, and exits 1 if they disagree.
A monitor that is not yet in MONITORS is exported first, and the export's time and memory are printed.

usage: python benchmarks/detectors.py phantoms|speed|c MONITORS [MODEL ...]
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any, cast

import numpy as np

from plausi.bench._boxes.evaluation import BY_CONFIDENCE, PLAIN, Examined, score_boxes
from plausi.bench._evaluation.judged import MONITOR
from plausi.bench._evaluation.metrics import calibration_error, compare
from plausi.data._datasets.dataset import open_frames
from plausi.monitor import Guard, Monitor, attach_detector
from plausi.monitor._boxes.contents import Probability
from plausi.monitor._boxes.judge import BoxJudge
from plausi.monitor._boxes.task import BoxTask, FrameJudge
from plausi.monitor._tracking.sight import Sight

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # for the independent pipelines and the C driver

ROOT = Path(os.environ["PLAUSI_DATA"])
MODELS, ROAD = ROOT / "models/detectors", ROOT / "data/road"
GRADED = ("yolox-nano.onnx", "yolov5n-fp16.onnx", "yolov8n-int8.tflite")
MATCH = ("--match", "vehicle=car,truck,bus", "--match", "cyclist=person")
LABELLED = (ROAD / "waymo/train.json", "--calibration", ROAD / "waymo/calibration.json", *MATCH)
TOLERANCE = 1e-3
_ROUNDING = 1e-5  # A probability this near to the limit of the overlooked boxes may fall on either side.
_TIMED_FRAMES, _TURN = 84, 6
_USUAL_CONFIDENCE = 0.25
_PROBABILITY = "probability"

Row = dict[str, str]


def plausi(*arguments: object) -> str:
    """Runs a command, and gives its time and memory in words."""
    began = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", "plausi.cli", *map(str, arguments)], stdout=sys.stderr) as child:
        _, status, used = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"plausi {arguments[0]} failed")
    cpu, mebibytes = used.ru_utime + used.ru_stime, used.ru_maxrss / 1024
    return f"{time.perf_counter() - began:.0f} s, {cpu:.0f} s of CPU, {mebibytes:.0f} MiB"


def monitor_of(model: str, folder: Path, data: Sequence[object] = LABELLED) -> Monitor:
    path = folder / f"{Path(model).stem}.plausi"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        print(f"{model}: exported in {plausi('export', MODELS / model, *data, '-k', 'coco', '-o', path)}\n", flush=True)
    return Monitor.load(path)


def error_ratio(examined: Examined, rows: Any, wrong: Any, score: str = MONITOR) -> str:
    if not (wrong & rows).any():
        return "no phantom"
    scores = {name: values[rows] for name, values in examined.scores.items()}
    area = compare(scores, {}, wrong[rows], examined.boxes.drive[rows], BY_CONFIDENCE)[score]["missed_area"]
    return f"{area['value']:.2f}" + (" ({:.2f}-{:.2f})".format(*area["interval"]) if area["interval"] else "")


def _left_at_usual_confidence(examined: Examined) -> str:
    """The phantoms that pass where each score keeps as many right boxes as the usual confidence does."""
    boxes, scores = examined.boxes, examined.scores[MONITOR]
    usual = boxes.results["confidence"] >= _USUAL_CONFIDENCE
    limit = np.sort(scores[boxes.right])[(usual & boxes.right).sum() - 1]
    return f"{(usual & boxes.phantom).sum()} -> {((scores <= limit) & boxes.phantom).sum()}"


def phantoms(model: str, monitor: Monitor) -> Iterator[Row]:
    contents = monitor._contents
    for data in ("waymo/test.json", "fog"):
        examined = score_boxes(MODELS / model, contents, open_frames(ROAD / data))
        boxes, conditions = examined.boxes, examined.frames.images.column("condition")
        probability, counted = boxes.results["probability"], ~boxes.ignored
        examined.scores[_PROBABILITY] = -probability
        clear, rejected = boxes.right | boxes.phantom, boxes.results["reason"] != 0
        row = {"data": data, "right / phantoms": f"{boxes.right.sum():,} / {boxes.phantom.sum():,}"}
        row["error ratio"] = error_ratio(examined, clear, boxes.phantom)
        row["without feature maps"] = error_ratio(examined, clear, boxes.phantom, PLAIN)
        row["probability: phantoms"] = error_ratio(examined, clear, boxes.phantom, _PROBABILITY)
        row["probability: loose as wrong"] = error_ratio(examined, counted | boxes.right, ~boxes.right, _PROBABILITY)
        row["probability: duplicates too"] = error_ratio(examined, counted, ~boxes.matched, _PROBABILITY)
        for name in "probability", "confidence":
            error = calibration_error(boxes.results[name][counted], boxes.matched[counted], boxes.drive[counted])
            row[f"{name}: calibration error"] = f"{error['value']:.3f}"
        parts = {label.name: boxes.label == index for index, label in enumerate(contents.rule.labels)}
        if conditions:
            parts |= {name: np.take(conditions, boxes.frame) == name for name in ("night", "rain")}
        for name, part in parts.items():
            right, phantom = part & boxes.right, part & boxes.phantom
            row[name] = error_ratio(examined, part & clear, boxes.phantom)
            row[f"{name}: right rejected"] = f"{rejected[right].mean():.1%} of {right.sum():,}"
            row[f"{name}: phantoms rejected"] = f"{rejected[phantom].sum():,} of {phantom.sum():,}"
        yield row | {"phantoms left": _left_at_usual_confidence(examined)}


def _test_frames(count: int | None = None) -> Iterator[Any]:
    frames = open_frames(ROAD / "waymo/test.json")
    return frames.images.read(range(0, len(frames), len(frames) // count if count else 1))


def _timed(function: Callable[..., Any], *arguments: Any) -> tuple[int, Any]:
    """In the thread's own CPU time, which other programs disturb less than the clock's."""
    start = time.thread_time_ns()
    result = function(*arguments)
    return time.thread_time_ns() - start, result


def speed(model: str, monitor: Monitor) -> Iterator[Row]:
    from detection_pipelines import PIPELINES, cv2

    cv2.setNumThreads(1)
    frames = [np.ascontiguousarray(frame[..., ::-1]) for frame in _test_frames(_TIMED_FRAMES)]
    with attach_detector(MODELS / model, monitor, channels="bgr") as detector:
        session, guard, tensors = detector._session, Guard(monitor), monitor._contents.tensors
        judge = cast(FrameJudge, session.check)
        maps = [array.reshape(1, *tensor.shape) for array, tensor in zip(judge.arrays, tensors, strict=True)]
        guard._verified = True
        lanes = {"bare": PIPELINES[model](MODELS / model), "monitored": detector}
        times: dict[str, list[int]] = defaultdict(list)
        plain, sight = BoxJudge(monitor._contents.with_rule(visibility=None)), Sight(monitor._task.named_from)
        for first in range(0, len(frames), _TURN):
            for name, lane in list(lanes.items())[:: 1 if first // _TURN % 2 else -1]:
                lane(frames[first - 1])
                times[name] += [_timed(lane, frame)[0] for frame in frames[first : first + _TURN]]
        for turn, frame in product(range(3), frames):  # each is timed in the cold caches that the model leaves
            session.fill([frame])
            times["model"].append(_timed(session.backend.run)[0])
            decoding, found = _timed(judge.decode, frame)
            rows, view = found.boxes, monitor._task_as(BoxTask).view(frame)
            if turn == 0:
                times["decoding"].append(decoding)
                took, result = _timed(judge.check, found, frame)
                times["whole check"].append(took)
                times["health"].append(_timed(sight.add, result, frame, 1 / 30)[0])
                times["boxes"].append(len(rows))
                times["overlooked"].append(len(result.overlooked))
            elif turn == 1:
                times["no visibility"].append(_timed(plain.frame, judge._maps, rows, view, True, found.candidates)[0])
            else:
                times["guard"].append(_timed(guard.boxes, rows[:, :4], rows[:, 4], rows[:, 5], *maps)[0])
    middle = {name: float(np.median(values)) for name, values in times.items()}
    # Health looks at the pixels of only some frames, which a median would hide.
    middle["visibility"] = float(
        np.median(np.subtract(times["whole check"], times["no visibility"])) + np.mean(times["health"])
    )
    shares = {name: f"{took / 1e3:.0f} µs, {took / middle['model']:.2%}" for name, took in middle.items()}
    yield {
        "model": f"{middle['model'] / 1e6:.1f} ms",
        "boxes": f"{np.mean(times['boxes']):.1f}",
        "overlooked": f"{np.mean(times['overlooked']):.1f}",
        "decoding, with candidates": shares["decoding"],
        "the whole check": shares["whole check"],
        "visibility, with its part of health": shares["visibility"],
        "Guard.boxes, with health and no candidates": shares["guard"],
        "monitored / bare": f"{np.median(np.divide(times['monitored'], times['bare'])):.3f}",
        "monitor": f"{len(monitor._bytes) / 1024:.0f} KiB",
    }


def in_c(model: str, monitor: Monitor) -> Iterator[Row]:
    import detection_c
    from c_driver import TARGETS

    gaps: dict[str, float] = defaultdict(float)
    others = count = ties = 0
    clear = cast(Probability, monitor._contents.rule.probability).least + _ROUNDING
    with tempfile.TemporaryDirectory() as folder, attach_detector(MODELS / model, monitor) as detector:
        driver, judge = detection_c.build(TARGETS["native"], Path(folder)), cast(FrameJudge, detector._session.check)
        for frame in _test_frames():
            due = detector(frame)
            rows, candidates = judge.decode(frame)
            given = rows, judge.arrays, monitor._task_as(BoxTask).view(frame), candidates
            [(_, [got])] = detection_c.in_c(driver, [(monitor._bytes, [given])])
            count += len(due) + len(due.overlooked)
            others += sum(
                (v.reason, v.explain()) != (reason, text) for v, (reason, _, text) in zip(due, got, strict=True)
            )
            here = [(v.confidence, v.probability or 0) for v in due.overlooked]
            there = [(candidates.item(row, 4), probability) for row, probability in got.overlooked.items()]
            ties += len(here) != len(there)
            here, there = (sorted(pair for pair in own if pair[1] > clear) for own in (here, there))
            if [confidence for confidence, _ in here] != [confidence for confidence, _ in there]:
                others += 1
                continue
            pairs = {
                "score": [(v.score, score) for v, (_, score, _) in zip(due, got, strict=True) if score is not None],
                "probability": zip(
                    (*(v.probability for v in due), *(probability for _, probability in here)),
                    (*got.probabilities, *(probability for _, probability in there)),
                    strict=True,
                ),
                "visibility": [(due.visibility, got.shares[0])],
            }
            for name, own in pairs.items():
                gaps[name] = max([gaps[name], *(abs(a - b) for a, b in own)])
    widest = {f"widest gap in {name}": f"{gap:.6f}" for name, gap in gaps.items()}
    row = {"boxes": f"{count:,}", "other reason, text or overlooked boxes": str(others)}
    yield row | {"another number of overlooked boxes, ties included": str(ties)} | widest
    if others or max(gaps.values()) > TOLERANCE:
        sys.exit(1)


def main(task: str, folder: Path, models: Sequence[str]) -> None:
    for model in models:
        for row in {"phantoms": phantoms, "speed": speed, "c": in_c}[task](model, monitor_of(model, folder)):
            print(model, *(f"  {name}: {cell}" for name, cell in row.items()), sep="\n", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3:] or GRADED)
