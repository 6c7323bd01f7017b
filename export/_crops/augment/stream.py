"""The stream that a fusion learns from: the user's images, their style augmentations and degradations, and outliers."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..._examples import NO_ROW, Sample
from . import degrade, outliers
from .style import restyled

_CLEAN, _OUTLIERS = 0.375, 0.19  # shares of the stream. The rest is degraded.
_RESTYLED = 0.5  # of each of the three
_JITTER = 0.35  # severity of the framing that half of the degraded images get first


def augmented(
    originals: Sequence[Sample], count: int, seed: int, kinds: Sequence[str] = tuple(degrade.KINDS)
) -> Iterator[Sample]:
    """Each augmented image stays in its original's fold.

    Each fold has its own kind of outlier. Cross-validation then shows how a signal does on a kind that it has
    never met, as every real one is.
    """
    rng, makers = np.random.default_rng(seed), list(outliers.KINDS.values())
    folds = {fold: [s.image for s in originals if s.fold == fold] for fold in {s.fold for s in originals}}
    for _ in range(count):
        image, label, fold = originals[int(rng.integers(len(originals)))]
        draw = rng.random()
        if draw < _OUTLIERS:
            other = folds[fold][rng.integers(len(folds[fold]))]
            image, label = makers[fold % len(makers)](image, other, rng), NO_ROW
        if rng.random() < _RESTYLED:
            image = restyled(image, rng)
        if draw > _OUTLIERS + _CLEAN:
            framed = degrade.KINDS["framing"](image, _JITTER, rng) if rng.random() < 0.5 else image
            image = degrade.degrade(framed, kinds[int(rng.integers(len(kinds)))], rng)
        yield Sample(image, label, fold)
