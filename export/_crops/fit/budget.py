"""What a fused monitor will cost in bytes and in work, and how it is brought under a size."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ....monitor._crops.contents import FIRST_SIGNAL, SIGNALS, CropFile, Fusion, Head, Pooling
from ....monitor._file import encode
from ....monitor._format.codes import SKETCH
from ....monitor._format.contents import Calibration, Linear
from ....monitor._format.errors import InputError
from ..._fitting.linear import linear
from .candidates import Candidates
from .features import narrowed
from .gram import Gram
from .observe import useful_features

_WEIGHTS_A_VALUE = 4  # a tap's value is copied out of the runtime and read once, and most take four bytes
_FEWEST_FEATURES = 48
_MOST_BLANKED = 0.001  # of the correct predictions
_FIRST_WIDTHS = 4  # that are tried


def work(tap: Pooling, head: Head) -> int:
    """Counts one tap's work in each check, in weights. It is not timed, so that the export is repeatable."""
    return head.projection.weights.size + _WEIGHTS_A_VALUE * tap.tensor.size


def file_size(like: CropFile, taps: Sequence[Pooling], heads: Sequence[Head]) -> int:
    """The bytes of `like` with these taps, if it gets every part that an export may add."""
    values = like.knowledge.offsets[-1]

    def blank(inputs: int, outputs: int) -> Linear:
        zeros = np.zeros(outputs, np.float32)
        return Linear(np.zeros((inputs, outputs), like.rule.autoencoder.weights.dtype), zeros, zeros)

    def with_outline_score(tap: Pooling, head: Head) -> Head:
        coordinates, classes = len(head.templates.weights) + 1, len(like.rule.order)
        return Head(
            blank(tap.width, head.axes + 1 + coordinates), blank(head.axes, classes), blank(coordinates, classes)
        )

    signals = FIRST_SIGNAL + SIGNALS * len(taps)
    fusion = Fusion(
        tuple(map(with_outline_score, taps, heads)),
        decoder=blank(sum(head.axes for head in heads), values),
        coefficients=np.zeros((2, 1 + signals), np.float32),
        novelty=linear(np.zeros((signals + len(taps), values))),
    )
    full = like.with_rule(taps=tuple(taps), autoencoder=blank(taps[0].width, values), fusion=fusion)
    probe = np.zeros(len(like.rule.order) + SKETCH * len(taps), np.float32)
    return len(encode(replace(full, calibration=Calibration(by_track=True), probe=probe)))


def over_budget(budget: int, least: int, advice: str) -> InputError:
    return InputError(
        f"the monitor takes at least {math.ceil(least / 1024)} KiB, and the budget is {budget / 1024:.4g} KiB: "
        f"raise --budget, or {advice}"
    )


def _size(like: CropFile, found: Candidates, first: int, others: int) -> int:
    """Gives the file's size with at most so many features of the first tap, and of each other."""
    widths = [first] + [others] * (len(found.taps) - 1)
    taps = [narrowed(tap, np.arange(min(width, tap.width))) for tap, width in zip(found.taps, widths, strict=True)]
    return file_size(like, taps, found.heads)


def _widths(like: CropFile, found: Candidates, budget: int) -> set[tuple[int, int]]:
    """Ways to share the budget: some widths of the first tap, each with the most that the others can then have."""
    whole, widest = found.taps[0].width, max((tap.width for tap in found.taps[1:]), default=0)
    firsts, others = (range(min(_FEWEST_FEATURES, most), most + 1) for most in (whole, widest))
    firsts = firsts[: bisect_right(firsts, budget, key=lambda first: _size(like, found, first, others[0]))]
    if _size(like, found, whole, widest) <= budget:  # a whole tap needs no list of its features
        return {(whole, widest)}
    if not firsts:
        return set()
    # Below this, the others are whole already.
    least = max(bisect_right(firsts, budget, key=lambda first: _size(like, found, first, widest)) - 1, 0)
    return {
        (first, others[bisect_right(others, budget, key=lambda other: _size(like, found, first, other)) - 1])
        for first in np.geomspace(firsts[least], firsts[-1], _FIRST_WIDTHS).round().astype(int).tolist()
    }


def _narrow(found: Candidates, gram: Gram, like: CropFile, first: int, others: int) -> Candidates:
    widths = [first] + [others] * (len(found.taps) - 1)
    kept = [useful_features(found.table, tap, width, len(like.rule.order)) for tap, width in enumerate(widths)]
    taps = list(map(narrowed, found.taps, kept))
    return Candidates.fitted(taps, found.table.narrowed(kept), gram.only(kept[0]), like.knowledge.prototypes())


def _blank_share(found: Candidates) -> float:
    """Gives the share of correct predictions in which a ReLU leaves all of a tap's features 0: bad input."""
    right = found.table.outcomes.right
    return float((found.table.lengths[right] == 0).any(axis=1).sum() / max(right.sum(), 1))


def within(budget: int, sets: Sequence[Candidates], gram: Gram, like: CropFile) -> Iterator[Candidates]:
    """Narrower forms of the `sets` of taps, whose files take at most `budget` bytes. The smallest set comes first."""
    advice = "give fewer --tap" if len(sets[0].taps) > 1 else "give a knowledge base with fewer values"
    if (least := _size(like, sets[0], _FEWEST_FEATURES, _FEWEST_FEATURES)) > budget:
        raise over_budget(budget, least, advice)
    any_found = False
    for found in sets:
        for first, others in sorted(_widths(like, found, budget)):
            narrow = _narrow(found, gram, like, first, others)
            small = file_size(like, narrow.taps, narrow.heads) <= budget
            if small and _blank_share(narrow) <= _blank_share(found) + _MOST_BLANKED:
                any_found = True
                yield narrow
    if not any_found:
        raise InputError(f"the features that fit the budget are all 0 for some images: raise --budget, or {advice}")
