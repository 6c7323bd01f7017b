"""What `calibrate --costs` gains where ten classes cost ten times as much.

usage: python benchmarks/costs.py CACHE

Each crop of calibration.npz is degraded twice, by kinds drawn at random. No monitor was fitted on these tracks.
One half of them sets the offsets and thresholds, the other half is counted, and then the halves change places.
"""

import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
from graded import GTSRB, MODELS, ROOT, monitor_of

from plausi.bench._crops.scoring import Scored, Scorer
from plausi.export._calibration.thresholds import for_false_reject
from plausi.export._crops.augment.degrade import KINDS, degrade
from plausi.export._crops.costs import offsets_for
from plausi.export._crops.labels import open_examples
from plausi.monitor._format.contents import Doubles

DRAWS = 20  # of the ten classes
BUDGET = 0.05


def degraded() -> dict[str, object]:
    data, random, kinds = np.load(GTSRB / "calibration.npz"), np.random.default_rng(1), list(KINDS)
    images = [degrade(image, kinds[random.integers(len(kinds))], random) for image in [*data["images"]] * 2]
    return {"images": images, "labels": np.tile(data["labels"], 2), "tracks": np.tile(data["tracks"], 2)}


def halves(scored: Scored, name: str, costs: Doubles) -> Iterator[list[float]]:
    """Without and with offsets: the cost at equal false rejects, the cost as calibrated, and its false rejects."""
    plain, wrong, units = scored.scores[name], scored.wrong, np.unique(scored.data.tracks, return_inverse=True)[1]
    for setting in units % 2 == 0, units % 2 == 1:
        fit, right, errors = setting & ~wrong, ~setting & ~wrong, ~setting & wrong
        offsets = offsets_for(costs, float(np.quantile(plain[fit], 0.95)) if name == "distance" else None)
        row = []
        for scores in plain, plain + np.take(offsets, scored.predicted):
            equal = np.quantile(scores[right], 1 - BUDGET)
            calibrated = for_false_reject(scores[fit].astype(np.float32), units[fit], BUDGET)
            row += [costs[scored.predicted[errors & (scores <= limit)]].sum() for limit in (equal, calibrated)]
            row.append((scores[right] > calibrated).mean() / 2)
        yield row


def main(cache: Path) -> None:
    data, rows = degraded(), {"monitor": [], "distance": []}
    for model in MODELS:
        contents = monitor_of(model, cache, calibrated=True)._contents
        with closing(Scorer(ROOT / "models" / model, contents, {})) as scorer:
            scored = scorer.score(open_examples(data, contents.knowledge))
        classes = len(contents.knowledge.ids)
        draws = [np.where(np.random.default_rng(seed).permutation(classes) < 10, 10.0, 1.0) for seed in range(DRAWS)]
        for name, table in rows.items():
            table.append([np.sum([*halves(scored, name, costs)], axis=0) for costs in draws])
    for name, table in rows.items():
        print(f"\n{name}: the cost with offsets, as a share of the cost without")
        print("| Model | At 5% false rejects each | As calibrated | False rejects as calibrated: without | with |")
        print("|---|---|---|---|---|")
        results = np.array(table)
        ratios, rejects = results[..., 3:5] / results[..., :2], results[..., [2, 5]].mean(axis=1)
        overall = np.exp(np.log(ratios).mean(axis=0)), rejects.mean(axis=0)
        for title, (of, lost) in zip([*MODELS, "all four"], [*zip(ratios, rejects, strict=True), overall], strict=True):
            cells = [f"{np.median(ratio):.2f} ({ratio.min():.2f}–{ratio.max():.2f})" for ratio in of.T]
            print("|", " | ".join([title, *cells, *(f"{share:.1%}" for share in lost)]), "|")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
