"""Which logged verdicts would change under another threshold, or under another model and monitor."""

import io
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..data._images import read_image
from ..data._messages import one_line
from ..monitor._boxes.overlap import overlaps
from ..monitor._file import refuse_other_options
from ..monitor._format.contents import as_threshold, require_threshold_for
from ..monitor._format.errors import InputError
from ..monitor._log.format import FRAME, PICTURE, VERDICT
from ..monitor._monitor import Monitor
from ..monitor._session import Session
from ..monitor._task import Decoder
from ._fields import fields_of
from ._findings import labels_by_class
from ._integrity import Integrity, audit
from ._logs import Logs, open_logs
from ._reading import Batch, Coverage, batches, image_of

Fields = dict[str, Any]
_OUTCOME = ("accepted", "class_id", "label", "score", "subject")
_COUNTS = ("frames", "replayed", "now_accepted", "now_rejected", "other_class")
_SAME_BOX = 0.5  # an IoU
_MARKED_COUNTS = ("marked", "fixes", "regressions")


class _Truth(NamedTuple):
    """What a mark says of the verdicts of its object."""

    true_class: int | None
    marked_prediction: int | None
    """Wrong, if the mark gives no true class."""
    is_real: bool | None = None
    """For a detector's box, which is right whichever class of its label it has."""

    def merit(self, outcome: Fields) -> int | None:
        """1 for an accepted right prediction, 0 for a rejection, -1 for an accepted error. None if it cannot tell."""
        if not outcome["accepted"]:
            return 0
        if self.is_real is not None:
            return 1 if self.is_real else -1
        if self.true_class is None:
            return -1 if outcome["class_id"] == self.marked_prediction else None
        return 1 if outcome["class_id"] == self.true_class else -1

    def effect(self, before: Fields, after: Fields) -> str | None:
        old, new = self.merit(before), self.merit(after)
        return None if old is None or new is None or old == new else "fix" if new > old else "regression"


def _truths(logs: Logs, mark_files: Sequence[Path]) -> dict[tuple[str, int], _Truth]:
    """Gives what the marks say of each verdict, by run and sequence number."""
    from ._database import load_events, scratch_database  # only marks need DuckDB
    from ._marks import BoxLabels, label_verdicts, read_marks

    marks = read_marks(mark_files)
    with scratch_database() as database:
        load_events(database, logs)
        label_verdicts(database, marks)
        rows = database.stream("""
            SELECT run, sequence, true_class, marked_prediction, name, class_id, monitor
            FROM labelled JOIN verdicts ON verdicts.rowid = verdict JOIN files USING (file)""")
        labels, truths = {digest: BoxLabels(contents) for digest, contents in logs.monitors.items()}, {}
        for run, sequence, true_class, prediction, name, class_id, monitor in rows:
            own = labels[monitor].of_class.get(class_id) if monitor in labels else None
            if own and not labels[monitor].covers(prediction, class_id):
                continue
            is_real = labels[monitor].shown(true_class, name) == own if own else None
            truths[run, sequence] = _Truth(true_class, prediction, is_real)
        return truths


class _Boxes:
    """Finds each logged box again, among those of another detector or monitor in the frame's picture."""

    def __init__(self, session: Session) -> None:
        self._session, self._labels = session, labels_by_class(session.task.contents)
        self._batch: Batch | None = None
        self._found: dict[int, tuple[float, list[Any]]] = {}  # by frame: the picture's scale, and its verdicts

    def _judge_pictures(self, batch: Batch, log: Path) -> None:
        """The last frame's verdicts may go on in the next chunk."""
        frames = [fields_of(FRAME, text, log) for text in batch.frames]
        self._batch, self._found = batch, dict(list(self._found.items())[-1:])
        for frame in frames:
            self._found.pop(frame["frame"], None)  # which another run has left
            if "picture" in frame and frame.get("width", 0) > 0:
                pixels = read_image(io.BytesIO(image_of(batch.pictures, frame["frame"], log, PICTURE)))
                verdicts = [verdict for verdict in self._session.judge([pixels]) if verdict.box]
                self._found[frame["frame"]] = pixels.shape[1] / frame["width"], verdicts

    def _kind(self, name: str | None) -> str | None:
        return self._labels[name][0] if name in self._labels else name

    def __call__(self, old: Fields, batch: Batch, log: Path) -> Fields | None:
        if batch is not self._batch:
            self._judge_pictures(batch, log)
        if old.get("frame") not in self._found or len(old.get("box", ())) != 4:
            return None
        scale, verdicts = self._found[old["frame"]]
        alike = [verdict for verdict in verdicts if self._kind(verdict.label) == self._kind(old.get("label"))]
        iou = overlaps(np.array([old["box"]]) * scale, np.reshape([verdict.box for verdict in alike], (-1, 4)))[0]
        if not iou.max(initial=0) >= _SAME_BOX:
            return dict.fromkeys(_OUTCOME) | {"accepted": False}
        # Two models may number their classes differently.
        return {name: getattr(alike[iou.argmax()], name) for name in _OUTCOME} | {"class_id": old.get("class_id")}


