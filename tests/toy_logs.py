"""Logs of the toy task, and a reader that shares no code with plausi's own."""

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
import toy
from mcap.exceptions import EndOfFile
from mcap.records import Channel, Chunk, Message
from mcap.stream_reader import StreamReader

from plausi.monitor import Monitor, attach
from plausi.monitor._file import encode
from plausi.monitor._log.crops import Crop
from plausi.monitor._log.files import LogFiles
from plausi.monitor._log.format import encoded
from plausi.monitor._log.records import Entry, crop_fields, start_fields, verdict_fields
from plausi.monitor._log.writer import LogWriter

GOLDEN = toy.GOLDEN / "v1-log.mcap"
EPOCH_NS = 1_700_000_000 * 10**9


@cache
def monitor(*names):
    """The toy's, with its first classes renamed."""
    plain = Monitor.load(toy.monitor)
    knowledge = replace(plain._contents.knowledge, names=(*names, *plain._contents.knowledge.names[len(names) :]))
    return Monitor(encode(replace(plain._contents, knowledge=knowledge)), "renamed") if names else plain


@cache
def judged(name, accepted, *names):
    """A drawing and its verdict. An accepted one is predicted correctly."""
    random = np.random.default_rng(0)
    with attach(toy.model, monitor(*names)) as classifier:
        for _ in range(500):
            image = toy.draw(name, random)
            verdict = classifier(image)
            if verdict.accepted == accepted and (not accepted or verdict.class_id == toy.NAMES.index(name)):
                return image, verdict
    raise LookupError(f"no such {name}")


def good(*names):
    return judged("red disc", True, *names)


def strange(*names):
    return judged("green ring", False, *names)


def writer(log, bgr=False, **options):
    return LogWriter(log, monitor(), toy.model, bgr, **options)


def send(writer, frame, **metadata):
    image, verdict = frame
    fields = dict.fromkeys(["track", "stamp", "camera", "box", "latency_ns", "track_state"])
    writer.write(verdict, **{"crop": image} | fields | metadata)


def scripted(folder, frames, names=(), chunk=5, last=True):
    """A log with fixed times and chunks, and every crop. A frame is (image, verdict, metadata), or None if dropped."""
    start = start_fields(monitor(*names), toy.model, crops=True, live=True)
    files = LogFiles(folder, start, monitor(*names)._bytes, None)
    for sequence, frame in enumerate(frames):
        if frame:
            image, verdict, metadata = frame
            passed, crop = sequence * 10**7, None if image is None else Crop(image, True)
            entry = Entry(sequence, EPOCH_NS + passed, passed, verdict, crop, *[None] * 6)._replace(**metadata)
            picture = crop and encoded(crop_fields(entry, crop, False))
            files.add(sequence, encoded(verdict_fields(entry)), picture, entry.wall_ns)
        if (sequence + 1) % chunk == 0:
            files.commit()
    files.commit(last=last)
    files.abandon()
    return sorted(folder.glob(f"*{files._start['run']}*"))


def drive(*names):
    """Three strange signs, a good one with one bad frame, a good one, and a blank crop without a track."""

    def sign(frames, track, state, camera="front"):
        return [(*frame, {"track": track, "camera": camera, "track_state": state}) for frame in frames]

    frames = [
        *sign([strange(*names)] * 4, "1", "rejected"),
        *sign([strange(*names)] * 3, "2", "rejected"),
        *sign([strange(*names)] * 2, "1", "pending", camera="rear"),
        *sign([judged("blue disc", True, *names)] * 3 + [judged("blue bar", False, *names)], "3", "confirmed"),
        *sign([good(*names)] * 6, "4", "confirmed"),
    ]
    with attach(toy.model, monitor(*names)) as classifier:
        blank = np.zeros((8, 8, 3), np.uint8)
        frames.append((blank, classifier(blank), {}))
    return [(*frame, data | {"latency_ns": (index + 1) * 10**6}) for index, (*frame, data) in enumerate(frames)]


def messages(folder):
    """By the last word of the topic, as MCAP's own reader has them."""
    found, topics = defaultdict(list), {}
    for path in sorted(folder.glob("plausi-*.mcap")):
        with path.open("rb") as file, suppress(EndOfFile):
            for record in StreamReader(file, validate_crcs=True).records:
                if isinstance(record, Channel):
                    topics[record.id] = record.topic.rpartition("/")[2]
                elif isinstance(record, Message):
                    found[topics[record.channel_id]].append(json.loads(record.data))
    return found


def chunk_spans(path):
    """Where each chunk starts and ends."""
    with path.open("rb") as file:
        spans, start = [], 0
        for record in StreamReader(file, emit_chunks=True).records:
            if isinstance(record, Chunk):
                spans.append(range(start, file.tell()))
            start = file.tell()
    return spans
