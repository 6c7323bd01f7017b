"""Runs detectors' monitors, feature maps and boxes through the C runtime, by way of tests/detection/driver.c."""

import math
import struct
import subprocess
from pathlib import Path

import numpy as np

from plausi.monitor._boxes.decoding import NO_ROWS

_TYPES = ("float32", "int8", "uint8")
_BOX = np.dtype([("numbers", "<f4", 5), ("class", "<i4")])


def build(target, folder):
    return target.build(folder, Path(__file__).parent / "detection/driver.c", kind="detector")


class Verdicts(list):
    """With the probabilities, the familiarity, the overlooked candidates, the visibilities or None, and the cause."""


def _boxes(rows):
    boxes = np.zeros(len(rows), _BOX)
    boxes["numbers"], boxes["class"] = rows[:, :5], rows[:, 5]
    return struct.pack("<I", len(rows)) + boxes.tobytes()


def _frame(rows, maps, view=None, candidates=NO_ROWS):
    maps = [values if values.dtype.name in _TYPES else values.astype(np.float32) for values in maps]
    parts = [struct.pack("<2I", _TYPES.index(values.dtype.name), values.size) + values.tobytes() for values in maps]
    corners = struct.pack("<I", 0) if view is None else struct.pack("<I4f", 1, *view[2:6])
    return b"".join([struct.pack("<I", len(maps)), *parts, _boxes(rows), _boxes(candidates), corners])


def in_c(driver, jobs):
    """A job is a file and its frames: rows, maps, and perhaps a view and candidates. Gives statuses and `Verdicts`."""
    folder = driver[-1].parent
    with (folder / "jobs").open("wb") as out:
        out.write(struct.pack("<I", len(jobs)))
        for file, frames in jobs:
            out.write(struct.pack("<I", len(file)) + file + struct.pack("<I", len(frames)))
            out.writelines(_frame(*frame) for frame in frames)
    subprocess.run(driver, cwd=folder, check=True, timeout=120)
    lines = iter((folder / "results").read_text().split("\n"))

    def verdict(reason, accepted, score, _, text):
        assert (accepted == "1") == (reason in ("ok", "unmonitored"))
        return reason, float(score) if math.isfinite(float(score)) else None, text

    def frame(rows):
        fields = [next(lines).split("\t") for _ in rows]
        verdicts = Verdicts(verdict(*own) for own in fields)
        verdicts.probabilities = [float(own[3]) for own in fields]
        verdicts.familiarity, *found = map(float, next(lines).split())
        verdicts.overlooked = dict(zip(map(int, found[::2]), found[1::2], strict=True))
        known, cause, *shares = map(float, next(lines).split())
        assert known or not any(shares)
        verdicts.shares, verdicts.cause = shares if known else None, int(cause)
        return verdicts

    return [(next(lines), [frame(rows) for rows, *_ in frames]) for _, frames in jobs]
