"""From labels, marks and frames that have neither, to the frames that fit a monitor and those that calibrate it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...data._annotations.annotated import NO_LABELS, ONLY_MARKS
from ...data._annotations.find import FORMATS
from ...data._datasets.dataset import Frames
from ...data._messages import say
from ...data._recordings.footage import open_footage
from ...monitor._format.codes import NO_CLASS
from ...monitor._format.contents import Indices, Mask
from ...monitor._format.errors import InputError
from ...monitor._format.knowledge import Knowledge
from .._examples import Examples, split
from .._held_out import beside_the_fit, fingerprints_of
from .._options import Options
from .gather import Binding
from .judging import frames_at
from .matching import Matching
from .teacher import taught
from .truth import Objects

_MOST_FRAMES = 3000  # to fit on, besides those of a review
_MOST_UNMARKED = 100  # frames of a review that have no mark, and that only the model can label
_HELD_OUT, _HELD_OUT_WITHOUT_GUARANTEE = 0.3, 0.15  # of the drives
_STRETCHES = 10  # stand in for drives, where those are too few
_FEWEST_OBJECTS, _FEWEST_HELD_OUT = 40, 5  # that the model is sure of, for a class to become a label by itself


@contextmanager
def open_sources(sources: Sequence[object], options: Options) -> Iterator[Frames]:
    paths = [Path(source) for source in sources if isinstance(source, str | os.PathLike)]
    if len(paths) < len(sources):
        raise InputError(f"a detector needs files: give the path of a video, a bag, a folder of frames or {FORMATS}")
    with open_footage(paths, options.pattern_for(*paths), options.topic_for(paths)) as frames:
        yield frames


def calibration_of(options: Options) -> Frames | None:
    if options.calibration is None:
        return None
    return frames_at(options.calibration, options.pattern_for(options.calibration, purpose="calibrate"), "calibrate")


def _kinds(frames: Examples) -> NDArray[np.str_]:
    return np.array(frames.dataset.label_kinds)[frames.rows]


class Parts(NamedTuple):
    fitting: Examples
    held_out: Examples
    fitted: list[int]
    held: list[int]
    """The fingerprints of both."""

    @property
    def fully_labelled(self) -> Examples:
        """The frames of one part in which people have labelled every object. There may be none."""
        own, other = (part.where(_kinds(part) == "") for part in (self.fitting, self.held_out))
        return own if len(own) else other

    def taught(self, binding: Binding, knowledge: Knowledge) -> "Parts":
        """Has the model label what nobody has. Beside full labels, it adds nothing to the frames with marks."""
        kinds = [NO_LABELS] if (_kinds(self.fitting) == "").any() else [NO_LABELS, ONLY_MARKS]
        fitting = taught(binding, knowledge, self.fitting, np.isin(_kinds(self.fitting), kinds))
        held_out = taught(binding, knowledge, self.held_out, _kinds(self.held_out) != "")
        return self._replace(fitting=fitting, held_out=held_out)


def _in_stretches(frames: Examples, among: Mask, count: int) -> Examples:
    """Cuts some frames into so many stretches, which stand in for their drives."""
    stretches = (np.cumsum(among) - 1) * count // max(among.sum(), 1)
    return replace(frames, tracks=np.where(among, stretches, count + frames.units))


def _worth_fitting(frames: Examples) -> Examples:
    """Keeps every frame that has a mark, and a limited number of the others."""
    kinds, has_marks = _kinds(frames), np.array([bool(own.marks and len(own.marks.real)) for own in frames.labels])
    unmarked = frames.where((kinds == ONLY_MARKS) & ~has_marks).some(0 if (kinds == "").any() else _MOST_UNMARKED)
    others = frames.where(kinds != ONLY_MARKS).some(_MOST_FRAMES)
    return frames.where(has_marks | np.isin(frames.rows, np.append(unmarked.rows, others.rows)))


def _split(frames: Examples, calibration: Examples | None) -> tuple[Examples, Examples]:
    """A reviewer's frames all go to the fit, unless there are no others."""
    kinds, path = _kinds(frames), frames.dataset.path
    is_labelled, reviewed = bool((kinds == "").all()), kinds == ONLY_MARKS
    free = reviewed if reviewed.all() else ~reviewed
    if not is_labelled:
        for part in (part for part in (~reviewed, reviewed) if 0 < len(np.unique(frames.units[part])) < _STRETCHES):
            frames = _in_stretches(frames, part, 2 * _STRETCHES)
        frames = replace(frames, doubt="some frames lack labels, and may show the same drives: give --calibration")
    elif calibration is None and frames.tracks is not None and frames.units.max() < 2:
        doubt = f"{path} has under three drives, so parts of one fit and calibrate: give --calibration"
        frames = replace(_in_stretches(frames, free, _STRETCHES), doubt=doubt)
    elif calibration is not None and frames.units.max() < 1:  # the fit's folds need several
        frames = _in_stretches(frames, free, _STRETCHES)

    def hold_out(frames: Examples) -> Indices:
        units, share = np.unique(frames.units[free]), _HELD_OUT if is_labelled else _HELD_OUT_WITHOUT_GUARANTEE
        return np.random.default_rng(0).permutation(units)[: max(round(share * len(units)), 1)]

    fitting, held_out = split(frames, calibration, hold_out)
    if len(np.unique(fitting.units)) < 2:
        raise InputError(f"{path} has too few frames: the fit needs two, and the calibration a third")
    fitting = _worth_fitting(fitting)
    say(f"{len(fitting):,} frames of {path} fit the monitor, and {len(held_out):,} others calibrate it")
    return fitting, held_out


