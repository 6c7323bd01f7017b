"""The knowledge base: which value of each attribute group every class has."""

from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

UNCLEAR = 0.3  # a clarity below this names no value
LEARNED = "learned "  # begins the name of a group that no person wrote
OTHER = "other"  # the value seen in a group where none of its own values fits


class Subject(NamedTuple):
    """Something that the model has no class for, and that a reviewer has named."""

    name: str
    description: str
    """Its attributes as an explanation words them. Empty where none is known."""
    values: tuple[str, ...]
    """For each attribute group. Empty where it is not known."""


@dataclass(frozen=True)
class Knowledge:
    ids: tuple[int, ...]  # per class, ascending
    names: tuple[str, ...]  # per class
    groups: tuple[str, ...]
    values: tuple[tuple[str, ...], ...]  # per group
    choices: tuple[tuple[int, ...], ...]  # per class, per group: an index into that group's values
    subjects: tuple[Subject, ...] = ()  # of an adapted monitor

    @property
    def offsets(self) -> tuple[int, ...]:
        """Where each group starts in a prototype, and then the number of values in all."""
        return tuple(accumulate(map(len, self.values), initial=0))

    def prototypes(self) -> NDArray[np.float32]:
        """Classes x values, with a single 1 in each group."""
        offsets = self.offsets
        prototypes = np.zeros((len(self.ids), offsets[-1]), np.float32)
        np.put_along_axis(prototypes, np.add(self.choices, offsets[:-1]), 1, axis=1)
        return prototypes
