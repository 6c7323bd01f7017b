"""The crops that an adaptation is fitted on, as the model and the exported monitor saw them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....data._messages import progress
from ....monitor._crops.batch import fused_scores
from ....monitor._crops.contents import CropFile, Fusion
from ....monitor._format.contents import Doubles, Floats, Indices, Mask, Pixels
from ....monitor._format.errors import InputError
from ....monitor._image.prepare import resizer
from ..._examples import NO_ROW, Examples, Sample, fingerprint
from ..augment.degrade import KINDS
from ..augment.stream import augmented
from ..augment.style import restyled
from ..fit.features import Extractor
from ..fit.observe import images_to_keep, sample_count
from ..fit.table import all_signals, tabulate
from ..split import folds_of

_HOME_SHARE = 0.35  # of the samples that an export makes
_HOME_IMAGES = 8000
_PLAIN_IMAGES = 1500  # held out and not augmented
_JITTER = 0.4  # severity of the framing
_COPIED_OF_A_TRACK = 3
_MOST_COPIED = 2000


class Crops(NamedTuple):
    features: NDArray[np.float16]
    """All taps end to end, each of unit length."""
    labels: Indices
    """A row of the knowledge base, a named subject's number after those, or NO_ROW."""
    predicted: Indices
    exported: Doubles
    """The exported monitor's score, without a class's offset."""
    origins: Indices
    """For the field: the position in its data of the image that a crop was made from."""

    @property
    def right(self) -> Mask:
        return np.asarray(self.labels == self.predicted)

    def where(self, rows: NDArray[Any]) -> "Crops":
        return Crops(*(column[rows] for column in self))

    def joined(self, other: "Crops") -> "Crops":
        pairs: Iterator[tuple[Any, Any]] = zip(self, other, strict=True)
        return Crops._make(np.concatenate(pair) for pair in pairs)

    def blocks(self) -> Iterator[tuple[slice, Floats]]:
        """The features as float32, a few at a time."""
        for start in range(0, len(self.labels), 2048):
            yield slice(start, start + 2048), self.features[start : start + 2048].astype(np.float32)


class Home(NamedTuple):
    """From the training data. The last two come from tracks that the first has none of."""

    fitting: Crops
    degraded: Crops
    plain: Crops
    fingerprints: set[int]

    @property
    def held_out(self) -> Crops:
        return self.degraded.joined(self.plain)


class Observer(NamedTuple):
    extractor: Extractor
    contents: CropFile
    fusion: Fusion

    def __call__(self, samples: Iterable[Sample], most: int) -> Crops:
        """A sample's fold becomes its origin."""
        contents = self.contents
        blocks = self.extractor.blocks(samples, contents.rule.taps)
        table = tabulate(blocks, most, np.array(contents.rule.order), contents.rule.probabilities)
        signals = all_signals(table, self.fusion.heads, contents.rule.autoencoder, contents.knowledge.prototypes())
        scores = fused_scores(self.fusion.coefficients, signals)
        return Crops(np.hstack(table.features), table.labels, table.predicted, scores, table.folds)


def observe_home(observe: Observer, train: Examples) -> Home:
    preprocessing, classes = observe.contents.model.preprocessing, len(observe.contents.rule.order)
    train = train.where(train.labels != NO_ROW)
    train = train.some(min(max(_HOME_IMAGES, 4 * classes), images_to_keep(preprocessing.input, classes)))
    resize, folds, fingerprints, originals = resizer(preprocessing), folds_of(train.labels, train.tracks), set(), []
    for position, image in train.images("reading"):
        fingerprints.add(fingerprint(image))
        originals.append(Sample(resize(image), int(train.labels[position]), int(folds[position])))
    if len({sample.fold for sample in originals}) < 2:
        raise InputError(f"{train.dataset.path} has too few readable images of known classes: give the export's data")
    held = min(sample.fold for sample in originals)
    count = max(int(sample_count(originals, classes) * _HOME_SHARE), 8 * classes)
    stream = progress(augmented(originals, count, seed=3), "degrading", "image", count)
    crops = observe((s for s in stream if s.label != NO_ROW or s.fold == held), count)
    plain = [sample for sample in originals if sample.fold == held]
    plain = plain[:: 1 + len(plain) // _PLAIN_IMAGES]
    parts = crops.where(crops.origins != held), crops.where(crops.origins == held)
    return Home(*parts, observe(plain, len(plain)), fingerprints)


def some_of_each(groups: Indices, most: int) -> Mask:
    """Draws at most so many rows of each group at random."""
    order = np.lexsort((np.random.default_rng(0).random(len(groups)), groups))
    return np.asarray(np.argsort(order) - np.searchsorted(groups[order], groups) < most)


def _copies(images: Sequence[tuple[int, Pixels]], labels: Indices) -> Iterator[Sample]:
    """Each image in another style, and in another box."""
    rng = np.random.default_rng(4)
    for position, image in progress(images, "augmenting", "image"):
        for copy in restyled(image, rng), KINDS["framing"](image, _JITTER, rng):
            yield Sample(copy, int(labels[position]), position)


def observe_field(observe: Observer, field: Examples, objects: Indices) -> tuple[Crops, Crops, set[int]]:
    """The field's crops, augmented copies of some, and their fingerprints. `objects` has a number for each image."""
    resize, fingerprints, kept = resizer(observe.contents.model.preprocessing), set(), []
    copied = np.random.default_rng(0).permutation(np.flatnonzero(some_of_each(objects, _COPIED_OF_A_TRACK)))
    wanted = set(copied[:_MOST_COPIED].tolist())

    def samples() -> Iterator[Sample]:
        for position, image in field.images("reading the field"):
            fingerprints.add(fingerprint(image))
            if position in wanted:
                kept.append((position, resize(image)))
            yield Sample(image, int(field.labels[position]), position)

    crops = observe(samples(), len(field))
    return crops, observe(_copies(kept, field.labels), 2 * len(kept)), fingerprints
