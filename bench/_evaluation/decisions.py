"""Sets the monitor beside the baselines, each at a threshold that rejects as many correct predictions."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from ...export._crops.labels import NO_CLASS
from ...monitor._format.contents import Mask
from .judged import MONITOR, Judged, Report
from .metrics import compare, finite, threshold_rejecting

_NO_ITEMS: Report = {"frames": 0, "correct": 0, "wrong": 0, "scores": None}


class Decisions:
    """Which items each score accepts."""

    def __init__(self, judged: Judged, threshold: float) -> None:
        self._judged, right = judged, ~judged.wrong
        fixed = {MONITOR: threshold, "attributes": 0.0}  # the attribute check only says yes or no
        lost = int((right & ~judged.accepted).sum())
        self._thresholds = {
            name: fixed[name] if name in fixed else threshold_rejecting(values[right], lost)
            for name, values in judged.scores.items()
            if name in fixed or right.any()
        }
        self._accepted = {name: self._accepts(name, limit) for name, limit in self._thresholds.items()}
        self._accepted[MONITOR] = judged.accepted

    def _accepts(self, name: str, threshold: float) -> Mask:
        scores = self._judged.scores[name]
        return np.asarray((scores <= threshold) & np.isfinite(scores), np.bool_)

    def _thresholds_of_scores(self) -> Report:
        right, report = ~self._judged.wrong, {}
        for name, values in self._judged.scores.items():
            keeping = threshold_rejecting(values[right], int(right.sum()) // 20)
            passed = int((self._accepts(name, keeping) & ~right).sum())
            report[name] = {
                "used": finite(self._thresholds.get(name, np.nan)),
                "keeps_95": finite(keeping),
                "wrong_accepted_at_95": passed if right.any() else None,
            }
        return report

    def section(self, rows: Mask | None = None, names: Collection[str] | None = None) -> Report:
        """The figures for some of the items, at the thresholds of all."""
        judged, chosen = self._judged, slice(None) if rows is None else np.flatnonzero(rows)
        scores = {name: judged.scores[name][chosen] for name in names or judged.scores}
        accepted = {name: mask[chosen] for name, mask in self._accepted.items()}
        wrong = judged.wrong[chosen]
        counts = {"frames": len(wrong), "correct": int((~wrong).sum()), "wrong": int(wrong.sum())}
        return counts | {"scores": compare(scores, accepted, wrong, judged.units[chosen], judged.reference)}

    def figures(self) -> Report:
        judged = self._judged
        unknown = judged.counted_under == NO_CLASS
        mixed = unknown.any() and not unknown.all()
        return {
            "reasons": dict(Counter(judged.reasons).most_common()),
            "thresholds": self._thresholds_of_scores(),
            "overall": self.section(),
            "known": self.section(~unknown) if mixed else None,
            "unknown": self.section(unknown | ~judged.wrong) if unknown.any() else None,
        }

    def classes(self) -> list[Report]:
        judged, under = self._judged, self._judged.counted_under
        passed = np.bincount(judged.predicted[judged.wrong & judged.accepted], minlength=len(judged.classes))
        return [
            {
                "class_id": judged.classes[row][0],
                "label": judged.classes[row][1],
                "others_accepted_as": int(passed[row]),
            }
            | (self.section(under == row, (MONITOR, judged.reference)) if row in under else _NO_ITEMS)
            for row in np.union1d(under[under != NO_CLASS], np.flatnonzero(passed))
        ]
