"""The stream that a fusion learns from: the user's images, variants and degraded copies of them, and strangers."""

from collections.abc import Iterator, Sequence

import numpy as np

from .._fit.features import Sample
from .._labels import NO_CLASS
from . import degrade as _degrade
from . import outliers as _strangers
from .style import variant

_CLEAN, _STRANGERS = 0.375, 0.19  # shares of the stream. The rest is degraded.
_VARIANTS = 0.5  # of each of the three
_JITTER = 0.35  # severity of the framing that half of the degraded copies get first


def copies(
    originals: Sequence[Sample], count: int, seed: int, kinds: Sequence[str] = tuple(_degrade.KINDS)
) -> Iterator[Sample]:
    """Each copy stays in its original's fold.

    Each fold has its own kind of stranger. Cross-validation then shows how a signal does on a kind that it has
    never met, as every real one is.
    """
    rng, makers = np.random.default_rng(seed), list(_strangers.KINDS.values())
    folds = {fold: [s.image for s in originals if s.fold == fold] for fold in {s.fold for s in originals}}
    for _ in range(count):
        image, label, fold = originals[int(rng.integers(len(originals)))]
        draw = rng.random()
        if draw < _STRANGERS:
            other = folds[fold][rng.integers(len(folds[fold]))]
            image, label = makers[fold % len(makers)](image, other, rng), NO_CLASS
        if rng.random() < _VARIANTS:
            image = variant(image, rng)
        if draw > _STRANGERS + _CLEAN:
            framed = _degrade.KINDS["framing"](image, _JITTER, rng) if rng.random() < 0.5 else image
            image = _degrade.degrade(framed, kinds[int(rng.integers(len(kinds)))], rng)
        yield Sample(image, label, fold)
