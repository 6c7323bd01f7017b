"""Which logged verdicts would change under another threshold, or under another model and monitor."""

import io
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from ..data._images import read_image
from ..monitor._format.errors import InputError
from ..monitor._log.format import VERDICT
from ..monitor._monitor import Monitor
from ..monitor._session import Session
from ._fields import fields_of
from ._integrity import Integrity, audit
from ._logs import open_logs
from ._reading import Coverage, batches, png_of

Fields = dict[str, Any]
_OUTCOME = ("accepted", "class_id", "label", "score")
_COUNTS = ("frames", "replayed", "now_accepted", "now_rejected", "other_class")


class Replay:
    """Iterate over `by_threshold` or `by_model`. After that, `counts` and `integrity` are final."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._logs = open_logs(paths)
        self._coverages = [Coverage(file) for file in self._logs.files]
        self.counts = Counter(dict.fromkeys(_COUNTS, 0))

    @property
    def integrity(self) -> Integrity:
        return audit(self._coverages)

    def by_threshold(self, threshold: float) -> Iterator[Fields]:
        """Covers every verdict. A frame that had no score stays rejected."""
        if not abs(threshold) <= float(np.finfo(np.float32).max):
            raise InputError(f"the threshold is {threshold}: give a finite number")
        if len({(f.start["model"]["sha256"], f.start["score"]) for f in self._logs.files if f.start}) > 1:
            raise InputError("these logs have scores of different models or kinds: replay those of one at a time")
        stored = float(np.float32(threshold))  # as a monitor file would hold it
        return self._changes(lambda old, *_: old | {"accepted": "score" in old and old["score"] <= stored})

    def by_model(self, model: Path, monitor: Path) -> Iterator[Fields]:
        """Covers the verdicts whose crops were stored whole."""
        session = Session(model, Monitor.load(monitor)._contents)

        def judge(old: Fields, crops: dict[int, bytes], log: Path) -> Fields | None:
            if old.get("crop") != "whole":
                return None
            verdict = session(read_image(io.BytesIO(png_of(crops, old["sequence"], log))))
            return {name: getattr(verdict, name) for name in _OUTCOME}

        def changes() -> Iterator[Fields]:
            with closing(session.backend):
                yield from self._changes(judge)

        return changes()

    def _changes(self, judge: Callable[[Fields, dict[int, bytes], Path], Fields | None]) -> Iterator[Fields]:
        for coverage in self._coverages:
            for batch in batches(coverage):
                self.counts["frames"] += len(batch.verdicts)
                for text in batch.verdicts:
                    old = fields_of(VERDICT, text, coverage.file.path)
                    if (new := judge(old, batch.crops, coverage.file.path)) is None:
                        continue
                    self.counts["replayed"] += 1
                    if new["accepted"] != old["accepted"]:
                        self.counts["now_accepted" if new["accepted"] else "now_rejected"] += 1
                    elif new.get("class_id") != old.get("class_id"):
                        self.counts["other_class"] += 1
                    else:
                        continue
                    where = {name: old.get(name) for name in ("sequence", "stamp", "camera", "track")}
                    before, after = ({name: side.get(name) for name in _OUTCOME} for side in (old, new))
                    yield {"run": coverage.file.run, **where, "before": before, "after": after}


def change_in_words(change: Fields) -> str:
    def outcome(side: Fields) -> str:
        score = "" if side["score"] is None else f" ({side['score']:.4g})"
        return f"{side['label'] or 'frame'} {'accepted' if side['accepted'] else 'rejected'}{score}"

    track = "" if change["track"] is None else f", track {change['track']}"
    where = f"run {change['run']}, verdict {change['sequence']}{track}"
    return f"{where}: {outcome(change['before'])} -> {outcome(change['after'])}"


def counts_in_words(counts: Counter[str]) -> str:
    text = "replayed {replayed:,} of {frames:,} verdicts: {now_accepted:,} now accepted, {now_rejected:,} now rejected"
    text += ", {other_class:,} with another class only" if counts["other_class"] else ""
    text += "; the others have no whole crop" if counts["replayed"] < counts["frames"] else ""
    return text.format(**counts)
