"""Time, memory and page size of `plausi review` for logs of given numbers of verdicts.

    python benchmarks/review_scale.py MONITOR SCRATCH 1000000 10000000

MONITOR is one for $PLAUSI_DATA/models/cnn.onnx. The logs are copies, each a run of its own, of one drive of 200,000
verdicts with 8 tracks at 30 Hz. Its verdicts and crops are real ones, used again with new numbers, times and tracks.
They are kept in SCRATCH, and take 170 MB a million.
"""

import os
import random
import subprocess
import sys
import time
import zlib
from itertools import product
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import zstandard
from mcap.data_stream import RecordBuilder
from mcap.records import Chunk
from numpy.typing import NDArray

from plausi.monitor import Monitor, Verdict, attach
from plausi.monitor._log.crops import ACCEPT_PERIOD, FIRST, RANDOM, REJECTED, Crop, CropSampler
from plausi.monitor._log.files import LogFiles
from plausi.monitor._log.format import FILE_NAME, SIGNATURE, encoded
from plausi.monitor._log.pictures import crop_fields
from plausi.monitor._log.records import Entry, embedding_text, start_fields, verdict_fields
from plausi.review._mcap import chunk_at

DATA = Path(os.environ["PLAUSI_DATA"])
MODEL = DATA / "models/cnn.onnx"
SLOTS, TRACK_FRAMES, CHUNK_VERDICTS, DRIVE_VERDICTS = 8, 30, 48, 200_000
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


def review(folder: Path) -> str:
    page, began = folder.with_suffix(".html"), time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "plausi.cli", "review", folder, "-o", page])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("the review failed")
    return (
        f"{time.perf_counter() - began:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU, "
        f"{usage.ru_maxrss / 1024:.0f} MiB at most, a page of {page.stat().st_size / 1e6:.1f} MB"
    )


def main() -> None:
    monitor, scratch, *sizes = sys.argv[1:]
    drive = Path(scratch, "drive")
    if not drive.exists():
        write_drive(drive, Monitor.load(monitor))
    for size in sizes:
        folder = Path(scratch, size)
        if not folder.exists():
            folder.mkdir()
            for copy, path in product(range(int(size) // DRIVE_VERDICTS), drive.iterdir()):
                copy_as_new_run(path, folder, f"{copy:016x}")
        print(f"{int(size):,} verdicts: {review(folder)}", flush=True)


if __name__ == "__main__":
    main()
