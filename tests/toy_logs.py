"""Logs of the toy task, and a reader that shares no code with plausi's own."""

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import count

import numpy as np
import toy
import toy_detector
from mcap.exceptions import EndOfFile
from mcap.records import Channel, Chunk, Message
from mcap.stream_reader import StreamReader
from overlooked_boxes import overlooked

from plausi.monitor import FrameResult, Monitor, attach, attach_detector
from plausi.monitor._file import encode
from plausi.monitor._log.crops import Crop
from plausi.monitor._log.files import LogFiles
from plausi.monitor._log.format import encoded
from plausi.monitor._log.pictures import crop_fields
from plausi.monitor._log.records import Entry, start_fields, verdict_fields
from plausi.monitor._log.writer import LogWriter
from plausi.monitor._verdict import Origin

GOLDEN = toy.GOLDEN / "v1-log.mcap"
DETECTOR = toy.GOLDEN / "v1-detector.onnx", toy.GOLDEN / "v1-detector.plausi"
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


@cache
def seen(*kinds):
    """A frame with these of `toy_detector.COLOURS`, and its verdicts. A lamp and a bin are phantoms."""
    image, _ = toy_detector.scene(0, kinds)
    with attach_detector(*DETECTOR) as detector:
        return image, list(detector(image))


def overlooked_people(count):
    """The first is at (20, 40), with the probability 0.6 and the track 7. The next is 3 pixels on, and less likely."""
    contents, (person,) = Monitor.load(DETECTOR[1])._task.contents, seen("person")[1]
    boxes = [overlooked(contents, (20 + 3 * n, 40, 8, 24), person.class_id, 0.6 - n / 100) for n in range(count)]
    for first in boxes[:1]:
        first._track_id = 7
    return boxes


def filmed(folder, frames):
    """A toy detector's log, by the real writer, as from files at 10 frames a second. The writer chooses the pictures.

    A frame is a dict with any of `kinds` (as for `seen`), `visibility`, `health`, `source`, `camera` and `stamp`.
    `overlooked` is a number of such boxes, as `overlooked_people` makes them.
    """
    loaded, numbers, latency = Monitor.load(DETECTOR[1]), defaultdict(count), 12_000_000
    log = LogWriter(folder, loaded, DETECTOR[0], False, wait=True)
    for frame in frames:
        image, verdicts = seen(*frame.get("kinds", ()))
        result, source, state = FrameResult(verdicts), frame.get("source", "drive.mp4"), frame.get("health", "ok")
        result.camera, result.visibility = frame.get("camera"), frame.get("visibility")
        result.overlooked = overlooked_people(frame["overlooked"]) if "overlooked" in frame else ()
        result._origin = Origin(source, next(numbers[source, result.camera]))
        result.stamp = frame.get("stamp", result._origin.number / 10)
        shown = list(loaded._task.for_log(result, [image], (), False))
        condition = state, None if state == "ok" else f"it is {state}"
        log.begin_frame(result, image, [box for _, box, _ in shown], condition, latency)
        for verdict, (crop, box, space) in zip(result, shown, strict=True):
            log.write(verdict, crop, None, result.stamp, result.camera, box, latency // len(result), None, False, space)
    log.close()
    return sorted(folder.glob(f"*{log._files._start['run']}*"))


def foggy_drive(**fields):
    """For `filmed`: 3 s with two right boxes and a phantom, 2 s blind with no box, and 1 s with one right box."""
    clear = {"kinds": ("vehicle", "person", "lamp"), "visibility": 0.95}
    blind, after = {"visibility": 0.1, "health": "blind"}, {"kinds": ("vehicle",), "visibility": 0.9}
    return [frame | fields for frame in [clear] * 30 + [blind] * 20 + [after] * 10]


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
