"""`Guard`: verdicts, tracks, health and the log, for a model that the caller runs."""

import logging
import os
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from time import monotonic, perf_counter_ns
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._boxes.verdict import BoxVerdict
from ._format.codes import BAD_INPUT
from ._format.errors import InputError
from ._format.preprocessing import Preprocessing
from ._image.frame import Frame, glance
from ._image.function import probe_crops, require_same_inputs
from ._image.placement import Surroundings
from ._log.writer import Log, LogWriter
from ._monitor import Monitor, as_monitor
from ._tracking.health import Health
from ._tracking.rule import Evidence
from ._tracking.tracker import PLAIN_IDS, as_id, as_seconds
from ._tracking.watch import Watch
from ._verdict import Verdict, unjudged

Box = Sequence[float]
Pixels = NDArray[np.uint8]

_CLOSE_TIMEOUT = 5.0  # seconds to wait for another thread's frame
_guards: "weakref.WeakSet[Guard]" = weakref.WeakSet()


def is_bgr(channels: str) -> bool:
    if str(channels).lower() not in ("rgb", "bgr"):
        raise InputError(f"channels is {channels!r}: give 'rgb' or 'bgr'")
    return channels.lower() == "bgr"


def one_each(count: int, name: str, given: Iterable[Any] | None) -> list[Any]:
    """What the caller gave for each crop of a batch."""
    if given is None:
        return [None] * count
    # NumPy's own scalars are slow to work with.
    items = given.tolist() if type(given) is np.ndarray and given.ndim == 1 else list(given)
    if len(items) != count:
        raise ValueError(f"there are {count} crops and {len(items)} {name}: give one for each crop")
    return items


def _emptiness(crop: Any) -> str | None:
    """The model has an answer for an empty or one-coloured crop too, and `attach` would never have asked it."""
    if not isinstance(crop, np.ndarray) or crop.ndim < 2:
        return None
    if not crop.size:
        return "the crop is empty"
    channels = crop.size // (crop.shape[0] * crop.shape[1])
    if crop.item(channels - 1) != crop.item(-1):  # which spares most crops the full comparison
        return None
    return "the crop is blank" if (crop == crop[0, 0]).all() else None


def _write(
    log: LogWriter,
    verdict: Verdict,
    crop: Any,
    track: Hashable,
    stamp: float | None,
    camera: Hashable,
    box: Any,
    latency_ns: int,
    evidence: Evidence | None,
) -> None:
    """An id that named no single object is left out, so that the review does not join objects by it."""
    if evidence is None:
        log.write(verdict, crop, None, stamp, camera, box, latency_ns, None)
    else:
        log.write(verdict, crop, track, stamp, camera, box, latency_ns, evidence.verdict.state, evidence.accepts == 1)


