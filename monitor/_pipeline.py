"""The path that every frame takes, whoever runs the model: it is judged, tracked, counted for health, and logged."""

import os
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from math import isfinite
from pathlib import Path
from time import monotonic, perf_counter_ns
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ._format.errors import InputError
from ._image.frame import pixel_sample
from ._log import Log
from ._monitor import Monitor
from ._tracking.following import Trackers
from ._tracking.health import Health
from ._tracking.rule import Evidence
from ._tracking.tracker import as_id, as_seconds
from ._tracking.watch import Watch
from ._verdict import AnyVerdict, FrameResult, Origin

if TYPE_CHECKING:
    from ._log.writer import LogWriter

Box = Sequence[float]
Self = TypeVar("Self", bound="Front")

_CLOSE_TIMEOUT = 5.0  # seconds to wait for another thread's frame
_pipelines: "weakref.WeakSet[Pipeline]" = weakref.WeakSet()


def is_bgr(channels: str) -> bool:
    if str(channels).lower() not in ("rgb", "bgr"):
        raise InputError(f"channels is {channels!r}: give 'rgb' or 'bgr'")
    return channels.lower() == "bgr"


def miscounted(count: int, items: str, given: int, name: str) -> ValueError:
    return ValueError(f"there are {count} {items} and {given} {name}: give one for each")


def as_list(given: Iterable[Any] | None) -> list[Any] | None:
    if type(given) is np.ndarray and given.ndim == 1:
        return list(given.tolist())  # NumPy's own scalars are slow to work with
    return None if given is None else list(given)


def one_each(count: int, name: str, given: Iterable[Any] | None) -> list[Any]:
    """Lists what the caller gave for each crop of a frame."""
    if (items := as_list(given)) is None:
        return [None] * count
    if len(items) != count:
        raise miscounted(count, "crops", len(items), name)
    return items


