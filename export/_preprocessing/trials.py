"""Tries conventions on images whose class is known, and weighs how well each does.

Accuracy alone seldom decides: on its training images a model is right under several conventions. So each image counts
as a soft error, which is 1/2 on the class boundary and falls off with the margin. Margins are measured against their
median, so that an input which merely inflates the logits gains nothing. Conventions that differ only in a `detail`
cannot inflate them, and between those the log loss, which training has minimised, counts too.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ...data._messages import progress
from ...monitor._backend.loader import Backend
from ...monitor._format.contents import Doubles, Indices, Mask, Pixels
from ...monitor._format.knowledge import Knowledge
from ...monitor._format.preprocessing import Preprocessing
from ...monitor._format.tensor import Tensor
from ...monitor._image.prepare import filler
from .conventions import CLASS_ORDERS, Convention, class_order

_STEEPNESS = 8  # An image at the median margin counts as 1/3000 of an error.
_FLAWLESS = 0.05  # the soft error of the worst image, below which a convention cannot be bettered
_SATURATED_GAP = 60  # between the two highest logits. Training stops long before; input that is too large gets there.
_MOST_CLIPPED = 0.25  # of the grey levels. A quantised input's range was measured on what the model was made for.
_HEATS = (16, 32, 64, 128, 256)  # images
_LANES = (1000, 48, 24, 12, 8)  # conventions that may go on from each heat
_MOST_LOSS = 3  # of one image, whose label may be wrong
_NEAR_TIES = 2  # predictions that a detail of the resize may yet mend
_CLEAR = 2.5  # standard errors


class KnownImages(NamedTuple):
    """Images in random order, each with the class that the model should give it."""

    images: Sequence[Pixels]
    classes: Indices
    exact: bool = False
    """Whether `classes` are the deployed node's own predictions, so that the right convention never misses."""


