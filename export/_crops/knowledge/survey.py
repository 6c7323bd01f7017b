"""What a classifier makes of its classes: how each looks to it, and which it takes for which."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ....monitor._format.contents import Doubles, Indices
from ....monitor._format.errors import InputError
from ....monitor._format.tensor import Tensor
from ..._examples import Examples
from ..fit.features import Block, Extractor, pooled
from ..fit.gram import add_by_class

_IMAGES = 60  # of a class, at most
_TAPS = 6
_FEATURES = 768  # of a tap
_CHEAP = 16_384  # values


class Survey(NamedTuple):
    """Each field has a row for each class of the knowledge base."""

    looks: Doubles
    """The direction from the average class to this one's mean features. Zeros for a class without images."""
    rivalry: Doubles
    """How often each other class is the strongest rival. An error counts 1, and a clear win next to nothing.

    A classifier seldom errs on the images that it was trained on, but its near misses are between the same classes.
    """
    images: Indices


def survey(extractor: Extractor, taps: Sequence[Tensor], data: Examples, order: Indices) -> Survey:
    """Looks at several depths: the last hidden layer holds all classes about equally far apart."""
    small = [taps[0], *(tap for tap in taps[1:] if tap.size <= _CHEAP)]
    chosen = [pooled(small[round(i)]) for i in np.linspace(0, len(small) - 1, min(len(small), _TAPS))]
    found = summarise(extractor.blocks(data.of_each_class(_IMAGES).samples("learning"), chosen), order)
    if not found.images.any():
        raise InputError(f"the tap {taps[0].name!r} is all zeros, or not finite, for every image: check the model")
    return found


def summarise(blocks: Iterable[Block], order: Indices) -> Survey:
    """`order` gives the class of each of the model's outputs."""
    classes, outputs = len(order), np.argsort(order)
    rivalry, images = np.zeros((classes, classes)), np.zeros(classes, np.int64)
    sums: list[Doubles] = []
    for block in blocks:
        sums = sums or [np.zeros((classes, min(tap.shape[1], _FEATURES))) for tap in block.features]
        for total, features in zip(sums, block.features, strict=True):
            some = np.random.default_rng(0).permutation(features.shape[1])[:_FEATURES]
            add_by_class(total, directions(features[:, some].astype(np.float64)), block.labels)
        own, others = (np.arange(len(block.labels)), outputs[block.labels]), block.logits.copy()
        others[own] = -np.inf
        lead = np.maximum(block.logits[own] - others.max(axis=1), 0)
        np.add.at(rivalry, (block.labels, order[others.argmax(axis=1)]), 1 / (1 + lead))
        images += np.bincount(block.labels, minlength=classes)
    seen = images[:, None] > 0
    looks = [directions(seen * (means - means.sum(axis=0) / max(seen.sum(), 1))) for means in map(directions, sums)]
    return Survey(
        directions(np.column_stack(looks or [np.zeros(classes)])), rivalry / np.maximum(images, 1)[:, None], images
    )


def directions(rows: Doubles) -> Doubles:
    """Scales each row to unit length, apart from rows that hold only rounding errors."""
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(np.divide(rows, lengths, out=np.zeros(rows.shape), where=lengths > 1e-9))