class Pipeline:
    """Threads may share it; their frames take turns."""

    def __init__(
        self,
        monitor: Monitor,
        bgr: bool,
        log: str | os.PathLike[str] | Log | None,
        track_rule: str,
        model: Path | None = None,
        live: bool = True,
        known: Callable[[Hashable], Sequence[tuple[str, str]]] | None = None,
        trackers: Trackers | None = None,
    ) -> None:
        """Frames that are not `live` come from files: the log may slow them down, and only stamps tell their time.

        `known` is a method that gives the states of a camera that only the front knows of. `trackers` give a
        detector's boxes their ids.
        """
        self._known = known and weakref.WeakMethod(known)  # or a discarded front would keep its log open
        self._task, self._bgr, self._live, self._closed = monitor._task, bgr, live, False
        self._name = self._task.kind if model else "guard"
        self._watch = Watch(self._task, track_rule, trackers)
        # Re-entrant, because a signal handler that closes the pipeline runs in the thread that may hold it.
        self._lock = threading.RLock()
        self.log: LogWriter | None = None
        if log is not None:
            from ._log import writer  # which would add a tenth to the start of a node that keeps no log

            self.log = writer.LogWriter(log, monitor, model, bgr, wait=not live, track_rule=track_rule.lower())
            weakref.finalize(self, self.log.close)
        _pipelines.add(self)

    def process(
        self,
        judge: Callable[[Sequence[Any]], FrameResult[AnyVerdict]],
        images: Sequence[Any],
        tracks: Sequence[Any] | None,
        boxes: Sequence[Any],
        stamp: Any,
        camera: Any,
        frame: Any = None,
        origin: Origin | None = None,
    ) -> FrameResult[AnyVerdict]:
        """Takes one frame, or some of its crops, through `judge(images)` and all that follows.

        `tracks` has an id for each verdict, and `boxes` a box for each crop. `frame` is the whole picture, if known.
        """
        with self._lock:
            if self._closed:
                raise ValueError(f"the {self._name} is closed")
            log = self.log
            if log is None:
                result = judge(images)
            else:
                start = perf_counter_ns()
                result = judge(images)
                latency_ns = perf_counter_ns() - start
            if tracks is None or len(tracks) != len(result):
                if tracks is not None and not result._stands_in:
                    raise miscounted(len(result), self._task.items, len(tracks), "tracks")
                tracks = [None] * len(result)
            result.stamp = stamp if type(stamp) is float and isfinite(stamp) else as_seconds(stamp)
            result.camera = None if camera is None else as_id(camera)
            if origin is not None:
                result._origin = origin
            result._pixel_sample = None if frame is None else pixel_sample(frame)
            found = self._watch.add(result, tracks, monotonic() if self._live else 0.0, frame)
            if log is not None:
                self.hand_over(log, result, images, boxes, frame, found, latency_ns)
            return result

    def hand_over(
        self,
        log: "LogWriter",
        result: FrameResult[Any],
        images: Sequence[Any],
        boxes: Sequence[Any],
        frame: Any,
        found: Sequence[Evidence | None],
        latency_ns: int,
    ) -> None:
        """Gives the log the frame and its verdicts. It is public so that the benchmark can time it."""
        shown, stamp, camera = self._task.for_log(result, images, boxes, self._bgr), result.stamp, result.camera
        is_single_crop = len(result) == 1 and frame is None and not self._task.whole_frames
        if not (is_single_crop and log.joins_frame(result)):
            shown = iter(listed := list(shown))
            log.begin_frame(result, frame, (box for _, box, _ in listed), self.condition(camera), latency_ns)
        latency_ns //= len(result) or 1
        for verdict, (picture, box, space), evidence in zip(result, shown, found, strict=True):
            if evidence is None:  # its id named no single object, so the review must join nothing by it
                log.write(verdict, picture, None, stamp, camera, box, latency_ns, None, False, space)
            else:
                state, first = evidence.verdict.state, evidence.accepts == 1
                log.write(verdict, picture, evidence.id, stamp, camera, box, latency_ns, state, first, space)

    def health(self, known: Sequence[tuple[str, str]]) -> Health:
        dropped = 0 if self.log is None else self.log.dropped
        return self._watch.health(monotonic() if self._live else 0.0, dropped, known)

    def condition(self, camera: Any) -> tuple[str, str | None]:
        """The state of one camera and of the model, with its explanation unless it is `ok`."""
        known = self._known and self._known()
        return self._watch.condition(camera, monotonic() if self._live else 0.0, known(camera) if known else ())

    def close(self, release: Callable[[], None]) -> None:
        """`release` frees the model. It is left out while another thread hangs in that model."""
        locked = self._lock.acquire(timeout=_CLOSE_TIMEOUT)
        try:
            self._closed = True
            if self.log is not None:
                self.log.close()
            if locked:
                release()
        finally:
            if locked:
                self._lock.release()

    def forked(self) -> None:
        """A child has none of its parent's threads: neither one that held the lock, nor the log's writer."""
        self._lock = threading.RLock()
        if self.log is not None:
            self.log.forked()


def _after_fork() -> None:
    for pipeline in _pipelines:
        pipeline.forked()


os.register_at_fork(after_in_child=_after_fork)


class Front:
    """What `Guard`, `Classifier` and `Detector` share. Each only turns its caller's arguments into a pipeline's."""

    _pipeline: Pipeline

    @property
    def health(self) -> Health:
        """The condition now. It never waits for a frame, so a watchdog may ask while the model hangs."""
        return self._pipeline.health(self._findings())

    def _findings(self) -> list[tuple[str, str]]:
        """Each state of health that only the front knows of, with its explanation."""
        return []

    def close(self) -> None:
        """Writes what is left of the log, and frees a model that plausi runs. A signal handler may call it."""
        self._pipeline.close(self._release)

    def _release(self) -> None:
        """Frees the model, if plausi runs one."""

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()
