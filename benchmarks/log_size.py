"""The size of a detector's default log, and how well its pictures serve another model. Needs $PLAUSI_DATA.

`hour` replays real verdicts and frames of the JAAD clips through the log, at 30 Hz on a simulated clock. Each frame
has as many boxes as the detector finds on Waymo, which is more than on JAAD, and 4 more that stand for overlooked ones.
Every box has a track, which lasts 2 s. In the bad case every frame has 17 boxes and 32 overlooked ones, all judged ones
are rejected, and health changes twice a second. With fewer than 60 MINUTES, the rest of the hour is taken to grow as
the second half of those did.
`pictures` runs each detector on frames and on their logged pictures, and counts the boxes that both have.

usage: python benchmarks/log_size.py hour|pictures MONITORS [MINUTES] [MODEL ...]
"""

import copy
import io
import random
import sys
import tempfile
import time
from base64 import b64decode
from collections.abc import Iterator
from itertools import count, cycle, islice, product
from pathlib import Path
from typing import Any
from unittest import mock

import av
import numpy as np
from detectors import GRADED, MODELS, ROAD, monitor_of
from PIL import Image

from plausi.monitor import FrameResult, Monitor, attach_detector
from plausi.monitor._format.codes import BACKGROUND, OVERLOOKED
from plausi.monitor._log import writer
from plausi.monitor._log.frames import Picture
from plausi.monitor._log.pictures import picture_fields
from plausi.monitor._pipeline import Pipeline
from plausi.monitor._verdict import Origin
from plausi.review._database import load_events, scratch_database
from plausi.review._logs import open_logs

RATE, BOXES = 30, dict(zip(GRADED, (12, 15, 17), strict=True))
VERDICTS = 4000  # more than a chunk holds, so that compression never meets one twice
SURE = 0.4  # a box at the detector's own threshold comes and goes with any change of the pixels


def jaad(step: int) -> Iterator[Any]:
    for path in sorted(ROAD.glob("jaad/train/*/video.mp4")):
        with av.open(path) as video:
            yield from (frame.to_ndarray(format="rgb24") for frame in islice(video.decode(video=0), 0, None, step))


def enlarged(frame: Any) -> Any:
    """To 1080p, with a sensor's noise."""
    pixels = np.asarray(Image.fromarray(frame).resize((1920, 1080)))
    return (pixels + np.random.default_rng(0).normal(0, 4, pixels.shape)).clip(0, 255).astype(np.uint8)


def drive(
    monitor: Monitor, frames: list[Any], verdicts: list[Any], boxes: int, live: bool, bad: bool, minutes: float
) -> str:
    """Logs a drive, and reads it back."""
    chance, now, supply, places = random.Random(0), 0, cycle(verdicts), boxes + (32 if bad else 4)
    latencies = (time * chance.randrange(19_000_000, 23_000_000) for _ in count() for time in (0, 1))

    def nothing(_: object) -> None:
        """Unlike a mock, it keeps no list of its calls."""

    def written() -> int:
        return sum(path.stat().st_size for path in Path(folder).iterdir())

    def judge(_: object) -> FrameResult[Any]:
        result = FrameResult(islice(supply, boxes))
        result.visibility, result.overlooked = chance.random(), list(map(copy.copy, islice(supply, places - boxes)))
        for verdict, track in zip(result.overlooked, tracks[boxes:], strict=True):
            verdict._reason, verdict._track_id = OVERLOOKED, track
        return result

    def condition(*_: object) -> tuple[str, str | None]:
        return ("blind", f"visibility is {chance.random():.0%}") if bad and number // 15 % 2 else ("ok", None)

    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.multiple(writer, monotonic_ns=lambda: now, time_ns=lambda: 17 * 10**17 + now, _POLITE=0),
        mock.patch.multiple(writer.LogWriter, _prepare=nothing, _start=nothing),  # the loop does its thread's work
        mock.patch("plausi.monitor._pipeline.perf_counter_ns", latencies.__next__),
        mock.patch("os.fsync", nothing),
    ):
        pipeline = Pipeline(monitor, False, folder, "steady", live=live)
        pipeline._watch.condition = condition  # type: ignore[method-assign,assignment]
        log, steps, halfway = pipeline.log, round(minutes * 60 * RATE), 0
        assert log
        # From files, a chunk holds the frames that the slowest model gets through in 0.6 s.
        for number in range(steps):
            now, frame = number * 10**9 // RATE + chance.randrange(10**6), frames[number // RATE % len(frames)]
            stamp, origin = (17e8 + now / 1e9, None) if live else (number / RATE, Origin("drives/drive.mp4", number))
            oldest = 10_000 + number * places // (2 * RATE)
            tracks = chance.sample(range(oldest, oldest + places), places)
            pipeline.process(judge, (frame,), tracks[:boxes], (), stamp, "front", frame, origin)
            if not number % (6 if live else 5):
                log._write_chunk(time.monotonic(), first=not number)
            if number == steps // 2:
                halfway = written()
        log._closing = True
        while not log._write_chunk(time.monotonic(), first=False):
            pass
        size, began = written() + (written() - halfway) * (60 - minutes) / (minutes / 2), time.process_time()
        with scratch_database() as database:
            assert load_events(database, open_logs([Path(folder)])).complete
            [kept] = database.rows(
                "SELECT count(picture) AS frames, (SELECT count(crop) FROM verdicts) AS crops FROM frames"
            )
    return (
        f"{size / 1e6:.0f} MB an hour. In {minutes:g} minutes: {kept['frames']:,} pictures, "
        f"{kept['crops']:,} crops, read in {time.process_time() - began:.1f} s of CPU"
    )


