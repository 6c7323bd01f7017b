"""Puts the frames of a run in time, and its cameras side by side, in an MP4 file that browsers play."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any, cast

import av
from PIL import Image, ImageOps

from ...data._messages import warn
from ...monitor._capture import Outcome
from ...monitor._format.errors import InputError
from ...monitor._format.files import replacing
from ...monitor._image.frame import size_of
from ...monitor._tracking.health import Health
from .panel import DARK, Layout, Panel, picture_of

_PREVIEW = 16  # pictures that are held back, to learn the size, the rate and the cameras from
_STILL = 0.2  # seconds for an image that has no time
_SHORTEST, _LONGEST = 0.001, 10.0  # seconds from one frame to the next. Any other step means that a clock was set.
_MOST_CAMERAS = 9
_TICKS = 60_000  # a second. The usual frame rates divide it, also 29.97.
# Without B-frames, the last packet is the last frame, and its duration ends the video.
_OPTIONS = {"bf": "0", "colorspace": "smpte170m", "color_primaries": "bt709", "color_trc": "bt709"}
_CODECS = {"libx264": {"crf": "21", "preset": "veryfast"}, "libopenh264": {"b": "8M"}, "mpeg4": {"b": "12M"}}


class _Mp4:
    def __init__(self, path: Path, size: tuple[int, int], period: float) -> None:
        """Both sides of `size` are even. `period` is the usual time from one frame to the next, in seconds."""
        codec = next((name for name in _CODECS if name in av.codecs_available), "mpeg4")
        if codec == "mpeg4":
            warn("this PyAV cannot encode H.264, so browsers will not play the video: install PyAV from PyPI")
        self._file = av.open(str(path.absolute()), "w", "mp4", {"movflags": "faststart"})
        rate = Fraction(1 / period).limit_denominator(1001)
        self._stream = cast(Any, self._file.add_stream(codec, rate, _OPTIONS | _CODECS[codec]))
        self._stream.width, self._stream.height, self._stream.pix_fmt = *size, "yuv420p"
        self._stream.time_base = self._stream.codec_context.time_base = Fraction(1, _TICKS)
        self._duration = round(period * _TICKS)

    def write(self, picture: Image.Image, seconds: float) -> None:
        frame = av.VideoFrame.from_image(picture)  # type: ignore[no-untyped-call,unused-ignore]
        frame.pts, frame.time_base = round(seconds * _TICKS), Fraction(1, _TICKS)
        self._encode(frame)

    def finish(self) -> None:
        self._encode(None)
        self._file.close()

    def abandon(self) -> None:
        with suppress(av.FFmpegError):
            self._file.close()

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._duration
            self._file.mux(packet)


def _grid(cameras: int) -> tuple[int, int]:
    columns = math.ceil(math.sqrt(cameras))
    return columns, math.ceil(cameras / columns)


def _period(outcomes: list[Outcome]) -> float:
    """Gives the usual time from one frame of a camera to its next."""
    if (rate := outcomes[0].capture.rate) and _SHORTEST <= 1 / rate <= _LONGEST:
        return 1 / rate
    stamps: dict[object, list[float]] = {}
    for outcome in outcomes:
        if outcome.result.stamp is not None:
            stamps.setdefault(outcome.view, []).append(outcome.result.stamp)
    steps = [after - before for own in stamps.values() for before, after in pairwise(own)]
    return median([step for step in steps if _SHORTEST <= step <= _LONGEST] or [_STILL])


class _Reel:
    """A frame of the video ends when one of its cameras has a new picture. So every picture is shown."""

    def __init__(self, path: Path, first: list[Outcome], whole_frames: bool) -> None:
        cameras = min(len({outcome.capture.camera for outcome in first} - {None}) or 1, _MOST_CAMERAS)
        sizes = [size_of(picture_of(one)) for one in first if whole_frames or one.capture.frame is not None]
        self._layout, self._whole_frames = Layout.around(max(sizes, default=(0, 0)), cameras > 1), whole_frames
        (columns, rows), (width, height) = _grid(cameras), self._layout.size
        self._size, self._period = (columns * width, rows * height), _period(first)
        self.file = _Mp4(path, self._size, self._period)
        self._panels: dict[str | None, Panel] = {}
        self._offsets: dict[str | None, float] = {}  # from each camera's stamps to the video's time
        self._fresh: list[str | None] = []  # the cameras whose pictures have not been written yet
        self._source, self._time, self._is_crowded = "", -self._period, False

    def add(self, outcome: Outcome, health: Health) -> None:
        (source, camera), stamp = outcome.view, outcome.result.stamp
        if camera is None and self._fresh:  # a damaged message, which names no camera
            camera = self._fresh[-1]
        if source != self._source or camera in self._fresh or (camera not in self._panels and None in self._panels):
            self.flush()
        if source != self._source or (camera is not None and None in self._panels):
            self._source, self._panels, self._offsets = source, {}, {}
        if camera not in self._panels and len(self._panels) == _MOST_CAMERAS:
            if not self._is_crowded:
                warn(f"the video shows only the first {_MOST_CAMERAS} cameras")
            self._is_crowded = True
            return
        if not self._fresh:
            step = 0.0 if stamp is None else stamp + self._offsets.get(camera, math.inf) - self._time
            self._time += step if _SHORTEST <= step <= _LONGEST else self._period
        if stamp is not None and (not self._fresh or camera not in self._offsets):
            self._offsets[camera] = self._time - stamp
        if camera not in self._panels:
            self._panels[camera] = Panel(self._layout, self._whole_frames)
        self._panels[camera].show(outcome, self._time)
        self._fresh.append(camera)
        for name, panel in self._panels.items():
            if name != camera and health.cameras.get(name) == "silent":
                panel.fall_silent()

    def flush(self) -> None:
        if not self._fresh:
            return
        canvas, (columns, rows) = Image.new("RGB", self._size, DARK), _grid(len(self._panels))
        width, height = self._size[0] // columns, self._size[1] // rows
        for place, panel in enumerate(self._panels.values()):
            cell = ImageOps.pad(panel.image, (width, height), color=DARK)
            if place % columns:
                cell.paste(DARK, (0, 0, 4, height))
            canvas.paste(cell, (place % columns * width, place // columns * height))
        self.file.write(canvas, self._time)
        self._fresh = []


class Film:
    def __init__(self, path: Path, whole_frames: bool) -> None:
        self._path, self._whole_frames = path, whole_frames
        self._held: list[tuple[Outcome, Health]] = []
        self._pictures = 0
        self.reel: _Reel | None = None

    def add(self, outcome: Outcome, health: Health) -> None:
        self._held.append((outcome, health))
        self._pictures += picture_of(outcome) is not None
        if self._pictures >= _PREVIEW:
            self.draw()

    def draw(self) -> _Reel:
        self.reel = self.reel or _Reel(self._path, [outcome for outcome, _ in self._held], self._whole_frames)
        while self._held:
            self.reel.add(*self._held.pop(0))
        return self.reel


@contextmanager
def filming(path: Path, whole_frames: bool) -> Iterator[Film]:
    """The video appears at `path` only if the block ends without an error."""
    with replacing(path) as scratch:
        film = Film(scratch, whole_frames)
        try:
            yield film
            reel = film.draw()
            reel.flush()
            reel.file.finish()
        except av.FFmpegError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None
        finally:
            if film.reel:
                film.reel.file.abandon()
