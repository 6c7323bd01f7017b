"""The part of the fit that runs the model: on the user's own images for the autoencoder, and then on augmented ones."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from ....data._messages import listed, progress, skip, warn
from ....monitor._crops.batch import fused_scores
from ....monitor._crops.contents import CropFile, Pooling
from ....monitor._format.contents import Floats, Indices
from ....monitor._format.errors import InputError
from ....monitor._format.knowledge import Knowledge
from ....monitor._format.tensor import Tensor
from ....monitor._image.prepare import resizer
from ..._examples import NO_ROW, Examples, Sample, fingerprint
from ..augment.stream import augmented
from ..split import folds_of
from .candidates import RIDGES, cross_fit
from .features import MAX_WIDTH, Extractor, narrowed, pooled
from .gram import Gram
from .head import most_useful
from .regression import LEAST_GAIN, fit_coefficients, missed_areas, overall
from .table import SampleTable, joined, tabulate

_KEPT_BYTES = 100 << 20  # of resized images, to make augmented images from
_KEPT_IMAGES = 40_000
_IMAGES_A_FEATURE, _OF_EACH_CLASS = 6, 16  # that are enough for the autoencoder of a fused score
_FEWEST_MISTAKES = 100  # with fewer, chance hides the gain
_POOLED = 2048  # features of an earlier tap, before pruning. Most taps do better with larger cells than with more.
KEPT_FEATURES = 448  # of each earlier tap
_CANDIDATES = 6
_CHEAP = 8192  # values. A runtime has to write a tap out for every frame.
_SAMPLES = 32_000  # for inputs of up to 48 x 48. Larger ones, which are slower, get fewer.
_FIRST_SAMPLES = 2500, _SAMPLES // 4  # the least and the most that features are chosen on
TRIAL_FOLD = 0  # kept out of choosing features too, so that the comparison with softmax is fair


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


def would_more_help(table: SampleTable, prototypes: Floats) -> bool:
    """Whether heads from all the samples clearly beat heads from the first half. Three of the taps stand for all.

    Only the second half is scored, since the features were chosen on the first.
    """
    taps, half = sorted({0, len(table.features) // 2, len(table.features) - 1}), len(table.labels) // 2
    later = table.only(np.arange(len(table.labels)) >= half)

    def missed(first: int | None) -> float:
        fits = (cross_fit(table, tap, prototypes, RIDGES[1:2], first) for tap in taps)
        signals = joined(later, [fit.signals[half:] for fit in fits])
        scores = fused_scores(fit_coefficients(signals, later.outcomes), signals)
        return overall(missed_areas(scores, -later.log_odds, later.outcomes))

    return bool(later.outcomes.mistaken.sum() < _FEWEST_MISTAKES) or missed(None) < (1 - LEAST_GAIN) * missed(half)


def candidates(earlier: Sequence[Tensor]) -> list[Tensor]:
    """The smaller taps, spread evenly over the network's depth."""
    limit = max([_CHEAP, *sorted(tensor.size for tensor in earlier)[: _CANDIDATES - 2]])
    small = [tensor for tensor in earlier if tensor.size <= limit]
    return [small[round(i)] for i in np.linspace(0, len(small) - 1, min(len(small), _CANDIDATES))]


def sample_count(originals: Sequence[Sample], classes: int) -> int:
    height, width = originals[0].image.shape[:2]
    affordable = min(_SAMPLES, 32 * len(originals)) * min(1, 48 / (height * width) ** 0.5)
    return int(max(affordable, min(16 * classes, 32 * len(originals)), 2000))


def _forms(tensor: Tensor) -> list[Pooling]:
    """Pooled, and also whole where that is affordable: a tap without an activation may lose by pooling."""
    return [pooled(tensor, _POOLED), *([Pooling.whole(tensor)] if _POOLED < tensor.size <= MAX_WIDTH else [])]


def useful_features(table: SampleTable, tap: int, count: int, classes: int) -> Indices:
    features, known = table.features[tap], table.labels != NO_ROW
    if features.shape[1] <= count:
        return np.arange(features.shape[1])
    choosers = rows if (rows := known & (table.folds != TRIAL_FOLD)).any() else known
    gram = Gram(features.shape[1], classes, np.float32)
    gram.add(features[choosers], table.labels[choosers])
    return most_useful(gram, count)


def observe(
    extractor: Extractor, originals: Sequence[Sample], tensors: Sequence[Tensor], like: CropFile
) -> tuple[list[Pooling], SampleTable]:
    """`tensors` are the autoencoder's and then the candidates, which are pruned on the first samples.

    As many samples again follow, and the rest only if those still helped.
    """
    classes, taps = (
        len(like.rule.order),
        [pooled(tensors[0]), *(form for tensor in tensors[1:] for form in _forms(tensor))],
    )
    most = sample_count(originals, classes)
    stream, first = augmented(originals, most, seed=2), min(most // 2, int(np.clip(most // 4, *_FIRST_SAMPLES)))

    def observed(count: int) -> SampleTable:
        blocks = extractor.blocks(progress(islice(stream, count), "degrading", "image", count), taps)
        return tabulate(blocks, count, np.array(like.rule.order), like.rule.probabilities)

    table, widths = observed(first), [MAX_WIDTH] + [KEPT_FEATURES] * (len(taps) - 1)
    kept = [useful_features(table, *tap, classes) for tap in enumerate(progress(widths, "pruning", "tap"))]
    taps, table = list(map(narrowed, taps, kept)), table.narrowed(kept)
    if most < 3 * first:
        return taps, table.followed_by(observed(most - first))
    table = table.followed_by(observed(first))
    if would_more_help(table, like.knowledge.prototypes()):
        return taps, table.followed_by(observed(most - 2 * first))
    skip(most - 2 * first)
    return taps, table