def hour(model: str, monitor: Monitor, minutes: float) -> Iterator[str]:
    verdicts: list[Any] = []
    with attach_detector(MODELS / model, monitor) as detector:
        for frame in jaad(3):
            if len(verdicts) < VERDICTS:
                verdicts += detector(frame)
    rejected = list(map(copy.copy, verdicts))
    for verdict in rejected:
        verdict._reason = BACKGROUND if verdict._judged else verdict._reason
    small = list(jaad(100))
    sizes = {"960 x 540": small, "1080p": list(map(enlarged, small))}
    for (size, bad), live in product([("960 x 540", False), ("1080p", True)], (True, False)):
        figures = drive(
            monitor, sizes[size], rejected if bad else verdicts, 17 if bad else BOXES[model], live, bad, minutes
        )
        yield f"{size}, {'live' if live else 'from files'}, {'bad' if bad else 'usual'}: {figures}"


def overlap(one: Any, other: Any) -> float:
    sides = (min(one[i] + one[i + 2], other[i] + other[i + 2]) - max(one[i], other[i]) for i in (0, 1))
    shared = float(np.prod([max(side, 0) for side in sides]))
    return float(shared / (one[2] * one[3] + other[2] * other[3] - shared + 1e-9))


def pictures(model: str, monitor: Monitor, _: float) -> Iterator[str]:
    small = list(jaad(40))
    sets = {
        "JAAD": small,
        "JAAD at 1080p": map(enlarged, small),
        "Waymo": (np.asarray(Image.open(path)) for path in sorted(ROAD.glob("waymo/images/*.jpg"))[::25]),
    }
    with attach_detector(MODELS / model, monitor) as detector:
        for name, frames in sets.items():
            found = []
            for frame in frames:
                entry = mock.Mock(size=frame.shape[:2], wall_ns=0, camera=None)
                jpeg = b64decode(picture_fields(entry, Picture("", frame, 0, ()), False)["data"])
                logged = np.asarray(Image.open(io.BytesIO(jpeg)))
                again = [(v.class_id, np.multiply(v.box or 0, len(frame) / len(logged))) for v in detector(logged)]
                for v in detector(frame):
                    is_kept = any(own == v.class_id and overlap(box, v.box) >= 0.5 for own, box in again)
                    found.append((is_kept, (v.confidence or 0) >= SURE))
            kept, sure = np.transpose(found)
            yield f"{name}: {kept.mean():.1%} of {len(kept)} boxes, {kept[sure].mean():.1%} of {sure.sum()} sure ones"


def main() -> None:
    action, folder, minutes, *models = sys.argv[1:] if sys.argv[3:] else (*sys.argv[1:], "60")
    for model in models or GRADED:
        for line in {"hour": hour, "pictures": pictures}[action](
            model, monitor_of(model, Path(folder)), float(minutes)
        ):
            print(f"{model}, {line}", flush=True)


if __name__ == "__main__":
    main()