class Replay:
    """Iterate over `by_threshold` or `by_model`. After that, `counts` and `integrity` are final."""

    def __init__(self, paths: Sequence[Path], mark_files: Sequence[Path] = ()) -> None:
        self._logs = open_logs(paths)
        self._coverages = [Coverage(file) for file in self._logs.files]
        self._truths = _truths(self._logs, mark_files) if mark_files else None
        self.counts = Counter(dict.fromkeys(_COUNTS + (_MARKED_COUNTS if mark_files else ()), 0))
        self._on_pictures = False

    @property
    def integrity(self) -> Integrity:
        return audit(self._coverages)

    def counts_in_words(self) -> str:
        counts, image = self.counts, "picture of their frame" if self._on_pictures else "whole crop"
        text = (
            "replayed {replayed:,} of {frames:,} verdicts: {now_accepted:,} now accepted, {now_rejected:,} now rejected"
        )
        text += ", {other_class:,} with another class only" if counts["other_class"] else ""
        text += f"; the others have no {image}" if counts["replayed"] < counts["frames"] else ""
        if self._on_pictures:
            text += "\nthe pictures are JPEG, so some boxes change or go even with the same model and monitor"
        if "marked" in counts:
            text += "\nmarks cover {marked:,} of these verdicts; fixes: {fixes:,}, regressions: {regressions:,}"
        return text.format(**counts)

    def by_threshold(self, threshold: float) -> Iterator[Fields]:
        """Covers every verdict, as `calibrate --threshold` would change it: no score depends on the threshold."""
        threshold = as_threshold(threshold)
        if len({(f.start["model"]["sha256"], f.start["score"]) for f in self._logs.files if f.start}) > 1:
            raise InputError("these logs have scores of different models or kinds: replay those of one at a time")
        for file in self._logs.files:
            require_threshold_for(file.start.get("score", ""))
            if file.has_old_scores and file.monitor not in self._logs.monitors:
                raise InputError(f"{file.path} has lost its monitor: add another file of its run, or leave it out")

        def judge(old: Fields, *_: object) -> Fields:
            if "score" not in old:
                return old
            return old | ({"accepted": True, "subject": None} if old["score"] <= threshold else {"accepted": False})

        return self._changes(judge)

    def by_model(
        self, model: Path, monitor: Path, preprocess: Callable[..., Any] | None = None, decode: Decoder | None = None
    ) -> Iterator[Fields]:
        """Covers a classifier's crops that were stored whole, and a detector's boxes in frames that have a picture."""
        task = Monitor.load(monitor)._task
        if task.kind != self._logs.kind:
            raise InputError(
                f"these are a {self._logs.kind}'s logs, and {monitor} is a {task.kind}'s monitor: give another"
            )
        refuse_other_options(task.kind, {"decode": decode})
        session = Session(model, task.contents, preprocess=preprocess, decode=decode)
        self._on_pictures = task.whole_frames

        def judge_crop(old: Fields, batch: Batch, log: Path) -> Fields | None:
            if old.get("crop") != "whole":
                return None
            (verdict,) = session.judge([read_image(io.BytesIO(image_of(batch.crops, old["sequence"], log)))])
            return {name: getattr(verdict, name) for name in _OUTCOME}

        def changes() -> Iterator[Fields]:
            with closing(session.backend):
                yield from self._changes(_Boxes(session) if task.whole_frames else judge_crop)

        return changes()

    def _changes(self, judge: Callable[[Fields, Batch, Path], Fields | None]) -> Iterator[Fields]:
        for coverage in self._coverages:
            for batch in batches(coverage, self._logs.monitors):
                self.counts["frames"] += len(batch.verdicts)
                for text in batch.verdicts:
                    old = fields_of(VERDICT, text, coverage.file.path)
                    new = judge(old, batch, coverage.file.path)
                    if new is not None and (change := self._compare(coverage.file.run, old, new)):
                        yield change

    def _compare(self, run: str, old: Fields, new: Fields) -> Fields | None:
        """Counts one replayed verdict, and gives its change if it has one."""
        self.counts["replayed"] += 1
        if truth := self._truths and self._truths.get((run, old["sequence"])):
            self.counts["marked"] += 1
        if new["accepted"] != old["accepted"]:
            self.counts["now_accepted" if new["accepted"] else "now_rejected"] += 1
        elif new.get("class_id") != old.get("class_id"):
            self.counts["other_class"] += 1
        else:
            return None
        before, after = ({name: side.get(name) for name in _OUTCOME} for side in (old, new))
        change = {"run": run, **{name: old.get(name) for name in ("sequence", "stamp", "camera", "track")}}
        if "probability" in old:
            change["probability"] = old["probability"]
        if self._truths is not None:
            change["effect"] = truth.effect(before, after) if truth else None
            if change["effect"]:
                self.counts["fixes" if change["effect"] == "fix" else "regressions"] += 1
        return change | {"before": before, "after": after}


def change_in_words(change: Fields) -> str:
    def outcome(side: Fields) -> str:
        score = "" if side["score"] is None else f" ({side['score']:.4g})"
        subject = "" if side["subject"] is None else f" as {side['subject']!r}"
        if side["label"] is None and "probability" in change:
            return "no box"
        return f"{side['label'] or 'crop'} {'accepted' if side['accepted'] else 'rejected'}{subject}{score}"

    track = "" if change["track"] is None else f", track {change['track']}"
    where = f"run {change['run']}, verdict {change['sequence']}{track}"
    effect = f": a {change['effect']}" if change.get("effect") else ""
    return one_line(f"{where}: {outcome(change['before'])} -> {outcome(change['after'])}{effect}")