class Trials:
    """Runs each way of preparing the images once, however often it is asked about."""

    def __init__(
        self, backend: Backend, input: Preprocessing, logits: Tensor, evidence: KnownImages, knowledge: Knowledge
    ) -> None:
        """`backend` gives the output, then the logits. If `input` has a function, that prepares every image."""
        self._backend, self._input, self._logits, self.evidence = backend, input, logits, evidence
        self._orders = {name: class_order(name, knowledge) for name in CLASS_ORDERS}
        self._due = np.array([np.argsort(order)[evidence.classes] for order in self._orders.values()]).T
        self._seen: dict[Preprocessing, list[Doubles]] = {}

    def __len__(self) -> int:
        return len(self.evidence.images)

    def preprocessing(self, convention: Convention) -> Preprocessing:
        return self._input if self._input.function else convention.preprocessing(self._input.input)

    def _run(self, convention: Convention, count: int | None) -> Doubles:
        """Gives each image's output, its lead over the next one, and the margin under each class order."""
        preprocessing = self.preprocessing(convention)
        seen = self._seen.setdefault(preprocessing._replace(function=None), [])
        if images := self.evidence.images[len(seen) : count]:
            fill = filler(preprocessing, self._backend.input)
            for image, due in zip(images, self._due[len(seen) :], strict=False):
                fill(image)
                self._backend.run()
                logits = np.nan_to_num(self._logits.decode(self._backend.tensors[1])).astype(float)
                second, first = np.partition(logits, -2)[-2:]
                margins = logits[due] - np.where(logits[due] == first, second, first)
                seen.append(np.array([self._backend.tensors[0].argmax(), first - second, *margins]))
        return np.array(seen[:count])

    def predicted(self, convention: Convention, count: int | None = None) -> Indices:
        return np.asarray(self._orders[convention.class_order][self._run(convention, count)[:, 0].astype(int)])

    def right(self, convention: Convention, count: int | None = None) -> Mask:
        return np.asarray(self.predicted(convention, count) == self.evidence.classes[:count])

    def differing(self, convention: Convention, other: Convention) -> float:
        """The share of the images for which the two predict different classes."""
        return float(np.mean(self.predicted(convention) != self.predicted(other)))

    def _margins(self, convention: Convention, count: int | None = None) -> Doubles:
        return self._run(convention, count)[:, 2 + CLASS_ORDERS.index(convention.class_order)]

    def _errors(self, convention: Convention, count: int | None, detail: bool = False) -> Doubles:
        results, margins = self._run(convention, count), self._margins(convention, count)
        errors = expit(-_STEEPNESS * margins / max(np.median(abs(margins)), 1e-9))
        if errors.max() < _FLAWLESS:
            errors[:] = 0
        elif detail:
            errors += np.minimum(np.logaddexp(0, -margins), _MOST_LOSS)
        return np.asarray(errors + 0.03 * (np.median(results[:, 1]) > _SATURATED_GAP))

    def _cost(self, convention: Convention, count: int | None, detail: bool) -> tuple[int, float]:
        errors = float(self._errors(convention, count, detail).sum())
        misses = int((~self.right(convention, count)).sum()) * self.evidence.exact
        return misses, errors + convention.rarity() * math.sqrt(errors + 1)

    def is_worse(self, convention: Convention, than: Convention, count: int | None = None) -> bool:
        """Whether the images show it clearly, by a paired test of the soft errors."""
        if self.evidence.exact:
            return bool(self.right(convention, count).sum() < self.right(than, count).sum() - _NEAR_TIES)
        excess = self._errors(convention, count) - self._errors(than, count)
        return bool(excess.sum() > max(_CLEAR * np.linalg.norm(excess), 1.5))

    def is_less_accurate(self, convention: Convention, than: Convention) -> bool:
        """Whether the images show it clearly, by a sign test on those that only one of the two gets right."""
        own, other = self.right(convention), self.right(than)
        return bool(other.sum() - own.sum() > _CLEAR * math.sqrt((own != other).sum()))

    def _is_less_likely(self, convention: Convention, than: Convention) -> bool:
        """Whether the images show it clearly, by a signed-rank test of the log loss. Every image counts in that."""
        excess = np.logaddexp(0, -self._margins(convention)) - np.logaddexp(0, -self._margins(than))
        ranks = np.sign(excess) * (1 + abs(excess).argsort(kind="stable").argsort())
        return bool(ranks.sum() > _CLEAR * np.linalg.norm(ranks))

    def _overdrives(self, convention: Convention) -> bool:
        """Whether it takes the logits beyond what training gives, or a quantised input beyond its range."""
        table = self.preprocessing(convention).table()
        clipped = np.mean((table == table.min()) | (table == table.max()))
        return bool(clipped > _MOST_CLIPPED or np.median(self._run(convention, None)[:, 1]) > _SATURATED_GAP)

    def is_ruled_out(self, convention: Convention, by: Convention) -> bool:
        """Whether the images show that the model was not made for `convention`. Neither counts as the more usual."""
        lead = self.right(by).sum() - self.right(convention).sum()
        if self.evidence.exact:
            return bool(lead > 0)
        if self._overdrives(convention) and not self._overdrives(by):
            return not self.is_less_accurate(by, convention)
        if lead < 0:
            return False
        # Another scaling changes the size of all logits, and with it the loss.
        less_likely = convention.scaling == by.scaling and self._is_less_likely(convention, by)
        return less_likely or (lead > 0 and self.is_worse(convention, by)) or self.is_less_accurate(convention, by)

    def race(
        self, conventions: Sequence[Convention], detail: bool = False
    ) -> tuple[list[Convention], list[Convention]]:
        """Those that stay in to the last image, and those that drop out on the way, each with the best first."""
        running, out = list(dict.fromkeys(conventions)), list[Convention]()
        for count, lanes in [*((c, n) for c, n in zip(_HEATS, _LANES, strict=True) if c < len(self)), (None, None)]:
            costs = {way: self._cost(way, count, detail) for way in progress(running, "trying inputs", "way")}
            ranked = sorted(running, key=costs.__getitem__)
            running = [way for way in ranked if count is None or not self.is_worse(way, ranked[0], count)][:lanes]
            out = [way for way in ranked if way not in running] + out
        return running, out
