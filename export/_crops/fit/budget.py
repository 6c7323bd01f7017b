"""Brings a fused monitor under a size, with fewer taps and fewer features of each."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence

import numpy as np

from ....monitor._format.contents import Contents
from ....monitor._format.errors import InputError
from .candidates_fit import Candidates
from .cost import file_size
from .features import narrowed
from .gram import Gram
from .observe import useful_features

_FEWEST_FEATURES = 48
_MOST_BLANKED = 0.001  # of the correct predictions
_FIRST_WIDTHS = 4  # that are tried


def over_budget(budget: int, least: int, advice: str) -> InputError:
    return InputError(
        f"the monitor takes at least {math.ceil(least / 1024)} KiB, and the budget is {budget / 1024:.4g} KiB: "
        f"raise --budget, or {advice}"
    )


def _size(like: Contents, found: Candidates, first: int, others: int) -> int:
    """With at most so many features of the first tap, and of each other."""
    widths = [first] + [others] * (len(found.taps) - 1)
    taps = [narrowed(tap, np.arange(min(width, tap.width))) for tap, width in zip(found.taps, widths, strict=True)]
    return file_size(like, taps, found.heads)


def _widths(like: Contents, found: Candidates, budget: int) -> set[tuple[int, int]]:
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


def _narrow(found: Candidates, gram: Gram, like: Contents, first: int, others: int) -> Candidates:
    widths = [first] + [others] * (len(found.taps) - 1)
    kept = [useful_features(found.table, tap, width, len(like.order)) for tap, width in enumerate(widths)]
    taps = list(map(narrowed, found.taps, kept))
    return Candidates.fitted(taps, found.table.narrowed(kept), gram.only(kept[0]), like.knowledge.prototypes())


def _blank_share(found: Candidates) -> float:
    """Of the correct predictions. A ReLU can leave all of a tap's features 0, which counts as bad input."""
    right = found.table.outcomes.right
    return float((found.table.lengths[right] == 0).any(axis=1).sum() / max(right.sum(), 1))


def within(budget: int, sets: Sequence[Candidates], gram: Gram, like: Contents) -> Iterator[Candidates]:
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
