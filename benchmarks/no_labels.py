"""What a detector's monitor is worth without labels, and what a reviewer's marks add. Needs $PLAUSI_DATA.

`frames` exports from Waymo's training frames, with their labels taken away, into MONITORS/frames.
`videos` exports from JAAD's training videos into MONITORS/videos, and follows the tracks of its test clips.
`hours` exports from those videos once more, each ten times over, for the time and the memory.
`marks` logs the training frames, reviews them, and adapts. YOLOX's marks are also given to the other detectors.
With --tuning, the scores are of Waymo's calibration drives.

The simulated reviewer takes the groups in the page's order, and knows each box from the labels. The `careful` one looks
at the first 16 members of a group, which the page calls the oddest. Dropping one that differs from most of the group is
one action, and marking the rest is another. The `quick` one drops none. The `sloppy` one is careful, and then 5% of the
marks are turned round.

usage: python benchmarks/no_labels.py frames|videos|hours|marks MONITORS [--tuning] [MODEL ...]
"""

import json
import pickle
import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import av
import numpy as np
from detectors import GRADED, MATCH, MODELS, ROAD, Row, error_ratio, monitor_of, plausi
from system import tracks

from plausi.bench._boxes.evaluation import score_boxes
from plausi.data._datasets.dataset import open_frames
from plausi.export import adapt
from plausi.export._boxes import teacher
from plausi.export._boxes.matching import Matching
from plausi.export._boxes.truth import compare
from plausi.export._examples import fingerprint
from plausi.monitor import Monitor

ACTIONS, LOOKED_AT, WRONG = 100, 16, 0.05
VIDEOS = sorted((ROAD / "jaad/train").glob("*/video.mp4"))
Event = dict[str, Any]


def unlabelled(folder: Path) -> Path:
    """A folder of the training frames, which says nothing of their drives."""
    if not (images := folder / "images").exists():
        images.mkdir(parents=True)
        for image in json.loads((ROAD / "waymo/train.json").read_text())["images"]:
            (images / Path(image["file_name"]).name).symlink_to(ROAD / "waymo" / image["file_name"])
    return images


def scores(model: str, monitor: Monitor, tuning: bool) -> Row:
    row, matching = {}, Matching.of(monitor._contents.rule)
    for data in ["waymo/calibration.json"] if tuning else ["waymo/test.json", "fog"]:
        examined = score_boxes(MODELS / model, monitor._contents, frames := open_frames(ROAD / data))
        boxes = examined.boxes
        clear = (boxes.right | boxes.phantom) & ~np.isin(boxes.label, matching.absent(frames))
        parts = {name: boxes.right & (boxes.label == matching.known[name]) for name in ("person", "vehicle")}
        shares = {name: (boxes.results["reason"][part] != 0).mean() for name, part in parts.items()}
        row[data] = f"{error_ratio(examined, clear, boxes.phantom)}; rejected: " + ", ".join(
            [f"{share:.1%} of the right {name}s" for name, share in shares.items()]
            + [f"{(boxes.results['reason'][clear & boxes.phantom] != 0).mean():.0%} of the phantoms"]
        )
    return row


def of_frames(model: str, folder: Path) -> Monitor:
    return monitor_of(model, folder / "frames", (unlabelled(folder), *MATCH))


def frames(model: str, folder: Path, tuning: bool) -> Iterator[Row]:
    yield scores(model, of_frames(model, folder), tuning)


def videos(model: str, folder: Path, tuning: bool) -> Iterator[Row]:
    yield [*tracks(model, monitor_of(model, folder / "videos", VIDEOS), folder / "cache", tuning)][-1]


def _looped(video: Path, copy: Path, times: int) -> None:
    with av.open(str(copy), "w") as out:
        for turn in range(times):
            with av.open(str(video)) as given:
                stream = given.streams.video[0]
                own = out.streams.video[0] if turn else out.add_stream_from_template(stream)
                for packet in (packet for packet in given.demux(stream) if packet.size):
                    packet.pts, packet.dts = (at + turn * stream.duration for at in (packet.pts, packet.dts))
                    packet.stream = own
                    out.mux(packet)


