"""`attach`: a classifier that judges its own predictions."""

import os
import threading
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from time import monotonic, perf_counter_ns
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._backend.loader import Provider
from ._format.errors import InputError
from ._kernel.rule import BAD_INPUT
from ._log.writer import Log, LogWriter
from ._monitor import Monitor
from ._session import Session
from ._tracking.health import Health
from ._tracking.tracker import as_id, as_seconds
from ._tracking.watch import Watch
from ._verdict import Verdict, unjudged

Box = Sequence[float]
_PLAIN_IDS = (int, str, type(None))


class Classifier:
    """A model with its monitor. Threads may share it; their frames take turns."""

    def __init__(self, session: Session, monitor: Monitor, log: LogWriter | None = None, live: bool = True) -> None:
        """Private: use `attach`. Frames that are not `live` have no time but their stamps."""
        self._session = session
        self._monitor = monitor
        self._log = log
        self._live = live
        self._watch = Watch(monitor._contents.calibration)
        self._lock = threading.Lock()
        self._closed = False

    def __call__(
        self,
        crop: NDArray[np.uint8],
        *,
        track: Hashable = None,
        stamp: float | None = None,
        camera: str | None = None,
        box: Box | None = None,
    ) -> Verdict:
        """Classifies and judges one H x W x 3 crop of any size. No crop makes it raise.

        `track` names the physical sign among those of `camera`, and gives the verdict its `track`. `stamp` is the
        frame's time in seconds. `box` is the crop's x, y, width and height in the frame, for the log.
        """
        if type(track) not in _PLAIN_IDS:
            track = as_id(track)
        source = camera if type(camera) in _PLAIN_IDS else as_id(camera)
        if stamp is not None:
            stamp = as_seconds(stamp)
        with self._lock:
            if self._closed:
                raise ValueError("the classifier is closed")
            start = perf_counter_ns()
            verdict = self._unreadable(crop) if isinstance(crop, InputError) else self._session(crop)
            latency = perf_counter_ns() - start
            now = self._watch.heard = monotonic()
            whole = self._watch.add(verdict, track, now * self._live if stamp is None else stamp, source)
            if whole is not None:
                verdict._track = whole
            if self._log is not None:
                state = None if whole is None else whole.state
                self._log.write(verdict, crop, track, stamp, source, box, latency, state)
            return verdict

    def _unreadable(self, problem: InputError) -> Verdict:
        """The readers hand over the reason in place of a frame, so that it is tracked, counted and logged too."""
        return unjudged(BAD_INPUT, self._monitor._knowledge, str(problem))

    def batch(
        self,
        crops: Iterable[NDArray[np.uint8]],
        *,
        tracks: Iterable[Hashable] | None = None,
        stamp: float | None = None,
        camera: str | None = None,
        boxes: Iterable[Box | None] | None = None,
    ) -> list[Verdict]:
        """One verdict for each crop of a frame, in order. An empty batch tells `health` that the camera is alive."""
        crops = list(crops)
        ids = [None] * len(crops) if tracks is None else list(tracks)
        places = [None] * len(crops) if boxes is None else list(boxes)
        for name, given in ("tracks", ids), ("boxes", places):
            if len(given) != len(crops):
                raise ValueError(f"there are {len(crops)} crops and {len(given)} {name}: give one for each crop")
        self._watch.heard = monotonic()
        return [
            self(crop, track=track, stamp=stamp, camera=camera, box=box)
            for crop, track, box in zip(crops, ids, places, strict=True)
        ]

    @property
    def health(self) -> Health:
        """The condition now. It never waits for a frame, so a watchdog may ask while the model hangs."""
        return self._watch.health(monotonic(), 0 if self._log is None else self._log.dropped)

    def close(self) -> None:
        """Frees the model, and writes what is left of the log."""
        with self._lock:
            if self._closed:
                return
            self._closed = True
            try:
                self._session.backend.close()
            finally:
                if self._log is not None:
                    self._log.close()

    def __enter__(self) -> "Classifier":
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()


def attach(
    model: str | os.PathLike[str],
    monitor: str | os.PathLike[str] | Monitor,
    *,
    channels: str = "rgb",
    threads: int = 1,
    log: str | os.PathLike[str] | Log | None = None,
    providers: Sequence[Provider] | None = None,
    delegates: Sequence[object] | None = None,
) -> Classifier:
    """Loads an ONNX or TFLite model with its monitor. Raises InputError if either cannot be trusted.

    `channels` is the order in your crops, whatever the model wants: "rgb", or "bgr" as OpenCV has it.
    `log` is a folder for the safety log, or a `Log`. `providers` are onnxruntime's and `delegates` are TFLite's.
    """
    if str(channels).lower() not in ("rgb", "bgr"):
        raise InputError(f"channels is {channels!r}: give 'rgb' or 'bgr'")
    bgr = channels.lower() == "bgr"
    return _open(Path(model), monitor, log, bgr, live=True, threads=threads, providers=providers, delegates=delegates)


def attach_recorded(model: Path, monitor: Path, *, threads: int, log: Path | None) -> Classifier:
    """For frames from files: the log may slow them down, and no result depends on how fast they are read."""
    return _open(model, monitor, log, False, live=False, threads=threads)


def _open(
    model: Path,
    monitor: str | os.PathLike[str] | Monitor,
    log: str | os.PathLike[str] | Log | None,
    frames_are_bgr: bool,
    live: bool,
    **runtime: Any,
) -> Classifier:
    loaded = monitor if isinstance(monitor, Monitor) else Monitor.load(monitor)
    session = Session(model, loaded._contents, frames_are_bgr=frames_are_bgr, **runtime)
    writer = None if log is None else LogWriter(log, loaded, model, frames_are_bgr, wait=not live)
    return Classifier(session, loaded, writer, live)
