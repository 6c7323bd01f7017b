"""The time and memory that `plausi review` takes, the size of its page, and the time that Chromium takes to open it.

    python benchmarks/review_scale.py MONITOR SCRATCH 1000000 10000000
    python benchmarks/review_scale.py MONITOR SCRATCH --detector MODEL 1 30 1000

In the first form, MONITOR is one for $PLAUSI_DATA/models/cnn.onnx, and the numbers count verdicts. The logs are copies,
each a run of its own, of one drive of 200,000 verdicts with 8 tracks at 30 Hz. Its verdicts and crops are real ones,
used again with new numbers, times and tracks. They are kept in SCRATCH, and take 170 MB a million.

In the second, each log is an hour at 30 Hz, divided among that many sources. Its frames and verdicts are those of a
JAAD clip, used again with 14 boxes a frame, on tracks of 3 s, and 4 that stand for overlooked ones. The camera is said
to be blind for one second in every ten minutes.

Playwright and Chromium are needed, as .ci/log installs them.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import time
import zlib
from itertools import cycle, islice, product
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import av
import numpy as np
import zstandard
from mcap.data_stream import RecordBuilder
from mcap.records import Chunk
from numpy.typing import NDArray
from playwright.sync_api import sync_playwright

from plausi.monitor import FrameResult, Monitor, Verdict, attach, attach_detector
from plausi.monitor._log.crops import ACCEPT_PERIOD, FIRST, RANDOM, REJECTED, Crop, CropSampler
from plausi.monitor._log.files import LogFiles
from plausi.monitor._log.format import FILE_NAME, SIGNATURE, encoded
from plausi.monitor._log.pictures import crop_fields
from plausi.monitor._log.records import Entry, embedding_text, start_fields, verdict_fields
from plausi.monitor._log.writer import LogWriter
from plausi.monitor._verdict import Origin
from plausi.review._mcap import chunk_at

DATA = Path(os.environ["PLAUSI_DATA"])
MODEL = DATA / "models/cnn.onnx"
SLOTS, TRACK_FRAMES, CHUNK_VERDICTS, DRIVE_VERDICTS = 8, 30, 48, 200_000
HOUR_FRAMES, FRAME_BOXES = 108_000, 14
HEAD = b'{"sequence":%d,"wall_us":%d,"monotonic_us":%d,"stamp":%.3f,"track":"%d","latency_ns":%d,"score":%.14f,%s%s'


class Sample(NamedTuple):
    verdict: Verdict
    image: NDArray[np.uint8]
    score: float
    fields: bytes
    sampled: bytes
    """The further fields of a verdict that the log samples."""
    crop: bytes


def sample_tracks(monitor: Monitor) -> list[list[Sample]]:
    """50 German tracks, and 5 tracks made of Belgian ones, about half of them unknown."""
    german = np.load(DATA / "data/gtsrb/calibration.npz")["images"][::4][: 50 * TRACK_FRAMES]
    belgian = np.load(DATA / "data/field/belgium.npz")["images"][::43][: 5 * TRACK_FRAMES]
    samples = []
    with attach(MODEL, monitor) as classifier:
        for image in (*german, *belgian):
            verdict = classifier(image)
            entry = Entry(0, 0, 0, verdict, None, None, None, "front", (812, 240, 32, 32), None, "confirmed")
            fields, crop = verdict_fields(entry), crop_fields(entry, Crop(image, True), bgr=False)
            del fields["sequence"], fields["wall_us"], fields["monotonic_us"], crop["sequence"]
            fields.pop("embedding", None)
            sampled = encoded({"crop": "whole", "embedding": embedding_text(verdict)})[1:-1] + b","
            samples.append(Sample(verdict, image, fields.pop("score"), encoded(fields)[1:], sampled, encoded(crop)[1:]))
    return [samples[at : at + TRACK_FRAMES] for at in range(0, len(samples) - TRACK_FRAMES + 1, TRACK_FRAMES)]


def write_drive(folder: Path, monitor: Monitor) -> None:
    tracks, sampler, noise = sample_tracks(monitor), CropSampler(limited=True), random.Random(0).random
    files = LogFiles(folder, start_fields(monitor, MODEL, crops=True, live=True), monitor._bytes, None)
    began = time.time_ns() // 1000
    with mock.patch("os.fsync"):
        for sequence in range(DRIVE_VERDICTS):
            frame, slot = divmod(sequence, SLOTS)
            track, seconds = frame // TRACK_FRAMES * SLOTS + slot, frame / 30
            verdict, image, score, fields, sampled, crop = tracks[track % len(tracks)][frame % TRACK_FRAMES]
            kind = REJECTED if not verdict else RANDOM if frame % TRACK_FRAMES else FIRST
            offered = kind != RANDOM or not sequence % ACCEPT_PERIOD
            if kept := offered and sampler.takes(kind, None, track, seconds):
                sampler.took(kind, None, track, seconds, Crop(image, True))
            passed, jitter = int(seconds * 1e6) + 500 * slot, noise()
            values = sequence, began + passed, passed, seconds, track, 450_000 + 1e5 * jitter, score + jitter / 1e3
            text = HEAD % (*values, sampled if kept else b"", fields)
            files.add(
                sequence, text, b'{"sequence":%d,%s' % (sequence, crop) if kept else None, 1000 * (began + passed)
            )
            if (sequence + 1) % CHUNK_VERDICTS == 0:
                files.commit()
        files.commit(last=True)


def copy_as_new_run(path: Path, folder: Path, run: str) -> None:
    """Only the first chunk names the run. The copy's index is off by a few bytes, which the review never reads."""
    data = path.read_bytes()
    name, found = FILE_NAME.fullmatch(path.name), chunk_at(data, len(SIGNATURE))
    assert name
    assert found
    records, start = found[0].records.replace(name["run"].encode(), run.encode()), RecordBuilder()
    Chunk("zstd", zstandard.compress(records), 0, 0, zlib.crc32(records), len(records)).write(start)
    (folder / path.name.replace(name["run"], run)).write_bytes(SIGNATURE + start.end() + data[found[1] :])


