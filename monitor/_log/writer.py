"""The safety log's two ends: a hand-over that never blocks a frame, and the thread that writes."""

import atexit
import errno
import logging
import numbers
import os
import tempfile
import threading
import time
from collections import deque
from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from time import monotonic_ns, time_ns
from typing import Any

import numpy as np

from .._format.errors import InputError
from .._monitor import Monitor
from .._verdict import Verdict
from .crops import ACCEPT_PERIOD, Crop, CropSampler
from .format import encoded
from .records import Entry, as_box, crop_fields, start_fields, verdict_fields

_MAX_RECORDS = 16_384  # waiting to be written
_BACKLOG = 256  # records, from which the writer takes no rest and a caller with `wait` waits
_MAX_CROP_BYTES = 32 << 20
_PERIOD = 0.2  # seconds from the start of one chunk to the start of the next
_POLITE = 0.1  # seconds of a period in which the writer steps aside after each record
_LATE_NS = 600_000_000  # a writer this far behind leaves crops out, to catch up with the verdicts
_CLOSE_TIMEOUT = 5.0
_DISK_IS_FULL = (errno.ENOSPC, errno.EDQUOT)


@dataclass(frozen=True)
class Log:
    """Where and what to log.

    With `crops=False` no image is stored. With `max_bytes`, plausi's oldest logs in the folder are deleted to stay
    under that size.
    """

    folder: str | os.PathLike[str]
    _: KW_ONLY
    crops: bool = True
    max_bytes: int | None = None


def _checked(log: Log, monitor: Monitor) -> Path:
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


class LogWriter:
    """One thread at a time may write. With `wait`, for input from files, none is dropped for lack of time."""

    def __init__(
        self,
        log: str | os.PathLike[str] | Log,
        monitor: Monitor,
        model: Path,
        frames_are_bgr: bool,
        *,
        wait: bool = False,
    ) -> None:
        # mcap and Pillow are loaded only for a log.
        from PIL import Image

        from .files import LogFiles

        log = log if isinstance(log, Log) else Log(log)
        folder, cap = _checked(log, monitor), None if log.max_bytes is None else int(log.max_bytes)
        start = start_fields(monitor, model, crops=bool(log.crops), live=not wait)
        self._files = LogFiles(folder, start, monitor._bytes, cap)
        self._bgr, self._wait = frames_are_bgr, wait
        self._sampler = CropSampler(limited=not wait) if log.crops else None
        self._queue: deque[tuple[Any, ...]] = deque()
        self._room = _MAX_RECORDS
        self._rejection_due = 0 if log.crops else 2**63  # no rejection's crop is kept before this time
        self._wake, self._closing, self._closed = threading.Event(), False, False
        # The caller changes the first row and the writer the second, so neither needs a lock.
        self._sent = self._refused = self._crop_bytes_in = 0
        self._written = self._lost = self._crop_bytes_out = 0
        self._failing = False
        Image.preinit()  # or the first crop imports modules in mid-drive
        self._thread = threading.Thread(target=self._run, name="plausi log", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    @property
    def dropped(self) -> int:
        """How many verdicts are not in the log, and are not waiting to be."""
        return self._sent - self._written if self._closed else self._refused + self._lost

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
    ) -> None:
        """Never raises. Metadata that makes no sense is left out of the record.

        The model has just emptied the caches, so every step here is slow. What can wait is left to the writer: only
        `crop` and `box` are copied, and the caller must not change the rest.
        """
        if self._wait:
            self._wait_for_room()
        sequence, now, kept = self._sent, monotonic_ns(), None
        if len(self._queue) >= self._room:
            self._refused += 1
        else:
            if now >= self._rejection_due if verdict._record[0] else not sequence % ACCEPT_PERIOD:
                kept = self._sample(crop, verdict, camera, track, now)
            if type(box) is not tuple and box is not None:
                box = as_box(box)
            self._queue.append(
                (sequence, time_ns(), now, verdict, kept, track, stamp, camera, box, latency_ns, track_state)
            )
        self._sent = sequence + 1  # last, since the writer takes any earlier verdict not in the queue as dropped

    def _sample(self, crop: Any, verdict: Verdict, camera: Hashable, track: Hashable, now: int) -> Crop | None:
        if not self._sampler or self._crop_bytes_in - self._crop_bytes_out >= _MAX_CROP_BYTES:
            return None
        if kept := self._sampler.sample(crop, verdict, camera, track, now / 1e9):
            self._crop_bytes_in += kept.pixels.size
            self._rejection_due = int(1e9 * self._sampler.rejection_due)
        return kept

    def _wait_for_room(self) -> None:
        while self._thread.is_alive() and (
            len(self._queue) >= _BACKLOG or self._crop_bytes_in - self._crop_bytes_out >= _MAX_CROP_BYTES
        ):
            self._wake.set()
            time.sleep(0.002)

    def close(self) -> None:
        """Writes what is waiting and ends the file. It gives up on a stalled disk after five seconds."""
        if self._closing:
            return
        self._room, self._closing = 0, True
        self._wake.set()
        self._thread.join(_CLOSE_TIMEOUT)
        self._closed = True
        atexit.unregister(self.close)

    def _run(self) -> None:
        first, last = True, False
        while not last:
            began = time.monotonic()
            last = self._write_chunk(began, first)
            first = False
            if not (self._closing or len(self._queue) >= _BACKLOG):
                self._wake.wait(began + _PERIOD - time.monotonic())
                self._wake.clear()

    def _write_chunk(self, began: float, first: bool) -> bool:
        """Returns whether it was the last of the run."""
        files, taken, closing, sent = self._files, 0, self._closing, self._sent
        polite = not closing and len(self._queue) < _BACKLOG
        try:
            if first:
                files.begin()
            while self._queue and not files.full and time.monotonic() < began + _PERIOD:
                taken += 1
                self._add(self._queue.popleft())
                if polite and time.monotonic() < began + _POLITE:
                    time.sleep(1e-5)  # hands the GIL to a frame, which would otherwise wait 5 ms for it
            if not self._queue:
                files.skip_to(sent, time_ns())
            files.commit(last=closing and not self._queue)
        except Exception as error:
            files.abandon()
            self._lost += taken
            if not self._failing:
                logging.getLogger("plausi").warning("plausi: the log is dropping records: %s", error)
            self._failing = True
            return closing and not taken  # after a last verdict, one more try to record the loss
        self._written += taken
        self._failing = self._failing and not taken
        return closing and not self._queue

    def _add(self, handed: tuple[Any, ...]) -> None:
        entry = Entry._make(handed)
        if entry.crop:
            self._crop_bytes_out += entry.crop.pixels.size
            if monotonic_ns() - entry.monotonic_ns > _LATE_NS and not self._wait:
                entry = entry._replace(crop=None)
        crop = encoded(crop_fields(entry, entry.crop, self._bgr)) if entry.crop else None
        self._files.add(entry.sequence, encoded(verdict_fields(entry)), crop, entry.wall_ns)