class Guard:
    """Watches a model that runs in any runtime. Threads may share it; their frames take turns."""

    def __init__(
        self,
        monitor: str | os.PathLike[str] | Monitor,
        *,
        channels: str = "rgb",
        log: str | os.PathLike[str] | Log | None = None,
        track_rule: str = "steady",
    ) -> None:
        """Loads a monitor. Raises InputError if it cannot be trusted.

        `channels` is the order in your crops: "rgb", or "bgr" as OpenCV has it. `log` is a folder for the safety log,
        or a `Log`. `track_rule` is "steady", or "changing" for objects that change state, such as traffic lights.
        """
        self._bgr = is_bgr(channels)
        self._monitor = as_monitor(monitor)
        self._watch = Watch(self._monitor._any.calibration, track_rule)
        self._live = True
        self._closed = False
        self._unverified = True
        # Re-entrant, because a signal handler that closes the guard runs in the thread that may hold it.
        self._lock = threading.RLock()
        self._log: LogWriter | None = None
        self._start_log(log, None)
        _guards.add(self)

    def _start_log(self, log: str | os.PathLike[str] | Log | None, model: Path | None) -> None:
        if log is not None:
            rule = self._watch.rule_name
            self._log = LogWriter(log, self._monitor, model, self._bgr, wait=not self._live, track_rule=rule)
            weakref.finalize(self, self._log.close)

    @property
    def outputs(self) -> list[str]:
        """The names of the tensors that a call takes, in order: the logits, then each tap. For `boxes`, the taps."""
        return [tensor.name for tensor in self._monitor._any.tensors]

    def verify(
        self, preprocess: Callable[[Pixels], ArrayLike], run: Callable[[NDArray[Any]], Iterable[ArrayLike]]
    ) -> None:
        """Raises InputError unless your pipeline is the one that the monitor was fitted on. Call it at start-up.

        `preprocess` makes the model's input from one crop. `run` takes an input with its batch axis, and returns
        the tensors that `outputs` names.
        """
        preprocessing = self._monitor._any.model.preprocessing
        crops = [np.ascontiguousarray(crop[..., ::-1] if self._bgr else crop) for crop in probe_crops(preprocessing)]
        require_same_inputs(preprocessing, [np.array(preprocess(crop)) for crop in crops])  # it may reuse one buffer
        tensors = list(run(self._monitor.probe()))
        if len(tensors) != len(self.outputs):
            raise InputError(f"your model gives {len(tensors)} tensors: fetch these, in order: {self.outputs}")
        self._monitor.verify(*tensors)
        self._unverified = False

    def __call__(
        self,
        logits: ArrayLike,
        *features: ArrayLike,
        crop: Pixels | None = None,
        track: Hashable = None,
        stamp: float | None = None,
        camera: str | None = None,
        box: Box | None = None,
    ) -> Verdict:
        """Judges one crop from the model's tensors, with or without a batch axis of 1. No value makes it raise.

        `crop` is what the preprocessing was given, for the log. `track` names the object among those of `camera`, and
        gives the verdict its `track`. `stamp` is the frame's time in seconds. `box` is x, y, width and height.
        """
        with self._lock:
            self._require_ready()
            start = perf_counter_ns()
            verdict = self._judge(crop, logits, *features)
            self._observe_one(verdict, crop, track, box, stamp, camera, start)
            return verdict

    def batch(
        self,
        logits: ArrayLike = (),
        *features: ArrayLike,
        crops: Iterable[Pixels] | None = None,
        tracks: Iterable[Hashable] | None = None,
        stamp: float | None = None,
        camera: str | None = None,
        boxes: Iterable[Box | None] | None = None,
    ) -> list[Verdict]:
        """One verdict for each crop of a frame, from tensors with a leading batch axis.

        Without tensors, or with empty ones, it tells `health` that the camera is alive.
        """
        arrays = [np.asarray(tensor) for tensor in (logits, *features)]
        if len({array.shape[:1] for array in arrays}) != 1 or not arrays[0].ndim:
            shapes = ", ".join(str(array.shape) for array in arrays)
            raise ValueError(f"the tensors have the shapes {shapes}: give each a first axis with one row for each crop")
        count = len(arrays[0])
        pixels, ids = one_each(count, "images", crops), one_each(count, "tracks", tracks)
        places = one_each(count, "boxes", boxes)
        with self._lock:
            self._require_ready()
            start = perf_counter_ns()
            verdicts = list(map(self._judge, pixels, *arrays))
            self._observe(verdicts, pixels, ids, places, stamp, camera, start)
            return verdicts

    def boxes(
        self,
        boxes: ArrayLike,
        confidences: ArrayLike,
        classes: ArrayLike,
        *feature_maps: ArrayLike,
        frame: Pixels | Frame | None = None,
        tracks: Iterable[Hashable] | None = None,
        stamp: float | None = None,
        camera: str | None = None,
    ) -> list[BoxVerdict]:
        """One verdict for each box that a detector found in one frame, in order. No value makes it raise.

        A box is x, y, width and height in the pixels of the model's input, and a class is the model's own index.
        `frame` is what the preprocessing was given, for the log and for health.
        """
        judge = self._monitor._box_judge
        with self._lock:
            self._require_ready()
            start = perf_counter_ns()
            problem = None if frame is None else _emptiness(frame)
            verdicts = judge(boxes, confidences, classes, feature_maps, problem and problem.replace("crop", "frame"))
            if tracks is not None:
                tracks = None if verdicts and not verdicts[0]._is_box else one_each(len(verdicts), "tracks", tracks)
            placed = judge.contents.model.preprocessing
            self._observe_boxes(verdicts, frame, placed, tracks, stamp, camera, start)
            return verdicts

    def _observe_boxes(
        self,
        verdicts: Sequence[BoxVerdict],
        frame: Any,
        placed: Preprocessing | None,
        tracks: Sequence[Any] | None,
        stamp: Any,
        camera: Any,
        start: int,
    ) -> None:
        """`placed` is given where the boxes are in the input's pixels."""
        nothing: list[Any] = [None] * len(verdicts)
        boxes = nothing if self._log is None else [verdict.box for verdict in verdicts]
        crops = [box and frame is not None and Surroundings(frame, box, self._bgr, placed) for box in boxes]
        self._observe(verdicts, crops, tracks or nothing, boxes, stamp, camera, start, glance(frame))

    def _require_ready(self) -> None:
        if self._closed:
            raise ValueError("the guard is closed")
        if self._unverified:
            self._unverified = False
            logging.getLogger("plausi").warning(
                "plausi cannot tell whether your preprocessing and model are the monitor's: call verify() at start-up"
            )

    def _judge(self, crop: Any, *tensors: ArrayLike) -> Verdict:
        if crop is not None and (problem := _emptiness(crop)):
            return unjudged(BAD_INPUT, self._monitor._knowledge, problem)
        return self._monitor.check(*tensors)

    def _observe(
        self,
        verdicts: Sequence[Verdict],
        crops: Sequence[Any],
        tracks: Sequence[Any],
        boxes: Sequence[Any],
        stamp: Any,
        camera: Any,
        start: int,
        glance: bytes | None = None,
    ) -> None:
        """Tracks, counts and logs one frame's verdicts, or some of them. The caller holds the lock.

        The sequences run in step. `start` is when their work began, in nanoseconds. `glance` samples the frame.
        """
        latency_ns = 0 if self._log is None else perf_counter_ns() - start
        ids = tracks if PLAIN_IDS.issuperset(map(type, tracks)) else list(map(as_id, tracks))
        camera = as_id(camera)
        if stamp is not None:
            stamp = as_seconds(stamp)
        found = self._watch.add(verdicts, ids, stamp, camera, monotonic() if self._live else 0.0, glance)
        if self._log is not None and verdicts:
            log, latency_ns = self._log, latency_ns // len(verdicts)
            for verdict, crop, track, box, evidence in zip(verdicts, crops, ids, boxes, found, strict=True):
                _write(log, verdict, crop, track, stamp, camera, box, latency_ns, evidence)

    def _observe_one(
        self, verdict: Verdict, crop: Any, track: Any, box: Any, stamp: Any, camera: Any, start: int
    ) -> None:
        """`_observe` for a single crop, without the cost of its lists."""
        latency_ns = 0 if self._log is None else perf_counter_ns() - start
        if type(track) not in PLAIN_IDS:
            track = as_id(track)
        if type(camera) not in PLAIN_IDS:
            camera = as_id(camera)
        if type(stamp) is not float or stamp - stamp:  # which is NaN unless it is finite
            stamp = None if stamp is None else as_seconds(stamp)
        evidence = self._watch.add_one(verdict, track, stamp, camera, monotonic() if self._live else 0.0)
        if self._log is not None:
            _write(self._log, verdict, crop, track, stamp, camera, box, latency_ns, evidence)

    @property
    def health(self) -> Health:
        """The condition now. It never waits for a frame, so a watchdog may ask while the model hangs."""
        return self._watch.health(monotonic() if self._live else 0.0, 0 if self._log is None else self._log.dropped)

    def close(self) -> None:
        """Writes what is left of the log. A signal handler may call it."""
        self._close(lambda: None)

    def _close(self, release: Callable[[], None]) -> None:
        """`release` frees the model. It is left out while another thread hangs in that model."""
        locked = self._lock.acquire(timeout=_CLOSE_TIMEOUT)
        try:
            self._closed = True
            if self._log is not None:
                self._log.close()
            if locked:
                release()
        finally:
            if locked:
                self._lock.release()

    def __enter__(self) -> "Guard":
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()


def attached_guard(
    monitor: Monitor, model: Path, channels: str, log: str | os.PathLike[str] | Log | None, track_rule: str, live: bool
) -> Guard:
    """For a model that plausi runs itself. Frames that are not `live` have no time but their stamps."""
    guard = Guard(monitor, channels=channels, track_rule=track_rule)
    guard._live = live
    guard._start_log(log, model)
    return guard


def _after_fork() -> None:
    """A child has none of its parent's threads: neither one that held a lock, nor the log's writer."""
    for guard in _guards:
        guard._lock = threading.RLock()
        if guard._log is not None:
            guard._log.forked()


os.register_at_fork(after_in_child=_after_fork)