def write_hour(folder: Path, monitor: Monitor, model: Path, sources: int) -> None:
    with (
        av.open(DATA / "data/road/jaad/train/clip0004/video.mp4") as video,
        attach_detector(model, monitor) as detector,
    ):
        images = [frame.to_ndarray(format="rgb24") for frame in islice(video.decode(video=0), 90)]
        clip = [(image, list(islice(cycle(detector(image)), FRAME_BOXES))) for image in images]
    log = LogWriter(folder, monitor, model, False, wait=True)
    with mock.patch("os.fsync"):
        for index, (image, verdicts) in enumerate(islice(cycle(clip), HOUR_FRAMES)):
            (source, number), blind = divmod(index, HOUR_FRAMES // sources), index % 18_000 in range(9000, 9030)
            result = FrameResult([] if blind else verdicts)
            result.stamp, result.camera, result.visibility = number / 30, None, 0.05 if blind else 0.9
            result.overlooked = result[:4]
            result._origin = Origin(f"drive{source:04}.mp4", number)
            shown = list(monitor._task.for_log(result, [image], (), False))
            condition = ("blind", "visibility is low") if blind else ("ok", None)
            log.begin_frame(result, image, [box for _, box, _ in shown], condition, 20_000_000)
            for place, (verdict, (crop, box, space)) in enumerate(zip(result, shown, strict=True)):
                track, latency = index // len(clip) * FRAME_BOXES + place, 20_000_000 // FRAME_BOXES
                log.write(verdict, crop, track, result.stamp, None, box, latency, "confirmed", False, space)
        log.close()


def seconds_to_open(page: Path) -> float:
    """The time until the browser has drawn the page, with no GPU."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        tab, began = browser.new_context(offline=True).new_page(), time.perf_counter()
        tab.goto(page.resolve().as_uri())
        tab.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        return time.perf_counter() - began


def review(folder: Path) -> str:
    page, began = folder.with_suffix(".html"), time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "plausi.cli", "review", folder, "-o", page])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("the review failed")
    return (
        f"{time.perf_counter() - began:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU, "
        f"{usage.ru_maxrss / 1024:.0f} MiB at most, a page of {page.stat().st_size / 1e6:.1f} MB, "
        f"which opens in {seconds_to_open(page):.1f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("monitor", type=Monitor.load)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("sizes", type=int, nargs="+")
    parser.add_argument("--detector", type=Path)
    given = parser.parse_intermixed_args()
    drive = given.scratch / "drive"
    if not (given.detector or drive.exists()):
        write_drive(drive, given.monitor)
    for size in given.sizes:
        folder = given.scratch / f"{size}-{'sources' if given.detector else 'verdicts'}"
        if given.detector and not folder.exists():
            write_hour(folder, given.monitor, given.detector, size)
        elif not folder.exists():
            folder.mkdir()
            for copy, path in product(range(size // DRIVE_VERDICTS), drive.iterdir()):
                copy_as_new_run(path, folder, f"{copy:016x}")
        megabytes = sum(path.stat().st_size for path in folder.iterdir()) / 1e6
        print(f"{folder.name}, a log of {megabytes:.0f} MB: {review(folder)}", flush=True)


if __name__ == "__main__":
    main()
