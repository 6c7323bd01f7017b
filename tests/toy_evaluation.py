"""Data on which the toy classifier makes errors, and tables of outcomes that need no model."""

import numpy as np
import toy

from plausi.bench._evaluation.judged import Identity, Judged, Words
from plausi.bench._evaluation.report import Findings, Questions, Source, Tested, assess
from plausi.bench._evaluation.requirements import parse


def field(tracks, seed):
    """A quarter of the tracks show an object of no class. Every fifth track is in the rain."""
    random, (images, labels, track) = np.random.default_rng(seed), toy.images(3 * tracks, seed)
    unknown, rain = track >= tracks * 3 // 4, track % 5 == 0
    images[unknown], labels[unknown] = [toy.draw("green ring", random) for _ in range(unknown.sum())], -1
    images[rain] = images[rain] * 0.9
    return {"images": images, "labels": labels, "tracks": track, "weather": np.where(rain, "rain", "dry")}


def judged(wrong, accepted, tracks=None, **fields):
    """Every item is of the class "stop", and an error calls it "yield"."""
    wrong, accepted = np.asarray(wrong, bool), np.asarray(accepted, bool)
    count, tracks = len(wrong), None if tracks is None else np.asarray(tracks)
    usual = {
        "words": Words("crop", "crops", "crop" if tracks is None else "track"),
        "identity": fields.get("identity") or Identity.of([b"%d" % item for item in range(count)], tracks),
        "images": np.arange(count),
        "paired": "images" not in fields,
        "reasons": np.where(accepted, "ok", "low_confidence").tolist(),
        "scores": {"monitor": 1.0 - accepted, "softmax": np.zeros(count)},
        "reference": "softmax",
        "classes": [(14, "stop"), (13, "yield"), (1, "a=b [30]")],
        "truth": np.zeros(count, int),
        "predicted": wrong.astype(int),
        "columns": {},
        "sizes": np.full(count, 32.0),
        "brightness": np.full(count, 100.0),
        "source": "{}.png".format,
        "explain": str,
        "pictures": lambda items: (np.zeros((4, 4, 3), np.uint8) for _ in items),
    }
    fields = usual | fields
    counted_under = fields["truth" if fields["paired"] else "predicted"]
    return Judged(wrong=wrong, accepted=accepted, tracks=tracks, counted_under=counted_under, **fields)


def report(items, *requirements, **questions):
    tested = Tested("a" * 64, "b" * 64, "fused", 0.5, "none", {"promise": "none", "bound": 0, "tracks": 0})
    asked = Questions(requirements=[*map(parse, requirements)], **questions)
    return assess("model.onnx", tested, Findings(items, Source("data"), {}), asked)
