"""Which classes of the model each label of the data covers."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph

from ...data._annotations.annotated import Annotation
from ...data._datasets.dataset import Frames
from ...data._messages import listed, warn
from ...data._table import fold
from ...monitor._boxes.contents import MAX_LABELS, BoxRule
from ...monitor._boxes.verdict import BACKGROUND_NAME
from ...monitor._format.codes import NO_CLASS
from ...monitor._format.contents import Floats, Indices
from ...monitor._format.errors import InputError
from ...monitor._format.knowledge import Knowledge
from .._examples import Examples
from .._match import Match, flag, read_match
from .._options import Options
from .truth import Marks, Objects

JOINT = " or "  # between the names of labels that cover the same class, and so count as one


class Matching(NamedTuple):
    names: tuple[str, ...]
    """Of the monitor's labels."""
    label_of: tuple[int, ...]
    """For each row of the knowledge base: an index into `names`, or NO_CLASS."""
    aliases: Mapping[str, int] = {}
    """For further labels of the data, folded: an index into `names`, or NO_CLASS for one that is ignored."""
    offered: tuple[int, ...] = ()
    """The labels that are only there because the model has a class of that name."""

    @classmethod
    def of(cls, rule: BoxRule) -> "Matching":
        return cls(tuple(label.name for label in rule.labels), rule.label_of)

    @property
    def known(self) -> dict[str, int]:
        """What each label that the data may have stands for, by its folded name."""
        own = {fold(part): index for index, name in enumerate(self.names) for part in (name, *name.split(JOINT))}
        return own | dict(self.aliases)

    def _leads_to(self, names: Iterable[str], knowledge: Knowledge) -> int:
        """Gives the one label that these classes or labels lead to, or else NO_CLASS."""
        targets = dict(zip(map(fold, knowledge.names), self.label_of, strict=True)) | self._replace(aliases={}).known
        found = {targets.get(fold(name), NO_CLASS) for name in names} - {NO_CLASS}
        return found.pop() if len(found) == 1 else NO_CLASS

    def with_match(self, match: Match | None, knowledge: Knowledge) -> "Matching":
        """Takes other names for the labels. --match may name one of the labels, or classes that it covers."""
        aliases, choices = dict(self.aliases), [*self.names, *map(fold, knowledge.names), *self.known]
        for label, names in read_match(match).items():
            for name in names:
                _index(name, choices, "a class or a label of the monitor")
            aliases[label] = self._leads_to(names, knowledge)
            if names and aliases[label] == NO_CLASS:
                raise InputError(
                    f"{flag(label, ','.join(names))} must lead to one label of the monitor: name one of "
                    f"{listed(self.names)}, or ignore it with {flag(label)}"
                )
        return self._replace(aliases=aliases)

    def with_others(self, labels: Iterable[str], match: Match, knowledge: Knowledge) -> "Matching":
        """Reads further labels as the export did, by its --match. What the monitor has no label for is left out."""
        aliases, stated = dict(self.aliases), read_match(match)
        for label in dict.fromkeys(label for label in labels if fold(label) not in self.known):
            names = stated.get(fold(label), label.split(JOINT))
            aliases[fold(label)] = self._leads_to(names, knowledge)
            if names and aliases[fold(label)] == NO_CLASS:
                warn(f"the monitor has no label for {label!r}, so those boxes are left out: export again to add one")
        return self._replace(aliases=aliases)

    def examples(self, frames: Frames) -> Examples:
        """The frames, each with its `Objects` under the monitor's labels. Refuses a label that matches none."""
        known, used = self.known, _used(frames)
        if unmatched := [name for name in frames.labels if fold(name) in used - known.keys()]:
            raise InputError(self._refusal(frames, unmatched))
        given = zip(frames.boxes, frames.phantoms, frames.images.label_kinds, strict=True)
        objects = [_objects(found, phantoms, known, bool(kind)) for found, phantoms, kind in given]
        return Examples(frames.images, np.arange(len(frames)), np.array(objects, object), frames.images.tracks)

    def absent(self, frames: Frames) -> list[int]:
        """The labels that the data neither lists nor uses."""
        known = self.known
        return sorted(set(range(len(self.names))) - {known.get(fold(name), NO_CLASS) for name in frames.labels})

    def _refusal(self, frames: Frames, unmatched: Sequence[str]) -> str:
        first, absent = unmatched[0], [self.names[index] for index in self.absent(frames)]
        likely = difflib.get_close_matches(first, self.names, 1) or (absent if len(absent) == 1 else ["LABEL"])
        return (
            f"the monitor has no label for {listed(unmatched)} of {frames.images.path}, only {listed(self.names, 10)}: "
            f"match each, as {flag(first, likely[0])}, or ignore it, as {flag(first)}"
        )


