"""Lets a reviewer's marks overrule the model's own labels of the boxes that look like the marked ones.

Otherwise an error that the model always makes would have a few marks against it, and many of those labels for it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...monitor._format.contents import Floats, Mask

_ALIKE = 0.6  # the cosine from which two boxes of one label look alike
_AGAINST = 2  # marks against a label, for each one that supports it
_MOST_MARKS, _BLOCK = 4000, 2000  # of one label, and the boxes that are compared with them at a time


def _looks(features: Floats) -> Floats:
    spread = features.std(axis=0)
    scaled = (features - features.mean(axis=0)) / (spread + 0.1 * spread.mean() + 1e-6)
    return np.asarray(scaled / np.linalg.norm(scaled, axis=1, keepdims=True).clip(1e-6), np.float32)


def overruled(features: Floats, rows: NDArray[Any]) -> Mask:
    """Finds the model-labelled rows that the marks on their look-alikes contradict."""
    found = np.zeros(len(rows), np.bool_)
    for label in np.unique(rows["label"][rows["marked"] & ~rows["faint"]]):
        own = np.flatnonzero((rows["label"] == label) & ~rows["faint"])
        looks, phantom, marked = _looks(features[own]), rows["phantom"][own], rows["marked"][own]
        marks = np.random.default_rng(0).permutation(np.flatnonzero(marked))[:_MOST_MARKS]
        for block in np.array_split(np.flatnonzero(rows["by_model"][own] & ~marked), len(own) // _BLOCK + 1):
            alike, agree = looks[block] @ looks[marks].T >= _ALIKE, phantom[block, None] == phantom[marks]
            found[own[block]] = (alike & ~agree).sum(axis=1) > _AGAINST * (alike & agree).sum(axis=1)
    return found