def hours(model: str, folder: Path, tuning: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as copies:
        for number, video in enumerate(VIDEOS):
            _looped(video, Path(copies, f"{number}.mp4"), 10)
        yield {"ten times the video": plausi("export", MODELS / model, copies, "-k", "coco", "-o", f"{copies}/out")}


def groups_of(page: Path, monitor: Monitor) -> list[list[Event]]:
    """The groups and their members in the page's order. Each event says whether it is `real`, or None if unlabelled."""
    found = re.search(r'id="data">(.*?)</script>', page.read_text(encoding="utf-8"))
    assert found
    data, groups = json.loads(found[1]), defaultdict(list)
    matching, truth = Matching.of(monitor._contents.rule), open_frames(ROAD / "waymo/train.json")
    objects = {Path(truth.images.source(row)).name: own for row, own in enumerate(matching.examples(truth).labels)}
    for event in sorted(data["events"], key=lambda event: (not event["teaches"], -(event["oddness"] or 0))):
        if (label := matching.label_of[event["class_id"]]) not in matching.absent(truth):
            said = compare(np.array([event["box"]], np.float32), np.array([label]), objects[Path(event["path"]).name])
            groups[data["clusters"][event["cluster"]]["place"]].append(event | {"real": not said.phantom[0]})
    return [groups[place] for place in sorted(groups)]


def marks_of(groups: Sequence[list[Event]], reviewer: str) -> tuple[list[Event], str]:
    marks, wrong, left, rng = [], 0, ACTIONS, np.random.default_rng(0)
    for group in groups:
        usual = 2 * sum(event["real"] for event in group) >= len(group)
        odd = [event for event in group[:LOOKED_AT] if event["real"] != usual and reviewer != "quick"]
        if (left := left - len(odd) - 1) < 0:
            break
        for event in (event for event in group if event not in odd):
            real = usual != (reviewer == "sloppy" and rng.random() < WRONG)
            kind = ("correct_accept" if event["accepted"] else "false_reject") if real else "new_sign"
            place = {name: event[name] for name in ("run", "sequence")}
            marks.append(place | {"mark": kind, "scope": "event"})
            wrong += real != event["real"]
    return marks, f"{len(marks):,} marks, {wrong / len(marks):.0%} wrong"


def field_of(model: str, folder: Path, reviewer: str) -> Path:
    monitor, own = of_frames(model, folder), folder / f"review-{Path(model).stem}"
    if not (page := own / "report.html").exists():
        plausi("run", MODELS / model, folder / f"frames/{Path(model).stem}.plausi", unlabelled(folder), "--log", own)
        plausi("review", own, "-o", page)
    if not (field := own / reviewer).exists():
        marks, words = marks_of(groups_of(page, monitor), reviewer)
        print(f"{model}, {reviewer}: {words}")
        (own / "marks.json").write_text(json.dumps({"plausi_marks": 3, "marks": marks}))
        plausi("log", "dataset", own, "--marks", own / "marks.json", "-o", field)
    return field


def remembering(cache: Path) -> Callable[..., Any]:
    """The model's labels of a frame are the same in every adaptation, and take most of its time."""
    objects_in = teacher.objects_in
    cache.mkdir(parents=True, exist_ok=True)

    def remembered(sampler: Any, frame: Any, kinds: Any) -> Any:
        if not (path := cache / f"{fingerprint(frame):x}").exists():
            path.write_bytes(pickle.dumps(objects_in(sampler, frame, kinds)))
        return pickle.loads(path.read_bytes())

    return remembered


def marks(model: str, folder: Path, tuning: bool) -> Iterator[Row]:
    reviews = [(model, reviewer) for reviewer in ("careful", "quick", "sloppy")]
    for logged, reviewer in dict.fromkeys([*reviews, (GRADED[0], "careful")]):
        field, stem = field_of(logged, folder, reviewer), Path(model).stem
        if not (path := field.parent / f"{reviewer}-{stem}.plausi").exists():
            before = folder / f"frames/{stem}.plausi"
            with patch.object(teacher, "objects_in", remembering(folder / f"cache/{stem}")):
                adapt(MODELS / model, before, field, train=unlabelled(folder)).save(path)
        yield {"marks": f"{reviewer}, on the log of {logged}"} | scores(model, Monitor.load(path), tuning)


def main(task: str, folder: Path, rest: Sequence[str]) -> None:
    measure = {"frames": frames, "videos": videos, "hours": hours, "marks": marks}[task]
    for model in [word for word in rest if word != "--tuning"] or GRADED:
        for row in measure(model, folder, "--tuning" in rest):
            print(model, *(f"  {name}: {cell}" for name, cell in row.items()), sep="\n", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])
