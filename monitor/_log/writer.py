"""The safety log's two ends: a hand-over that never blocks a frame, and the thread that writes."""

import atexit
import errno
import logging
import numbers
import os
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Hashable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import monotonic_ns, time_ns
from typing import Any, NamedTuple

import numpy as np

from .._format.codes import PACKED_SCORE, UNMONITORED
from .._format.errors import InputError
from .._task import Loaded
from .._verdict import FrameResult, Verdict
from . import Log
from .crops import (
    ACCEPT_PERIOD,
    FIRST,
    NEAR,
    RANDOM,
    REJECTED,
    UNSAMPLED,
    BoxSampler,
    CropSampler,
    Weights,
    copy_of,
    near_from,
)
from .format import encoded
from .frames import FrameEntry, Frames, Picture, copy_of_frame
from .pictures import annotation_fields, crop_fields, picture_fields
from .records import Entry, as_box, frame_fields, start_fields, verdict_fields

_MAX_RECORDS = 16_384  # waiting to be written
_BACKLOG = 256  # records, from which the writer takes no rest and a caller with `wait` waits
_MAX_CROP_BYTES = 32 << 20
_PERIOD = 0.2  # seconds from the start of one chunk to the start of the next
_FILE_PERIODS = 3  # for input from files, where a slow model would make chunks too small to compress well
_POLITE = 0.1  # seconds of a period in which the writer steps aside after each record
_LATE_NS = 600_000_000  # a writer this far behind leaves crops out, to catch up with the verdicts
_CLOSE_TIMEOUT = 5.0
_DISK_IS_FULL = (errno.ENOSPC, errno.EDQUOT)
_score_in = PACKED_SCORE.unpack_from
_logger = logging.getLogger("plausi")


def _checked(log: Log, monitor: Loaded) -> Path:
    if not isinstance(log.folder, str | os.PathLike) or not os.fspath(log.folder):
        raise InputError(f"the log's folder is {log.folder!r}: give a path")
    if not isinstance(log.crops, bool | np.bool_):
        raise InputError(f"the log's crops is {log.crops!r}: give True or False")
    least = 4 * len(monitor._bytes) + (256 << 10)
    if log.max_bytes is not None and not (isinstance(log.max_bytes, numbers.Real) and least <= log.max_bytes < 2**63):
        raise InputError(f"the log's cap is {log.max_bytes!r}: give at least {least:,} bytes for this monitor")
    folder = Path(log.folder).expanduser().absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        if error.errno not in _DISK_IS_FULL:  # which must not keep a vehicle from starting
            raise InputError(f"cannot log to {folder}: {error.strerror}; name a folder that can be written") from None
    return folder


class Wakeup:
    """Ends the writer's rest early.

    An `Event` is not safe in a signal handler. On Python 3.10 and 3.11, `SimpleQueue.get` may wait for ever if its
    timeout is nearly zero. A bare lock has neither trap.
    """

    def __init__(self) -> None:
        self._unset = threading.Lock()
        self._unset.acquire()

    def set(self) -> None:
        with suppress(RuntimeError):  # it is set already
            self._unset.release()

    def wait(self, seconds: float) -> bool:
        """Returns whether it was set, before the call or within `seconds`, and clears it."""
        return self._unset.acquire(timeout=max(seconds, 0))


class _Record(NamedTuple):
    """A verdict, a frame with its first verdict, or a frame that has none. It is written or lost as one."""

    frame: FrameEntry | None
    verdict: Entry | None

    def without_images(self) -> "_Record":
        frame, verdict = self
        return _Record(frame and frame._replace(picture=None), verdict and verdict._replace(crop=None))

    @property
    def image_bytes(self) -> int:
        picture, crop = self.frame and self.frame.picture, self.verdict and self.verdict.crop
        return (picture.size if picture else 0) + (crop.pixels.size if crop else 0)


