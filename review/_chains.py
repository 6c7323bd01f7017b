"""Joins a detector's boxes that no tracker has followed, so that a phantom which stays gets one card."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from ..monitor._boxes.overlap import overlaps

UNTRACKED = """
    SELECT md5_number_lower(concat_ws(chr(0), run, camera, class_id, sequence < 0)) AS kind, stamp, verdicts.rowid, box
    FROM verdicts JOIN files USING (file)
    WHERE track IS NULL AND stamp IS NOT NULL AND confidence IS NOT NULL AND len(box) = 4
        AND (NOT accepted OR crop IS NOT NULL OR verdicts.rowid IN (SELECT verdict FROM in_picture))
    ORDER BY kind, verdicts.rowid"""
_SAME_PLACE, _LONGEST_GAP = 0.5, 0.5  # an IoU, and seconds


def chained(rows: Iterable[tuple[Any, ...]]) -> Iterator[tuple[int, int]]:
    """Takes the rows of UNTRACKED. Gives each verdict that goes on from an earlier one, with the first of its chain."""
    for _, of_kind in groupby(rows, itemgetter(0)):
        chains: dict[int, tuple[float, list[float]]] = {}  # by the first verdict: the latest stamp and box
        for stamp, of_frame in groupby(of_kind, itemgetter(1)):
            _, _, verdicts, boxes = zip(*of_frame, strict=True)
            chains = {first: latest for first, latest in chains.items() if 0 < stamp - latest[0] <= _LONGEST_GAP}
            firsts = list(chains)
            with np.errstate(all="ignore"):
                iou = overlaps(np.array(boxes), np.reshape([box for _, box in chains.values()], (-1, 4)))
            for verdict, box, offers in zip(verdicts, boxes, iou, strict=True):
                first = verdict
                if firsts and offers[best := offers.argmax()] >= _SAME_PLACE:
                    first, iou[:, best] = firsts[best], 0
                    yield verdict, first
                chains[first] = stamp, box
