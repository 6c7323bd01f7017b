"""What the probability does for a tracker, and what the overlooked boxes find. Needs $PLAUSI_DATA and `trackers`.

`tracks` gives ByteTrack every second frame of JAAD's test clips, and sweeps the score that starts a track.
`overlooked` compares the overlooked boxes with a lower confidence, on Waymo's test drives and in fog.
With --tuning, they take JAAD's training clips and Waymo's calibration drives. Each frame's boxes are kept in
MONITORS/cache for each monitor, so remove that folder after a change to the runtime.

usage: python benchmarks/system.py tracks|overlooked MONITORS [--tuning] [MODEL ...]
"""

import hashlib
import pickle
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from detectors import GRADED, MODELS, ROAD, Row, monitor_of

from plausi.bench._boxes.system import FrameBoxes, finders, likeness, to_find
from plausi.bench._boxes.tracks import USUAL_START, drives_of, followed, totals
from plausi.data._datasets.dataset import Frames, open_frames
from plausi.export._boxes.judging import numbered_frames, records_of, result_of
from plausi.export._boxes.matching import Matching, labels_of
from plausi.export._boxes.truth import Objects, compare
from plausi.export._fitting.workers import in_parallel
from plausi.monitor import Monitor
from plausi.monitor._boxes.decoding import finder_of
from plausi.monitor._boxes.overlap import overlaps
from plausi.monitor._format.codes import NO_CLASS
from plausi.monitor._image.placement import in_frame, view_of
from plausi.monitor._image.prepare import Unreadable
from plausi.monitor._session import Session
from plausi.monitor._tracking.following import START

LOWEST, LOWEST_TRACKED = 0.002, 0.01  # confidences
SHORTEST_PERSON, SHORTEST_OBJECT = 26, 12  # in the frame's pixels, and in the input's
STARTS = sorted({*(np.arange(2, 17) / 20).tolist(), START})
FALSE_ALARMS = (0.1, 0.25, 0.5)  # a frame
OWN = "confidence of the reported boxes"
OVERLAP = 0.3  # the IoU from which a candidate overlaps a reported box of its label


class Seen(NamedTuple):
    monitored: FrameBoxes
    bare: FrameBoxes
    """The detector's own boxes from the confidence LOWEST."""
    scale: float
    """The input's pixels for each of the frame's, downwards."""


def seen_in(model: str, monitor: Monitor, frames: Frames, cache: Path) -> tuple[list[Seen], list[Objects]]:
    contents, rule = monitor._contents, monitor._contents.rule
    examples = Matching.of(rule).examples(frames)
    find = finder_of(contents.with_rule(decoding=rule.decoding._replace(confidence=LOWEST)))

    def see(session: Session, job: Any) -> Seen:
        result = result_of(session, examples, job)
        if isinstance(result, Unreadable):
            sys.exit(result.problem)
        view = view_of(contents.model.preprocessing, *job[1].shape[:2])
        rows = find(session.backend.tensors[: len(session.task.outputs)], view).boxes
        labels, no = labels_of(rows[:, 5], contents.knowledge.ids, rule.label_of), np.zeros(len(rows), np.bool_)
        bare = FrameBoxes(in_frame(rows, view), labels, rows[:, 4], rows[:, 4], ~no, no).where(labels != NO_CLASS)
        monitored = FrameBoxes.of(records_of([*result, *result.overlooked]), rule.label_of)
        return Seen(monitored.where(monitored.labels != NO_CLASS), bare, (view[5] - view[3]) / view[7])

    key = hashlib.sha256(monitor._bytes + f"{frames.images.path} {len(frames)}".encode()).hexdigest()
    if not (path := cache / f"{key[:20]}.pickle").exists():
        seen = list(in_parallel(partial(Session, MODELS / model, contents), see, numbered_frames(examples, model)))
        cache.mkdir(exist_ok=True)
        path.write_bytes(pickle.dumps(seen))
    return pickle.loads(path.read_bytes()), list(examples.labels)


def _from_height(objects: Objects, least: float) -> Objects:
    return replace(objects, difficult=objects.difficult | (objects.boxes[:, 3] < least))


def _at_recall(sweep: Sequence[dict[str, Any]], recall: float) -> float:
    """Interpolates the phantom boxes at the highest start that reaches the recall. NaN if none does."""
    for low, high in list(pairwise(sweep))[::-1]:
        if low["recall"] >= recall > high["recall"]:
            return float(np.interp(recall, *([high[key], low[key]] for key in ("recall", "phantom_boxes"))))
    return sweep[-1]["phantom_boxes"] if sweep[-1]["recall"] >= recall else np.nan


