"""Whether calibration data can support a guarantee. Where it cannot, a monitor gets its threshold and no guarantee."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data._messages import say, warn
from ..monitor._format.contents import AnyRule, Calibration, Doubles, Indices, MonitorFile
from ..monitor._format.errors import InputError
from ._calibration.bounds import numbered
from ._examples import Examples, fingerprint
from ._used import FITTED, NEGLIGIBLE, knows_its_data, refuse_used, with_used

LIKE_TRAINING = 0.001  # an error rate below this is rare on images that a classifier has not met
_MOST_UNREADABLE = 0.001
_ALIKE, _CLEAR = 0.3, 4.0  # a correlation between neighbours, and the standard errors by which it must be above 0


def fingerprints_of(data: Examples) -> list[int]:
    return [fingerprint(image) for _, image in data.images("reading")]


def refuse_reviewed(data: Examples) -> None:
    """A detector's marks pass, since the model labels the rest of their frames."""
    if data.dataset.is_from_a_review and not any(data.dataset.label_kinds):
        raise InputError(
            f"a reviewer chose the crops of {data.dataset.path}, so they cannot set a threshold: give them to `plausi "
            "adapt` as its field, and calibrate on every track of other drives, or on a random sample of them"
        )


def _with_unreadable(data: Examples, readable: int) -> Examples:
    count = len(data) + len(data.dataset.left_out)
    if (lost := count - readable) <= _MOST_UNREADABLE * count:
        return data
    return replace(data, doubt=f"{lost:,} of the {count:,} calibration images cannot be read: mend or remove them")


def beside_the_fit(data: Examples, fitted: Collection[int], given: bool) -> tuple[Examples, list[int]]:
    """Gives the calibration images and their fingerprints. Those that the user has `given` must not be `fitted`."""
    if given:
        refuse_reviewed(data)
    elif data.dataset.is_from_a_review and not data.doubt:
        data = replace(data, doubt="a reviewer chose the images: give --calibration a random sample of other tracks")
    marks = fingerprints_of(data)
    if (repeated := sum(mark in fitted for mark in marks)) > NEGLIGIBLE * len(marks):
        clue = f"{repeated:,} of the {len(marks):,} calibration images are also among those to fit on"
        if given:
            raise InputError(f"{clue}: give --calibration images of other tracks or drives, or leave it out")
        data = replace(data, doubt=f"{clue}: remove the copies from {data.dataset.path}")
    return _with_unreadable(data, len(marks)), marks


def after_the_fit(contents: MonitorFile[AnyRule], data: Examples) -> tuple[MonitorFile[AnyRule], Examples]:
    """Records new calibration images for a monitor, unless it was fitted on them."""
    refuse_reviewed(data)
    marks = fingerprints_of(data)
    refuse_used(contents, marks, data.dataset.path, FITTED)
    if not knows_its_data(contents):
        source = data.dataset.path
        say(f"this older monitor has no record of its images, so plausi cannot tell whether {source} is new to it")
    return with_used(contents, "calibration", marks), _with_unreadable(data, len(marks))


def centred_ranks(scores: NDArray[np.floating[Any]], groups: Indices) -> Doubles:
    """Gives each score's rank among all, less the mean rank of its group."""
    ranks, group = np.searchsorted(np.sort(scores), scores), numbered(groups, len(groups))
    return np.asarray(ranks - (np.bincount(group, ranks) / np.bincount(group))[group], np.float64)


def come_in_runs(scores: NDArray[np.floating[Any]], groups: Indices) -> bool:
    """Whether neighbours within a group have like scores, as the frames of one track or drive have."""
    finite = np.flatnonzero(np.isfinite(scores))
    order = finite[np.argsort(groups[finite], kind="stable")]
    ranks, group = centred_ranks(scores[order], groups[order]), groups[order]
    pairs = (ranks[1:] * ranks[:-1])[group[1:] == group[:-1]]
    return bool(len(pairs) and pairs.sum() > max(_ALIKE, _CLEAR / len(pairs) ** 0.5) * (ranks @ ranks))


def unless(doubt: str | None, made: Calibration) -> Calibration:
    """Takes the guarantee away if there is a doubt. The confidence stays, and tells that no hand set the threshold."""
    if doubt is None or made.guarantee == "none":
        return made
    warn(f"the monitor has no guarantee, because {doubt}")
    return made._replace(guarantee="none", bound=0.0)
