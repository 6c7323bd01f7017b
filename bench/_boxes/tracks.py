"""Gives labelled video to ByteTrack, with the confidence and with the probability, and judges the tracks."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...data._datasets.dataset import Frames
from ...data._messages import counted, progress
from ...data._table import real_number
from ...export._boxes.truth import Objects, compare
from ...export._calibration.bounds import Shares
from ...monitor._format.codes import NO_CLASS
from ...monitor._format.contents import Indices
from ...monitor._format.errors import InputError
from ...monitor._tracking.following import NO_ID, START, bytetrack, follow
from .._evaluation.gate import judge_mean, not_measured
from .._evaluation.judged import NO_PROBABILITY, Report
from .._evaluation.measures import HOTA, PHANTOM_TRACKS, RECALL, TRACKED_PHANTOMS, Measured
from .._evaluation.requirements import Requirement
from .system import FrameBoxes, finders, likeness, to_find

USUAL_START = 0.25  # the confidence from which a box starts a track
_USUAL_RATE = 30.0  # frames a second, where the data names none


class Drive(NamedTuple):
    rows: Sequence[int]
    """Of the data, in the order of time."""
    rate: float
    ids: Sequence[Indices]
    """For each of its frames, a number for the track of each labelled box."""


def drives_of(frames: Frames) -> list[Drive]:
    def numbers(name: str) -> list[float]:
        return [real_number(cell) or 0 for cell in frames.images.column(name) or [""] * len(frames)]

    places, rates, drives = numbers("frame_id"), numbers("frame_rate"), []
    for drive in np.unique(np.asarray(frames.images.tracks)):
        rows = sorted(np.flatnonzero(frames.images.tracks == drive).tolist(), key=places.__getitem__)
        known: dict[object, int] = {}
        ids = [[known.setdefault((box.label, box.track), len(known)) for box in frames.boxes[row]] for row in rows]
        rate = rates[rows[0]] if rates[rows[0]] > 0 else _USUAL_RATE
        drives.append(Drive(rows, rate, [np.array(own, np.int64) for own in ids]))
    return drives


class Followed(NamedTuple):
    """The counts of one drive. A phantom track is one of which most boxes are phantoms."""

    frames: int
    objects: int
    found: int
    phantom_boxes: int
    tracks: int
    phantom_tracks: int
    hota: dict[str, Any]


def followed(
    drive: Drive, objects: Sequence[Objects], found: Sequence[FrameBoxes], score: str, start: float
) -> Followed:
    """The tracker gets the field `score` of each box. The overlooked boxes come only with the probability."""
    tracker, hits, phantoms, ours, theirs, ious = bytetrack(drive.rate, start), 0, [], [], [], []
    from trackers.eval import compute_hota_metrics

    for row, labelled_ids in zip(drive.rows, drive.ids, strict=True):
        labelled, given = objects[row], found[row].where(~found[row].overlooked | (score == "probability"))
        corners = np.c_[given.boxes[:, :2], given.boxes[:, :2] + given.boxes[:, 2:]]
        ids = follow(tracker, corners, getattr(given, score), given.labels)
        kept = (ids != NO_ID) & (given.labels != NO_CLASS)
        ids, on_tracks = ids[kept], given.where(kept)
        truth, wanted = compare(on_tracks.boxes, on_tracks.labels, labelled), to_find(labelled)
        finds = np.isin(np.arange(len(ids)), finders(on_tracks, labelled))
        hits, counts = hits + int(finds.sum()), finds | ~truth.ignored
        phantoms.append(truth.phantom[counts])
        ours.append(ids[counts])
        theirs.append(labelled_ids[wanted])
        ious.append(likeness(on_tracks, labelled)[counts][:, wanted].T)
    track, phantom = np.unique(np.concatenate(ours), return_inverse=True)[1], np.concatenate(phantoms)
    shares = np.bincount(track, phantom) / np.bincount(track)
    sums = sum(map(len, theirs)), hits, int(phantom.sum()), len(shares), int((shares > 0.5).sum())
    return Followed(len(drive.rows), *sums, compute_hota_metrics(theirs, ours, ious))


def totals(drives: Sequence[Followed]) -> Report:
    from trackers.eval import aggregate_hota_metrics

    counts = {name: sum(getattr(drive, name) for drive in drives) for name in Followed._fields[:-1]}
    hota = aggregate_hota_metrics([drive.hota for drive in drives])["HOTA"]
    return counts | {"recall": counts["found"] / counts["objects"], HOTA: hota}


class Tracks:
    def __init__(
        self,
        frames: Frames,
        objects: Sequence[Objects],
        found: Sequence[FrameBoxes],
        units: Indices,
        has_probability: bool,
    ) -> None:
        """Requirements hold for the tracker that gets the probability."""
        self.figures: Report = {"confidence": None, "probability": None, "not_judged": None}
        self._drives: list[Followed] = []
        pairs = zip(frames.boxes, map(to_find, objects), strict=True)
        ids = [boxes[at].track for boxes, wanted in pairs for at in np.flatnonzero(wanted)]
        if frames.images.tracks is None or None in ids:
            self.figures["not_judged"] = "the data does not give each frame a drive and each object a track id"
            return
        drives = [*{units[drive.rows[0]]: drive for drive in drives_of(frames)}.values()]  # copies count once
        try:
            for score, start in [("confidence", USUAL_START), ("probability", START)][: 1 + has_probability]:
                work = progress(drives, f"tracking by {score}", "drive", len(drives))
                self._drives = [followed(drive, objects, found, score, start) for drive in work]
                self.figures[score] = {"start": start} | totals(self._drives)
        except InputError as error:
            self.figures["not_judged"] = str(error)

    def _measured(self, name: str) -> tuple[Measured, str, str]:
        """Gives what `judge_mean` takes."""
        total, counts = self.figures["probability"], np.array([drive[:-1] for drive in self._drives], np.float64)
        frames, objects, found, phantom_boxes, tracks, phantom_tracks = counts.T
        if name == TRACKED_PHANTOMS:
            text = f"{counted(total['phantom_boxes'], 'phantom box')} on tracks in {counted(total['frames'], 'frame')}"
            return Measured.of_rate(phantom_boxes, frames), text, "frames"
        if name == PHANTOM_TRACKS:
            shares = Shares.of_tracks(phantom_tracks[tracks > 0] / tracks[tracks > 0])
            text = f"{total['phantom_tracks']:,} of {counted(total['tracks'], 'track')} are phantoms"
            return Measured(total["phantom_tracks"], total["tracks"], shares), text, "tracks"
        if name == RECALL:
            values, plain = found[objects > 0] / objects[objects > 0], total["recall"]
            text = f"{total['found']:,} of {total['objects']:,} labelled objects have a box on a track"
        else:
            values, plain = np.array([drive.hota["HOTA"] for drive in self._drives if drive.objects]), total[HOTA]
            text = "HOTA"
        shortfall = Measured((1 - plain) * total["objects"], total["objects"], Shares.of_tracks(1 - values))
        return shortfall, text, "labelled objects"

    def answer(self, requirement: Requirement, track: str) -> Iterator[Report]:
        if why := self.figures["not_judged"]:
            result = not_measured(f"Tracks were not judged: {why}")
        elif not self.figures["probability"]:
            result = not_measured(NO_PROBABILITY)
        else:
            result = judge_mean(requirement, *self._measured(requirement.name), track)
        yield {"slice": None} | result
