"""The pass over the user's own images, which gathers what the autoencoder is fitted from."""

import math
from collections.abc import Iterator

import numpy as np

from ....data._messages import listed, warn
from ....monitor._crops.contents import Pooling
from ....monitor._format.contents import Indices
from ....monitor._format.errors import InputError
from ....monitor._format.knowledge import Knowledge
from ....monitor._format.tensor import Tensor
from ....monitor._image.prepare import resizer
from ..._examples import NO_ROW, Examples, Sample, fingerprint
from ..split import folds_of
from .features import Extractor
from .gram import Gram

_KEPT_BYTES = 100 << 20  # of resized images, to make augmented images from
_KEPT_IMAGES = 40_000
_IMAGES_A_FEATURE, _OF_EACH_CLASS = 6, 16  # that are enough for the autoencoder of a fused score


def images_to_keep(input: Tensor, classes: int) -> int:
    return min(_KEPT_IMAGES, max(_KEPT_BYTES // (3 * math.prod(input.extent[1:])), 4 * classes))


def _enough_for(tap: Pooling, data: Examples) -> Indices:
    return np.union1d(data.some(_IMAGES_A_FEATURE * max(tap.width, 512)).rows, data.of_each_class(_OF_EACH_CLASS).rows)


def gather(
    extractor: Extractor, tap: Pooling, data: Examples, knowledge: Knowledge, keep: int
) -> tuple[Gram, list[Sample], set[int]]:
    """One pass over the images. Also returns `keep` of them at the model's size, and fingerprints of some.

    Images are kept for a fused score. There the distance is one signal of many, so the model runs on only a part.
    """
    run_rows = set(_enough_for(tap, data).tolist()) if keep else None
    resize, folds = resizer(extractor.model.preprocessing), folds_of(data.labels, data.tracks)
    kept_rows, marked_rows = (set(data.some(most).rows.tolist()) for most in (keep, _KEPT_IMAGES))
    kept: list[Sample] = []
    marks: set[int] = set()

    def samples() -> Iterator[Sample]:
        for position, image in data.images("fitting"):
            row, label = data.rows[position], int(data.labels[position])
            if row in marked_rows:
                marks.add(fingerprint(image))
            if row in kept_rows:
                kept.append(Sample(resize(image), label, int(folds[position])))
            if label != NO_ROW and (run_rows is None or row in run_rows):
                yield Sample(image, label)

    gram = Gram(tap.width, len(knowledge.ids))
    for block in extractor.blocks(samples(), [tap]):
        gram.add(block.features[0], block.labels)
    if not gram.counts.sum():
        raise InputError(f"the tap {tap.tensor.name!r} is all zeros, or not finite, for every image: use another --tap")
    if missing := [name for name, count in zip(knowledge.names, gram.counts, strict=True) if not count]:
        warn(f"there are no images to fit of {listed(missing)}: such predictions will mostly be rejected")
    if (alive := np.count_nonzero(gram.products.diagonal())) < knowledge.offsets[-1]:
        warn(
            f"the tap {tap.tensor.name!r} has {alive} live features for {knowledge.offsets[-1]} attribute values, "
            "so the distance is coarse"
        )
    return gram, kept, marks
