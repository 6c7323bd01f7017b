"""Converts a box's score in a log of release 1.1 to what its monitor gives now: the distance from the label's limit."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..monitor._format.codes import NO_CLASS
from ..monitor._format.contents import MonitorFile
from ..monitor._log.format import VERDICT, encoded
from ._fields import fields_of, foreign
from ._logs import LogFile

_GAP, _SQUEEZE = 0.001, 16  # a rejected box had max(log-odds, threshold + _GAP + (log-odds - limit) / _SQUEEZE)
_LEAST = 1e-6  # the score of a rejected box stays above 0, however it was rounded


def converter(file: LogFile, contents: MonitorFile[Any] | None) -> Callable[[bytes], bytes] | None:
    """Gives a function from a verdict's JSON to the same with today's score. None if no conversion is due or known."""
    if not file.has_old_scores or contents is None:
        return None
    classes = zip(contents.knowledge.ids, getattr(contents.rule, "label_of", ()), strict=False)
    limits = {class_id: contents.rule.labels[label].limit for class_id, label in classes if label != NO_CLASS}

    def convert(text: bytes) -> bytes:
        fields = fields_of(VERDICT, text, file.path)
        if "score" not in fields:
            return text
        if fields.get("class_id") not in limits:
            raise foreign(file.path)
        score = fields["score"] - limits[fields["class_id"]]
        if not fields["accepted"]:
            score = max(min(score, _SQUEEZE * (fields["score"] - file.start["threshold"] - _GAP)), _LEAST)
        return encoded(fields | {"score": float(np.float32(score))})

    return convert
