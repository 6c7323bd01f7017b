"""Reads the frames of a video file. Each frame is one crop."""

from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from ...monitor._format.errors import InputError
from ...monitor._format.limits import MAX_PIXELS
from ...monitor._sighting import Sighting
from .._messages import warn
from .opening import Recording


def read_video(path: Path) -> Recording:
    number = -1
    try:
        # FFmpeg goes by content, and a playlist could otherwise make it open a connection.
        with av.open(str(path.absolute()), options={"protocol_whitelist": "file"}, metadata_errors="replace") as video:
            for number, sighting in enumerate(_frames(video, path)):
                yield f"{path}[{number}]", sighting
    except av.FFmpegError as error:
        raise InputError(f"{path} is not a whole video ({error.strerror}): copy it again") from None
    if number < 0:
        raise InputError(f"{path} holds no video frame: give a file that does")


def _frames(video: InputContainer, path: Path) -> Iterator[Sighting]:
    if not video.streams.video:
        return
    stream, packets = video.streams.video[0], 0
    if stream.codec_context is None:
        raise InputError(f"{path} has a codec that FFmpeg cannot decode: convert it to H.264")
    if stream.width * stream.height > MAX_PIXELS:
        raise InputError(f"{path} has more than {MAX_PIXELS // 10**6} megapixels a frame: scale it down")
    for packet in video.demux(stream):
        packets += packet.size > 0
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError:
            yield Sighting(InputError("the frame is damaged"))
            continue
        for frame in frames:
            if frame.is_corrupt:
                yield Sighting(InputError("the frame is damaged"), stamp=frame.time)
            else:
                upright = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
                yield Sighting(np.asarray(upright, np.uint8), stamp=frame.time)
    if packets < stream.frames:
        warn(f"{path} lists {stream.frames:,} frames and holds {packets:,}: it may be cut short")
