"""Fits the fused score again without one part at a time, on the taps that each graded model's export chose.

example: python benchmarks/ablation.py build/monitors
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle
from pathlib import Path
from statistics import geometric_mean
from unittest.mock import patch

import numpy as np
from graded import GTSRB, MODELS, ROOT, monitor_of

from plausi.export._crops.augment import stream
from plausi.export._crops.augment.degrade import KINDS, degrade
from plausi.export._crops.fit.budget import work
from plausi.export._crops.fit.candidates import cross_fit
from plausi.export._crops.fit.features import Extractor
from plausi.export._crops.fit.observe import sample_count
from plausi.export._crops.fit.regression import OUTLIERS_PER_MISTAKE, fit_coefficients
from plausi.export._crops.fit.table import SampleTable, distance_signal, joined, tabulate
from plausi.export._crops.fit.tradeoff import Offer, rank_taps
from plausi.export._crops.labels import open_examples
from plausi.export._crops.split import folds_of
from plausi.export._examples import Sample
from plausi.export._fitting.linear import auroc
from plausi.monitor._crops.batch import fused_scores, signals_of
from plausi.monitor._crops.contents import FIRST_SIGNAL, SIGNALS
from plausi.monitor._format.contents import Floats
from plausi.monitor._image.prepare import resizer

OF_EACH_TAP = (
    "cosine distance to the prediction",
    "cosine distance to the rival",
    "feature norm",
    "outlier score",
    "class-mean similarity",
)
FITTED_KINDS, TRIED_KINDS = tuple(KINDS)[::2], tuple(KINDS)[1::2]


class Ablation:
    def __init__(self, model: str, cache: Path) -> None:
        self._contents = contents = monitor_of(model, cache, calibrated=True)._contents
        self._extractor = Extractor(ROOT / "models" / model, contents.model, contents.rule.logits)
        self._prototypes, resize = contents.knowledge.prototypes(), resizer(contents.model.preprocessing)
        paths = *(GTSRB / f"{name}.npz" for name in ("train", "calibration", "test")), ROOT / "data/field/belgium.npz"
        train, development, *scored = (open_examples(path, contents.knowledge) for path in paths)
        folds, rng = folds_of(train.labels, train.tracks), np.random.default_rng(0)
        self._originals = [Sample(resize(image), train.labels[i], folds[i]) for i, image in train.images("reading")]
        pairs = zip(development.samples("development"), cycle(TRIED_KINDS))
        degraded = (Sample(degrade(resize(sample.image), kind, rng), sample.label) for sample, kind in pairs)
        self._sets = [
            self._table(degraded, len(development)),
            *(self._table(d.samples("scoring"), len(d)) for d in scored),
        ]

    def _table(self, samples: Iterable[Sample], count: int) -> SampleTable:
        blocks = self._extractor.blocks(samples, self._contents.rule.taps)
        return tabulate(blocks, count, np.array(self._contents.rule.order), self._contents.rule.probabilities)

    def _joined(self, table: SampleTable, signals: Sequence[Floats]) -> Floats:
        return joined(table, [distance_signal(table, self._contents.rule.autoencoder, self._prototypes), *signals])

    def fit(self, kinds: Sequence[str] = tuple(KINDS)) -> None:
        count = sample_count(self._originals, len(self._prototypes))
        self._fitted = table = self._table(stream.augmented(self._originals, count, 2, kinds), count)
        fits = [cross_fit(table, tap, self._prototypes) for tap in range(len(table.features))]
        self._heads, signals = zip(*fits, strict=True)
        self._signals, self._held_out = self._joined(table, signals), []
        for other in self._sets:
            taps = zip(self._heads, other.features, other.lengths.T, strict=True)
            self._held_out.append(self._joined(other, [signals_of(*tap, other.predicted) for tap in taps]))

    def areas(self, without: Sequence[int] | slice = (), prior: float = OUTLIERS_PER_MISTAKE) -> Iterator[float]:
        coefficients = fit_coefficients(np.delete(self._signals, without, axis=1), self._fitted.outcomes, prior)
        for table, signals in zip(self._sets, self._held_out, strict=True):
            scores, wrong = fused_scores(coefficients, np.delete(signals, without, axis=1)), ~table.outcomes.right
            yield (1 - auroc(scores, wrong)) / (1 - auroc(-table.log_odds, wrong))

    def beyond(self, most: int) -> list[int]:
        """The signals of the taps that an export with only so many would leave out."""
        columns = np.split(
            np.arange(1, self._signals.shape[1]), range(1 + SIGNALS, self._signals.shape[1] - 1, SIGNALS)
        )
        taps = zip(self._contents.rule.taps, self._heads, columns, strict=True)
        offers = [Offer(tap.tensor.name, self._signals[:, own], work(tap, head)) for tap, head, own in taps]
        chosen = rank_taps(self._fitted, offers, most)
        return [column for tap, own in enumerate(columns) if tap not in chosen for column in own]

    def rows(self) -> Iterator[tuple[str, Iterator[float]]]:
        self.fit()
        yield "Everything", self.areas()
        yield "Without softmax", self.areas([0])
        yield "Without the semantic distance", self.areas([1])
        for index, name in enumerate(OF_EACH_TAP):
            yield f"Without the {name}", self.areas(slice(FIRST_SIGNAL + index, None, SIGNALS))
        yield "Without the regression for outliers", self.areas(prior=1e-30)
        for most, name in enumerate(("One tap", "Two taps", "Three taps"), 1):
            yield name, self.areas(self.beyond(most))
        with patch.object(stream, "_RESTYLED", 0):
            self.fit()
        yield "Fitted without style augmentation", self.areas()
        self.fit(FITTED_KINDS)
        yield "Fitted without the development set's degradations", self.areas()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    results = [{name: list(areas) for name, areas in Ablation(model, Path(sys.argv[1])).rows()} for model in MODELS]
    print("| Error ratio | Development | GTSRB test | Belgium |\n|---|---|---|---|")
    for name in results[0]:
        columns = zip(*(result[name] for result in results), strict=True)
        print(f"| {name} |", " | ".join(f"{geometric_mean(column):.2f}" for column in columns), "|")