class LogWriter:
    """One thread at a time may write. With `wait`, for input from files, none is dropped for lack of time."""

    def __init__(
        self,
        log: str | os.PathLike[str] | Log,
        monitor: Loaded,
        model: Path | None,
        frames_are_bgr: bool,
        *,
        wait: bool = False,
        track_rule: str = "steady",
    ) -> None:
        # mcap and Pillow are loaded only for a log.
        from PIL import Image

        from .files import LogFiles

        log = log if isinstance(log, Log) else Log(log)
        folder, cap = _checked(log, monitor), None if log.max_bytes is None else int(log.max_bytes)
        start = start_fields(monitor, model, crops=bool(log.crops), live=not wait, track_rule=track_rule)
        self._new_run = partial(LogFiles, folder, start, monitor._bytes, cap)
        self._bgr, self._wait, self._crops = frames_are_bgr, wait, bool(log.crops)
        self._near = near_from(monitor._task.contents.rule.score, monitor._task.contents.threshold)
        self._task, self._of_boxes = monitor._task, monitor._task.whole_frames
        self._closing = self._closed = False
        self._reset()
        Image.preinit()  # or the first crop imports modules in mid-drive
        self._start()
        atexit.register(self.close)

    def _reset(self) -> None:
        self._files = self._new_run()
        self._sampler = BoxSampler(limited=True) if self._of_boxes else CropSampler(limited=not self._wait)
        self._frames, self._weights = Frames(not self._wait, self._of_boxes), Weights()
        self._frame: int | None = None  # to which the next verdict belongs
        self._begun: FrameEntry | None = None  # waits for its first verdict
        self._clocks: tuple[int, int] | None = None  # which all the boxes of a frame share
        self._queue: deque[tuple[FrameEntry | None, tuple[Any, ...] | None, str, bool]] = deque()
        self._again: list[_Record] = []  # of a chunk that the disk refused, now without their images
        self._room = 0 if self._closing else _MAX_RECORDS
        self._wakeup = Wakeup()
        self._thread = threading.Thread(target=self._run, name="plausi log", daemon=True)
        # The caller changes the first row and the writer the second, so neither needs a lock.
        self._sent = self._frames_sent = self._empty_frames = self._refused = self._crop_bytes_in = 0
        self._written = self._lost = self._crop_bytes_out = 0
        self._failing = self._said_crops_lack = self._has_picture = False
        self._unusual = True  # whether `write` has more to do than to hand over

    def _start(self) -> None:
        self._thread.start()
        self._unusual = self._wait

    def forked(self) -> None:
        """Resets it in a child process, whose first verdict starts a new run. The parent's file is left alone."""
        self._files.close()
        self._reset()

    @property
    def dropped(self) -> int:
        """How many verdicts, and frames without one, are not in the log and are not waiting to be."""
        return max(self._sent + self._empty_frames - self._written, 0) if self._closed else self._refused + self._lost

    @property
    def _has_room_for_pixels(self) -> bool:
        return self._crop_bytes_in - self._crop_bytes_out < _MAX_CROP_BYTES

    def joins_frame(self, result: FrameResult[Any]) -> bool:
        """Whether a crop that was given by itself belongs to a frame that has begun. If so, `write` puts it there."""
        self._frame = self._frames.joined_by(result, monotonic_ns())
        return self._frame is not None

    def begin_frame(
        self,
        result: FrameResult[Any],
        image: Any,
        boxes: Iterable[Any],
        condition: tuple[str, str | None],
        latency_ns: int,
    ) -> None:
        """Hands a frame over, and never raises. Each of its verdicts must follow. Only a sampled `image` is copied."""
        if self._unusual:
            self._prepare()
        self._frame, clocks = self._frames_sent, (time_ns(), monotonic_ns())
        entry = self._frames.begin(self._frame, result, image, condition, latency_ns, *clocks)
        if result.overlooked:
            entry = entry._replace(overlooked=self._overlooked(result, image))
        has_room = len(self._queue) < self._room
        if image is not None and self._crops and has_room and self._has_room_for_pixels:
            kind = self._frames.picture_kind(result, self._near)
            if kind and (copy := copy_of_frame(image)):
                entry = entry._replace(picture=Picture(kind, *copy, list(zip(result, map(as_box, boxes), strict=True))))
        self._begun, self._clocks = entry if result else None, clocks if self._of_boxes else None
        if result:
            return
        if has_room:
            self._crop_bytes_in += entry.picture.size if entry.picture else 0
            self._queue.append((entry, None, UNSAMPLED, False))
        else:
            self._refused += 1
        self._empty_frames += 1
        self._frames_sent += 1

    def _overlooked(self, result: FrameResult[Any], image: Any) -> list[tuple[Verdict, Any, str | None]]:
        """Places the overlooked boxes as the task places the model's own."""
        apart = FrameResult(result.overlooked)
        apart._boxes_in_input = result._boxes_in_input
        shown = self._task.for_log(apart, (image,), (), self._bgr)
        return [(verdict, box, space) for verdict, (_, box, space) in zip(apart, shown, strict=True)]

    def write(
        self,
        verdict: Verdict,
        crop: Any,
        track: Hashable,
        stamp: Any,
        camera: Hashable,
        box: Any,
        latency_ns: Any,
        track_state: Any,
        first: bool = False,
        box_space: str | None = None,
    ) -> None:
        """Hands a verdict over, and never raises. Senseless metadata is left out. `first` marks a track's first accept.

        The model has just emptied the caches, so every step here is slow. What can wait is left to the writer: only
        `crop` and `box` are copied, and the caller must not change the rest.
        """
        if self._unusual:
            self._prepare()
        sequence, frame, kept, sampled = self._sent, self._begun, None, False
        wall_ns, now = self._clocks or (time_ns(), monotonic_ns())
        if len(self._queue) >= self._room:
            self._refused += 1
        else:
            if verdict._reason:
                kind = REJECTED if verdict._reason != UNMONITORED else UNSAMPLED
            else:
                kind = FIRST if first else NEAR if _score_in(verdict._record)[0] >= self._near else RANDOM
            if kind is not UNSAMPLED and (kind is not RANDOM or not sequence % ACCEPT_PERIOD):
                seconds = self._frames.elapsed if self._of_boxes else now / 1e9
                sampled = self._sampler.takes(kind, camera, track, seconds, sequence)
            if sampled:
                if self._crops and self._has_room_for_pixels:
                    kept = copy_of(crop)
                    self._crop_bytes_in += kept.pixels.size if kept else 0
                self._sampler.took(kind, camera, track, seconds, kept)
            if type(box) is not tuple and box is not None:
                box = as_box(box)
            entry = (
                sequence,
                wall_ns,
                now,
                verdict,
                kept,
                track,
                stamp,
                camera,
                box,
                latency_ns,
                track_state,
                box_space,
                self._frame,
            )
            if frame and frame.picture:
                self._crop_bytes_in += frame.picture.size
            self._queue.append((frame, entry, kind, sampled))
        # Last, since the writer takes any earlier verdict or frame that is not in the queue as dropped.
        self._sent = sequence + 1
        if frame:
            self._begun, self._frames_sent = None, frame.frame + 1

    def _prepare(self) -> None:
        if self._thread.ident is None and self._room:
            try:
                self._start()
            except RuntimeError as error:  # the process may have no further thread
                self._room = 0
                _logger.warning("plausi: the log is dropping records: %s", error)
            # A child of `multiprocessing` ends without running `atexit`.
            if children := sys.modules.get("multiprocessing.util"):
                children.Finalize(None, self.close, exitpriority=0)
        while self._wait and self._thread.is_alive():
            if len(self._queue) < _BACKLOG and self._has_room_for_pixels:
                break
            self._wakeup.set()
            time.sleep(0.002)

    def close(self) -> None:
        """Writes what is waiting and ends the file. It gives up on a stalled disk after five seconds."""
        if self._closed:
            return
        self._room, self._closing = 0, True
        self._wakeup.set()
        # The garbage collector closes a discarded log, and may run in the writer's own thread.
        if self._thread.ident is not None and self._thread is not threading.current_thread():
            self._thread.join(_CLOSE_TIMEOUT)
        self._closed = True
        atexit.unregister(self.close)

    def _run(self) -> None:
        first, last = True, False
        while not last:
            began = time.monotonic()
            last = self._write_chunk(began, first)
            first = False
            if not (self._closing or self._again or len(self._queue) >= _BACKLOG):
                self._wakeup.wait(began + _PERIOD * (_FILE_PERIODS if self._wait else 1) - time.monotonic())

    def _write_chunk(self, began: float, first: bool) -> bool:
        """Returns whether it was the last of the run."""
        files, closing, sent, frames_sent = self._files, self._closing, self._sent, self._frames_sent
        polite = not closing and len(self._queue) < _BACKLOG
        taken, self._again, retrying = self._again, [], bool(self._again)
        try:
            if first:
                files.begin()
            for record in taken:
                self._add(record)
            while self._queue and not (retrying or files.full) and time.monotonic() < began + _PERIOD:
                taken.append(self._record(*self._queue.popleft()))
                self._add(taken[-1])
                if polite and time.monotonic() < began + _POLITE:
                    time.sleep(1e-5)  # hands the GIL to a frame, which would otherwise wait 5 ms for it
            if not self._queue:
                files.skip_to(sent, time_ns())
                files.skip_to_frame(frames_sent, time_ns())
            files.commit(last=closing and not self._queue)
        except Exception as error:
            files.abandon()
            if any(record.image_bytes for record in taken):  # the verdicts alone may still fit
                self._again = [record.without_images() for record in taken]
                return False
            self._lost += len(taken)
            if not self._failing:
                _logger.warning("plausi: the log is dropping records: %s", error)
            self._failing = True
            return closing and not taken  # after a last verdict, one more try to record the loss
        if retrying:
            self._say_crops_lack("there is no room for them")
        self._written += len(taken)
        self._failing = self._failing and not taken
        return closing and not self._queue

    def _record(self, frame: FrameEntry | None, handed: tuple[Any, ...] | None, kind: str, sampled: bool) -> _Record:
        entry = Entry(*handed) if handed else None
        if entry and (weight := self._weights.add(kind, entry.camera, entry.track, sampled)):
            entry = entry._replace(sample=kind, weight=weight)
        record = _Record(frame, entry)
        self._crop_bytes_out += record.image_bytes
        late = not self._wait and any(monotonic_ns() - part.monotonic_ns > _LATE_NS for part in record if part)
        return record.without_images() if late else record

    def _add(self, record: _Record) -> None:
        if record.frame:
            self._add_frame(record.frame)
        if record.verdict:
            self._add_verdict(record.verdict)

    def _add_frame(self, entry: FrameEntry) -> None:
        shown = None
        if picture := entry.picture:
            shown = encoded(picture_fields(entry, picture, self._bgr)), encoded(annotation_fields(entry, picture))
            if not self._files.fits(b"".join(shown)):
                shown, entry = None, entry._replace(picture=None)
                self._say_crops_lack("they are too large for its cap")
        self._has_picture = shown is not None
        self._files.add_frame(entry.frame, encoded(frame_fields(entry)), shown, entry.wall_ns)

    def _add_verdict(self, entry: Entry) -> None:
        crop = encoded(crop_fields(entry, entry.crop, self._bgr)) if entry.crop else None
        if crop and not self._files.fits(crop):
            crop, entry = None, entry._replace(crop=None)
            self._say_crops_lack("they are too large for its cap")
        self._files.add(entry.sequence, encoded(verdict_fields(entry, self._has_picture)), crop, entry.wall_ns)

    def _say_crops_lack(self, cause: str) -> None:
        if not self._said_crops_lack:
            self._said_crops_lack = True
            _logger.warning("plausi: the log is leaving pictures out: %s", cause)