def _objects(
    found: Sequence[Annotation], phantoms: Sequence[Annotation], known: Mapping[str, int], is_open: bool
) -> Objects:
    every = [*found, *phantoms]
    boxes = np.array([box.box for box in every], np.float32).reshape(-1, 4)
    labels = np.array([NO_CLASS if box.region else known[fold(box.label)] for box in every], np.int64)
    real, named = np.arange(len(every)) < len(found), labels != NO_CLASS
    return Objects(
        boxes[real],
        labels[real],
        np.array([box.crowd or box.region for box in found], np.bool_),
        np.array([box.difficult for box in found], np.bool_),
        np.array([box.otherwise for box in found], np.float32) if found and found[0].otherwise else None,
        Marks(boxes[named], labels[named], real[named]) if is_open else None,
    )


def _used(frames: Frames) -> set[str]:
    """The folded labels that an object has."""
    return set(map(fold, {box.label for boxes in frames.boxes + frames.phantoms for box in boxes if not box.region}))


def _index(name: str, known: Sequence[str], what: str) -> int:
    folded = list(map(fold, known))
    if fold(name) not in folded:
        close = listed(dict.fromkeys(difflib.get_close_matches(name, known, 3) or known[:10]), 10)
        raise InputError(f"--match names {name!r}, which is not {what}: use one such as {close}")
    return folded.index(fold(name))


def _warn_unmatched(name: str, knowledge: Knowledge) -> None:
    classes = [
        own
        for own, choices in zip(knowledge.names, knowledge.choices, strict=True)
        if fold(name) in (fold(values[choice]) for values, choice in zip(knowledge.values, choices, strict=True))
    ]
    warn(
        f"the label {name!r} covers no class of the model, so the monitor and its guarantee leave such objects out: "
        f"to use them, add {flag(name, ','.join(classes[:8]) or 'CLASS')}"
    )


def match_labels(frames: Frames, knowledge: Knowledge, options: Options, others: Frames | None = None) -> Matching:
    """Equal names match by themselves. Labels that cover the same class are joined.

    `others` are the calibration frames, which may have other names for the labels. Where nobody has labelled every
    object, each label of --match counts, and each further class is offered as a label.
    """
    full = [own for own in (frames, others) if own and "" in own.images.label_kinds]
    named = [*frames.labels, *(others.labels if others else ())]
    used = _used(frames).union(*map(_used, full[:1]))
    stated = read_match(options.match_for(named) if full else options.match)
    asked = used
    if not full:
        asked = used | {label for label, classes in stated.items() if classes}
        joined = {fold(name) for classes in stated.values() if len(classes) > 1 for name in classes}
        own = [name for name in knowledge.names if fold(name) not in joined and name != BACKGROUND_NAME]
        named, used = [*named, *own, *stated], asked | set(map(fold, own))
    spellings: dict[str, str] = {}
    for name in named:
        spellings.setdefault(fold(name), name)
    labels = list(spellings.values())
    keys = list(map(fold, knowledge.names))
    covers = np.array([np.isin(keys, [fold(name), *map(fold, name.split(JOINT))]) for name in labels], np.bool_)
    covers = covers.reshape(len(labels), len(keys))
    for label, classes in stated.items():
        row = _index(label, labels, "a label of the data")
        covers[row] &= bool(classes)
        covers[row, [_index(name, knowledge.names, "a class") for name in classes]] = True
    present = np.array([fold(name) in used for name in labels], np.bool_)
    for index in np.flatnonzero(present & ~covers.any(axis=1)):
        if fold(labels[index]) not in stated:
            _warn_unmatched(labels[index], knowledge)
    matched = np.flatnonzero(present & covers.any(axis=1))
    if not len(matched):
        raise InputError(
            f"no label with a box in {frames.images.path} is a class of the model: say which classes each covers, "
            "as --match vehicle=car,truck,bus"
        )
    count, group = csgraph.connected_components(covers[matched] @ covers[matched].T, directed=False)
    members = [[labels[index] for index in matched[group == own]] for own in range(count)]
    names = tuple(JOINT.join(dict.fromkeys(JOINT.join(own).split(JOINT))) for own in members)
    offered = tuple(label for label, own in enumerate(members) if asked.isdisjoint(map(fold, own)))
    if count - len(offered) > MAX_LABELS or BACKGROUND_NAME in names:
        raise InputError(f"a monitor takes at most {MAX_LABELS} labels, and none called {BACKGROUND_NAME!r}")
    label_of = np.where(covers[matched].any(axis=0), group[covers[matched].argmax(axis=0)], NO_CLASS)
    aliases = {}
    for row, label in enumerate(map(fold, labels)):
        found = set(label_of[covers[row]].tolist()) - {NO_CLASS}
        if len(found) == 1 or (not found and (present[row] or covers[row].any() or label in stated)):
            aliases[label] = found.pop() if found else NO_CLASS
    return Matching(names, tuple(label_of.tolist()), aliases, offered)


def labels_of(classes: Floats, ids: Sequence[int], label_of: Sequence[int]) -> Indices:
    """NO_CLASS for a class that has no label, or that is no class."""
    rows = np.searchsorted(ids, classes).clip(max=len(ids) - 1)
    return np.where(np.take(ids, rows) == classes, np.take(label_of, rows), NO_CLASS)
