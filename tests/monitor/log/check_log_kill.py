"""Run by .ci/log."""

import json
import multiprocessing
import os
import random
import signal
import time
from collections import defaultdict
from itertools import count

from toy_logs import good, send, strange, writer

from plausi.monitor._log import files as _log_files
from plausi.review._integrity import audit
from plausi.review._logs import open_logs
from plausi.review._reading import Coverage, batches

KILLS, AT_ONCE = 100, 5
FORK = multiprocessing.get_context("fork")


def frame_of(sequence):
    return strange() if sequence % 7 == 0 else good()


def drive(folder, camera, handed):
    """8 crops a frame at 30 Hz. `handed` gets the time just before each is handed over."""
    _log_files._FILE_CHUNKS = 3  # so that kills also meet files that are being ended or started
    log = writer(folder)
    for sequence in count():
        handed[sequence] = time.monotonic()
        send(log, frame_of(sequence), camera=camera, stamp=float(sequence))
        if sequence % 8 == 7:
            time.sleep(1 / 30)


def kill_some(folder, delays):
    """The writers share the folder. Returns for each the ages, at its death, of the records that it was handed."""
    times = [FORK.RawArray("d", 100_000) for _ in delays]
    writers = [FORK.Process(target=drive, args=(folder, str(index), handed)) for index, handed in enumerate(times)]
    for process in writers:
        process.start()
    began, deaths = time.monotonic(), []
    for process, delay in zip(writers, delays, strict=True):
        time.sleep(max(0, began + delay - time.monotonic()))
        deaths.append(time.monotonic())
        os.kill(process.pid, signal.SIGKILL)
    for process in writers:
        process.join()
        assert process.exitcode == -signal.SIGKILL
    return [[death - at for at in handed if at] for death, handed in zip(deaths, times, strict=True)]


def test_after_each_of_100_kills_every_record_older_than_a_second_is_read_and_no_wrong_one(tmp_path):
    good(), strange()
    chance, oldest_lost, read = random.Random(0), 0, 0
    for turn in range(KILLS // AT_ONCE):
        folder = tmp_path / str(turn)
        ages = kill_some(folder, sorted(chance.uniform(1, 2.5) for _ in range(AT_ONCE)))
        coverages, found = [Coverage(file) for file in open_logs([folder]).files], defaultdict(list)
        for record in (json.loads(text) for part in coverages for batch in batches(part) for text in batch.verdicts):
            verdict = frame_of(record["sequence"])[1]
            assert (record["stamp"], record["score"]) == (record["sequence"], verdict.score)
            found[int(record["camera"])].append(record["sequence"])
        for camera, handed in enumerate(ages):
            kept = len(found[camera])
            assert found[camera] == list(range(len(handed)))[:kept]
            oldest_lost, read = max([oldest_lost, *handed[kept:]]), read + kept
        kinds = [problem.kind for problem in audit(coverages).problems]
        assert len(kinds) == AT_ONCE
        assert set(kinds) <= {"cut", "unclosed"}
    print(f"{KILLS} kills: {read:,} records read back; the oldest lost was {oldest_lost:.2f} s old")
    assert read > 100 * KILLS
    assert oldest_lost < 1
