"""Reads the frames of a video file, upright as a player shows them."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from ...monitor._capture import Capture, Observation, Recording
from ...monitor._format.contents import Pixels
from ...monitor._format.errors import InputError
from ...monitor._image.prepare import Unreadable
from ...monitor._verdict import Origin
from .._clips import display_matrix, open_video, upright
from .._messages import say, warn

_DAMAGED = Unreadable("the frame is damaged")
_TS_PACKETS = (188, 192, 204)  # bytes: plain, with a camcorder's time code, and with error correction


def read_video(path: Path) -> Recording:
    number = -1
    with open_video(path) as video:
        rate = float(video.streams.video[0].guessed_rate or 0) or None
        for number, (pixels, stamp) in enumerate(_frames(video, path)):
            yield Capture(
                [Observation(f"{path}[{number}]", pixels)], stamp, origin=Origin(str(path), number), rate=rate
            )
    if number < 0:
        raise InputError(f"{path} holds no video frame: give a file that does")


def _frames(video: InputContainer, path: Path) -> Iterator[tuple[Pixels | Unreadable, float | None]]:
    stream, packets, end, broken = video.streams.video[0], 0, 0.0, False
    if len(video.streams.video) > 1:
        say(f"{path} holds {len(video.streams.video)} video streams: reading the first")
    matrix = None
    for packet in chain(_packets(video), [None]):  # None asks the decoder for the frames that it has held back
        if packet is not None:
            if packet.pts is not None and packet.time_base:  # of the sound too, since it may last longer
                end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream is not stream:
                continue
            packets, broken = packets + 1, packet.is_corrupt
        try:
            frames = stream.decode(packet)
        except av.FFmpegError:  # decoders report damage by many codes, such as "not permitted"
            broken = True
            yield _DAMAGED, None
            continue
        for frame in frames:
            matrix = matrix or display_matrix(frame)
            broken |= frame.is_corrupt
            stamp = None if frame.pts is None or not stream.time_base else float(frame.pts * stream.time_base)
            yield _DAMAGED if frame.is_corrupt else upright(frame, matrix), stamp
    if sign := _sign_of_a_cut(video, packets, end) or (broken and "ends in a damaged frame"):
        warn(f"{path} {sign}: it may be cut short")


def _packets(video: InputContainer) -> "Iterator[av.Packet[Any]]":
    """Leaves out the empty packets, since one of them would end the decoding."""
    # After the last packet, PyAV looks up each stream. It fails on one that began late, as a dashcam's GPS may.
    with suppress(IndexError):
        yield from (packet for packet in video.demux() if packet.size)


def _sign_of_a_cut(video: InputContainer, packets: int, end: float) -> str | None:
    """Each container has its own. `end` is the time in seconds at which the last packet ends."""
    stream = video.streams.video[0]
    if packets < stream.frames:
        return f"lists {stream.frames:,} frames and holds {packets:,}"
    if video.format.name == "mpegts" and all((video.size or 0) % size for size in _TS_PACKETS):
        return "ends in the middle of a packet"
    if video.format.name.startswith(("matroska", "flv")):
        if not video.duration:
            return "does not state its length, as when the recorder was stopped"
        length, frame = video.duration / av.time_base, 1 / float(stream.guessed_rate or 1)
        if end < length - frame / 2:
            return f"should last {length:.2f} s and ends after {end:.2f} s"
    return None
