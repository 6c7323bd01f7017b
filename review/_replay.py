"""Which logged verdicts would change under another threshold, or under another model and monitor."""

import io
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from ..data._images import read_image
from ..data._messages import one_line
from ..monitor._file import refuse_other_options
from ..monitor._format.contents import as_threshold, require_threshold_for
from ..monitor._format.errors import InputError
from ..monitor._log.format import VERDICT
from ..monitor._monitor import Monitor
from ..monitor._session import Session
from ._fields import fields_of
from ._integrity import Integrity, audit
from ._logs import Logs, open_logs
from ._old_scores import converter
from ._reading import Coverage, batches, image_of

Fields = dict[str, Any]
_OUTCOME = ("accepted", "class_id", "label", "score", "subject")
_COUNTS = ("frames", "replayed", "now_accepted", "now_rejected", "other_class")
_MARKED_COUNTS = ("marked", "fixes", "regressions")


class _Truth(NamedTuple):
    """What a mark says of the verdicts of its object."""

    true_class: int | None
    marked_prediction: int | None
    """Wrong, if the mark gives no true class."""

    def merit(self, outcome: Fields) -> int | None:
        """1 for an accepted right prediction, 0 for a rejection, -1 for an accepted error. None if it cannot tell."""
        if not outcome["accepted"]:
            return 0
        if self.true_class is None:
            return -1 if outcome["class_id"] == self.marked_prediction else None
        return 1 if outcome["class_id"] == self.true_class else -1

    def effect(self, before: Fields, after: Fields) -> str | None:
        old, new = self.merit(before), self.merit(after)
        return None if old is None or new is None or old == new else "fix" if new > old else "regression"


def _truths(logs: Logs, mark_files: Sequence[Path]) -> dict[tuple[str, int], _Truth]:
    """Gives what the marks say of each verdict, by run and sequence number."""
    from ._database import load_events, scratch_database  # only marks need DuckDB
    from ._marks import label_verdicts, read_marks

    marks = read_marks(mark_files)
    with scratch_database() as database:
        load_events(database, logs)
        label_verdicts(database, marks)
        rows = database.stream("""
            SELECT run, sequence, true_class, marked_prediction
            FROM labelled JOIN verdicts ON verdicts.rowid = verdict JOIN files USING (file)""")
        return {(run, sequence): _Truth(*truth) for run, sequence, *truth in rows}


class Replay:
    """Iterate over `by_threshold` or `by_model`. After that, `counts` and `integrity` are final."""

    def __init__(self, paths: Sequence[Path], mark_files: Sequence[Path] = ()) -> None:
        self._logs = open_logs(paths)
        self._coverages = [Coverage(file) for file in self._logs.files]
        self._truths = _truths(self._logs, mark_files) if mark_files else None
        self.counts = Counter(dict.fromkeys(_COUNTS + (_MARKED_COUNTS if mark_files else ()), 0))

    @property
    def integrity(self) -> Integrity:
        return audit(self._coverages)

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

    def by_model(self, model: Path, monitor: Path, preprocess: Callable[..., Any] | None = None) -> Iterator[Fields]:
        """Covers the verdicts whose crops were stored whole."""
        refuse_other_options(self._logs.kind, {"model": model})
        contents = Monitor.load(monitor)._crop_task.contents
        session = Session(model, contents, preprocess=preprocess)

        def judge(old: Fields, crops: dict[int, bytes], log: Path) -> Fields | None:
            if old.get("crop") != "whole":
                return None
            (verdict,) = session.judge([read_image(io.BytesIO(image_of(crops, old["sequence"], log)))])
            return {name: getattr(verdict, name) for name in _OUTCOME}

        def changes() -> Iterator[Fields]:
            with closing(session.backend):
                yield from self._changes(judge)

        return changes()

    def _changes(self, judge: Callable[[Fields, dict[int, bytes], Path], Fields | None]) -> Iterator[Fields]:
        for coverage in self._coverages:
            convert = converter(coverage.file, self._logs.monitors.get(coverage.file.monitor))
            for batch in batches(coverage):
                self.counts["frames"] += len(batch.verdicts)
                for text in map(convert, batch.verdicts) if convert else batch.verdicts:
                    old = fields_of(VERDICT, text, coverage.file.path)
                    new = judge(old, batch.crops, coverage.file.path)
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
        return f"{side['label'] or 'crop'} {'accepted' if side['accepted'] else 'rejected'}{subject}{score}"

    track = "" if change["track"] is None else f", track {change['track']}"
    where = f"run {change['run']}, verdict {change['sequence']}{track}"
    effect = f": a {change['effect']}" if change.get("effect") else ""
    return one_line(f"{where}: {outcome(change['before'])} -> {outcome(change['after'])}{effect}")


def counts_in_words(counts: Counter[str]) -> str:
    text = "replayed {replayed:,} of {frames:,} verdicts: {now_accepted:,} now accepted, {now_rejected:,} now rejected"
    text += ", {other_class:,} with another class only" if counts["other_class"] else ""
    text += "; the others have no whole crop" if counts["replayed"] < counts["frames"] else ""
    if "marked" in counts:
        text += "\nmarks cover {marked:,} of these verdicts; fixes: {fixes:,}, regressions: {regressions:,}"
    return text.format(**counts)