def parts_of(frames: Frames, calibration: Frames | None, matching: Matching) -> Parts:
    others = None if calibration is None else matching.examples(calibration)
    fitting, held_out = _split(matching.examples(frames), others)
    fitted = fingerprints_of(fitting)
    held_out, held = beside_the_fit(held_out, set(fitted), given=others is not None)
    return Parts(fitting, held_out, fitted, held)


def _renumbered(objects: Objects, numbers: Indices) -> Objects:
    def new(labels: Indices) -> Indices:
        return numbers.take(labels, mode="clip")

    kept, marks = new(objects.labels) != NO_CLASS, objects.marks
    arrays = {name: getattr(objects, name) for name in ("boxes", "crowd", "difficult", "support")}
    some = {name: values[kept] for name, values in arrays.items() if values is not None}
    return replace(
        objects, **some, labels=new(objects.labels[kept]), marks=marks and marks._replace(labels=new(marks.labels))
    )


def with_common_labels(parts: Parts, matching: Matching) -> tuple[Parts, Matching]:
    """Of the labels that nobody asked for, keeps those of which the model has found enough objects to learn from."""

    def counts(frames: Examples) -> Indices:
        labels = np.concatenate([own.labels[~own.difficult & (own.labels != NO_CLASS)] for own in frames.labels])
        return np.bincount(labels, minlength=len(matching.names))

    if not matching.offered:
        return parts, matching
    kept = (counts(parts.fitting) >= _FEWEST_OBJECTS) & (counts(parts.held_out) >= _FEWEST_HELD_OUT)
    kept |= ~np.isin(np.arange(len(kept)), matching.offered)
    if not kept.any():
        raise InputError(
            f"the model is sure of under {_FEWEST_OBJECTS} objects of each class in {parts.fitting.dataset.path}, or "
            "finds them in only one stretch: give more video with traffic in it, and check the preprocessing"
        )
    numbers = np.append(np.where(kept, np.cumsum(kept) - 1, NO_CLASS), NO_CLASS)
    fitting, held_out = (
        replace(part, labels=np.array([_renumbered(objects, numbers) for objects in part.labels], object))
        for part in (parts.fitting, parts.held_out)
    )
    names = tuple(name for name, is_kept in zip(matching.names, kept, strict=True) if is_kept)
    label_of = tuple(numbers.take(matching.label_of, mode="clip").tolist())
    return parts._replace(fitting=fitting, held_out=held_out), Matching(names, label_of)
