"""The boxes that a monitor is fitted on, in a fixed amount of memory."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...monitor._boxes.contents import NEIGHBOURS, TERMS
from ...monitor._format.contents import Floats

_MOST_BYTES = 560 << 20
_MOST_ROWS = 80_000

ROW = np.dtype(
    [
        ("terms", "f4", TERMS),
        ("neighbours", "f4", NEIGHBOURS),
        ("label", "i8"),
        ("overlap", "f4"),  # the highest IoU with a labelled object of that label
        ("right", "?"),
        ("phantom", "?"),
        ("shows", "i8"),  # the label of what is in the box, NO_CLASS for background, or -1 if unclear
        ("matched", "?"),
        ("chance", "f4"),  # of being matched, which is 0 or 1 where people have labelled the frame
        ("ignored", "?"),
        ("confident", "?"),  # whether the deployed detector would give it. Weaker boxes add examples of phantoms.
        ("faint", "?"),  # so weak, or of so doubtful a label, that only the probability learns from it
        ("augmented", "?"),
        ("marked", "?"),  # by a reviewer
        ("by_model", "?"),  # whether the model has labelled its frame
        ("fold", "i8"),  # a drive lies in one fold
    ]
)


class BoxTable(NamedTuple):
    rows: NDArray[Any]
    maps: Sequence[NDArray[np.float16]]
    """For each candidate feature map, boxes x channels."""

    def features(self, chosen: Sequence[int], rows: Any = slice(None)) -> Floats:
        return np.concatenate([self.maps[index][rows] for index in chosen], axis=1, dtype=np.float32)


class Reservoir:
    """Keeps a fair sample of however many boxes it is given. Marked boxes are rare, so no others take their place."""

    def __init__(self, widths: Sequence[int]) -> None:
        room = min(_MOST_BYTES // (2 * sum(widths)), _MOST_ROWS)
        self._rows, self._features = np.zeros(room, ROW), np.zeros((room, sum(widths)), np.float16)
        self._cuts, self._seen, self._rng = np.cumsum(widths)[:-1], 0, np.random.default_rng(0)

    def add(self, rows: NDArray[Any], features: Floats) -> None:
        counts = self._seen + np.arange(len(rows))
        slots = np.where(counts < len(self._rows), counts, self._rng.integers(counts + 1))
        slots = np.where(rows["marked"], slots % len(self._rows), slots)
        kept = (slots < len(self._rows)) & (rows["marked"] | ~self._rows["marked"].take(slots, mode="clip"))
        self._rows[slots[kept]], self._features[slots[kept]] = rows[kept], features[kept]
        self._seen += len(rows)

    def table(self) -> BoxTable:
        return BoxTable(self._rows[: self._seen], np.split(self._features[: self._seen], self._cuts, axis=1))
