"""How soon health notices boxes in a form that `Guard.boxes` was not told of, and whether it doubts right ones.

    python benchmarks/box_forms.py MONITOR

MONITOR is one for yolox-nano.onnx. The drives are Waymo's test drives, the fog frames in runs of 30, and the first 60
frames of JAAD's test clips. Right boxes are driven from every third frame, since only the first boxes are tested.
"""

import argparse
import json
import logging
import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from graded import ROOT

from plausi.monitor import Detector, Guard, Monitor, attach_detector
from plausi.monitor._image.placement import in_frame, view_of

ROAD = ROOT / "data/road"
Seen = list[tuple[Any, dict[str, Any], list[Any]]]  # each frame, its rows in each form, and its maps


def drives() -> Iterator[list[Any]]:
    waymo = defaultdict(list)
    for image in json.loads((ROAD / "waymo/test.json").read_bytes())["images"]:
        waymo[image["video_id"]].append(ROAD / "waymo" / image["file_name"])
    fog = sorted(path for path in (ROAD / "fog/images").rglob("*") if path.is_file())
    for files in (*waymo.values(), *(fog[at : at + 30] for at in range(0, len(fog), 30))):
        yield [cv2.imread(str(file)) for file in files]
    for clip in sorted(ROAD.glob("jaad/test/*/video.mp4")):
        video = cv2.VideoCapture(str(clip))
        yield [video.read()[1] for _ in range(60)]


def forms(rows: Any, view: Any) -> dict[str, Any]:
    place, size, rest = rows[:, :2], rows[:, 2:4], rows[:, 4:]
    return {
        "Right": rows,
        "Class ids from 1": rows + np.eye(6)[5],
        "Corners": np.c_[place, place + size, rest],
        "Centres": np.c_[place + size / 2, size, rest],
        "Frame pixels": np.c_[in_frame(rows[:, :4], view), rest],
        "0 to 1": np.c_[place / view[:2], size / view[:2], rest],
    }


def detect(detector: Detector, frames: list[Any]) -> Seen:
    judge: Any = detector._session.check
    seen = []
    for frame in frames:
        detector(frame)
        view = view_of(detector._session.task.contents.model.preprocessing, *frame.shape[:2])
        seen.append((frame, forms(judge.decode(frame).boxes, view), [array.copy() for array in judge.arrays]))
    return seen


def first_doubt(monitor: Monitor, seen: Seen, form: str, with_frame: bool) -> float:
    """The number of frames up to it, or infinity."""
    guard = Guard(monitor)
    for number, (frame, found, maps) in enumerate(seen, 1):
        rows = found[form]
        guard.boxes(rows[:, :4], rows[:, 4], rows[:, 5], *maps, frame=frame if with_frame else None)
        if guard._trials[None].finding(decoding_is_verified=False):
            return number
    return math.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("monitor", type=Path, metavar="MONITOR")
    monitor, delays = Monitor.load(parser.parse_args().monitor), defaultdict(list)
    logging.disable(logging.WARNING)
    with attach_detector(ROOT / "models/detectors/yolox-nano.onnx", monitor, channels="bgr") as detector:
        for seen in (detect(detector, frames) for frames in drives()):
            for form in seen[0][1]:
                for start in range(0, len(seen) if form == "Right" else 1, 3):
                    for with_frame in True, False:
                        delays[form, with_frame].append(first_doubt(monitor, seen[start:], form, with_frame))
    print("| Boxes | With `frame` | Runs | Not `ok` | Median frames |\n" + "|---" * 5 + "|")
    for (form, with_frame), found in delays.items():
        print(f"| {form} | {with_frame} | {len(found)} | {np.isfinite(found).sum()} | {np.median(found):g} |")


if __name__ == "__main__":
    main()