def tracks(model: str, monitor: Monitor, cache: Path, tuning: bool) -> Iterator[Row]:
    frames = open_frames(ROAD / ("jaad/train" if tuning else "jaad/test"))
    frames = frames.where(sorted(row for drive in drives_of(frames) for row in drive.rows[::2]))
    drives = [drive._replace(rate=drive.rate / 2) for drive in drives_of(frames)]
    seen, objects = seen_in(model, monitor, frames, cache)
    objects, person = (
        [_from_height(one, SHORTEST_PERSON) for one in objects],
        Matching.of(monitor._contents.rule).known["person"],
    )
    given = {
        "confidence": [
            bare.where((bare.labels == person) & (bare.confidence >= LOWEST_TRACKED)) for _, bare, _ in seen
        ],
        "probability": [found.where(found.labels == person) for found, _, _ in seen],
    }
    # The weakest boxes also keep phantom tracks alive, so the confidence gets a second try without them.
    given[OWN] = reported = [found.where(~found.overlooked) for found in given["probability"]]
    sweeps = {
        name: {at: totals([followed(drive, objects, found, name.split()[0], at) for drive in drives]) for at in STARTS}
        for name, found in given.items()
    }
    cell = "recall {recall:.3f}, {phantom_boxes:,} phantom boxes, {phantom_tracks} phantom tracks, HOTA {hota:.3f}"
    yield {f"{name} from {start:g}": cell.format(**of) for name in sweeps for start, of in sweeps[name].items()}
    row = {}
    for name in "confidence", OWN:
        usual = sweeps[name][USUAL_START]
        left = _at_recall([*sweeps["probability"].values()], usual["recall"])
        row[f"{name} from {USUAL_START}"] = cell.format(**usual)
        row[f"probability at the recall of {name}"] = (
            f"{left:,.0f} phantom boxes, ratio {left / usual['phantom_boxes']:.2f}"
        )
    right = (
        one.accepted[compare(one.boxes, one.labels, own).right] for one, own in zip(reported, objects, strict=True)
    )
    accepted = np.concatenate([*right])
    yield row | {
        f"probability from START = {START}": cell.format(**sweeps["probability"][START]),
        **{
            f"best HOTA by {score}": "{:.3f}, from {:g}".format(*max((of["hota"], at) for at, of in sweep.items()))
            for score, sweep in sweeps.items()
        },
        "right persons rejected": f"{1 - accepted.mean():.1%} of {len(accepted):,}",
    }


def _offers(reported: FrameBoxes, offered: FrameBoxes, objects: Objects, iou: float) -> tuple[int, Any]:
    """Counts the missed objects. Gives each candidate's probability, and 1 if it finds one or 0 for a false alarm."""
    near = (overlaps(offered.boxes, reported.boxes) >= OVERLAP) & (offered.labels[:, None] == reported.labels)
    order = np.argsort(-offered.probability, kind="stable")
    offered = offered.where(order[~near.any(axis=1)[order]])
    covered = (likeness(reported, objects) >= iou).any(axis=0)
    finds = np.isin(
        np.arange(len(offered.labels)), finders(offered, replace(objects, crowd=objects.crowd | covered), iou)
    )
    counts = finds | ~compare(offered.boxes, offered.labels, objects).ignored
    return int((to_find(objects) & ~covered).sum()), np.c_[offered.probability, finds][counts]


def _shares_found(offers: Sequence[tuple[int, Any]]) -> list[tuple[float, str]]:
    """Gives the share of the missed objects at each of the FALSE_ALARMS, with a remark where the list runs out."""
    rows = np.concatenate([rows for _, rows in offers])
    finds = rows[np.argsort(-rows[:, 0], kind="stable"), 1]
    alarms, missed = np.cumsum(1 - finds) / len(offers), sum(count for count, _ in offers)
    end = alarms.max(initial=0)
    return [
        (finds[alarms <= at].sum() / missed, f" (runs out at {end:.2f})" if end < at else "") for at in FALSE_ALARMS
    ]


def overlooked(model: str, monitor: Monitor, cache: Path, tuning: bool) -> Iterator[Row]:
    own = round(monitor._contents.rule.decoding.confidence, 6)
    for data in ["waymo/calibration.json"] if tuning else ["waymo/test.json", "fog"]:
        seen, objects = seen_in(model, monitor, open_frames(ROAD / data), cache)
        for deployed, iou in product((own, USUAL_START), (0.3, 0.5)):
            ours, lower = [], []
            for (found, bare, scale), labelled in zip(seen, objects, strict=True):
                reported = ~found.overlooked & (found.confidence >= np.float32(deployed))
                offers = partial(
                    _offers, found.where(reported), objects=_from_height(labelled, SHORTEST_OBJECT / scale)
                )
                ours.append(offers(found.where(~reported), iou=iou))
                lower.append(offers(bare.where(bare.confidence < np.float32(deployed)), iou=iou))
            row = {data: f"deployed at {deployed}, IoU {iou}, {sum(count for count, _ in ours):,} missed objects"}
            for at, (a, end_a), (b, end_b) in zip(FALSE_ALARMS, _shares_found(ours), _shares_found(lower), strict=True):
                row[f"at {at} false alarms"] = f"{a:.1%}{end_a} against {b:.1%}{end_b}, {a / b:.2f} times"
            yield row


def main(task: str, folder: Path, rest: Sequence[str]) -> None:
    measure = {"tracks": tracks, "overlooked": overlooked}[task]
    for model in [word for word in rest if word != "--tuning"] or GRADED:
        for row in measure(model, monitor_of(model, folder), folder / "cache", "--tuning" in rest):
            print(model, *(f"  {name}: {cell}" for name, cell in row.items()), sep="\n", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])
