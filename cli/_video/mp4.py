"""Writes pictures, each at its own time, as an MP4 file that browsers play."""

from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, cast

import av
from PIL import Image

from ...data._messages import warn

_TICKS = 60_000  # a second. The usual frame rates divide it, also 29.97.
# Without B-frames, the last packet is the last frame, and its duration ends the video.
_OPTIONS = {"bf": "0", "colorspace": "smpte170m", "color_primaries": "bt709", "color_trc": "bt709"}
_CODECS = {"libx264": {"crf": "21", "preset": "veryfast"}, "libopenh264": {"b": "8M"}, "mpeg4": {"b": "12M"}}


class Mp4:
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
