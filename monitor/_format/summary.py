"""What a monitor is, for JSON and for a person."""

from typing import Any

from .contents import Calibration, Contents
from .fields import VERSION


def _short(value: float) -> float:
    """Without the digits that float32 adds."""
    return float(f"{value:.7g}")


def promise_in_words(calibration: Calibration) -> str:
    bound = f"at most {100 * calibration.bound:.3g}% of"
    sure = f"at {calibration.confidence:.0%} confidence"
    return {
        "none": "none: the attributes must match the prediction",
        "false-reject": f"{bound} correct predictions are rejected, {sure}",
        "max-risk": f"{bound} accepted predictions are wrong, {sure}",
    }[calibration.promise]


def summary(contents: Contents) -> dict[str, Any]:
    model, knowledge = contents.model, contents.knowledge
    preprocessing, made = model.preprocessing, contents.calibration
    channels, height, width = preprocessing.input.extent
    return {
        "format_version": VERSION,
        "model": {"format": model.format, "sha256": model.digest.hex()},
        "input": {
            "height": height,
            "width": width,
            "layout": preprocessing.input.layout,
            "dtype": preprocessing.input.dtype,
            "channels": "grey" if channels == 1 else "bgr" if preprocessing.bgr else "rgb",
            "resize": preprocessing.resize,
            "divisor": _short(preprocessing.divisor),
            "mean": [_short(value) for value in preprocessing.mean],
            "std": [_short(value) for value in preprocessing.deviation],
        },
        "classes": [{"id": knowledge.ids[row], "name": knowledge.names[row]} for row in contents.order],
        "attributes": dict(zip(knowledge.groups, map(list, knowledge.values), strict=True)),
        "logits": contents.logits.name,
        "taps": [{"name": t.tensor.name, "width": t.tensor.size, "features": t.width} for t in contents.taps],
        "weights": contents.autoencoder.weights.dtype.name,
        "score": contents.score,
        "threshold": contents.threshold,
        "calibration": {name: _short(v) if isinstance(v, float) else v for name, v in made._asdict().items()}
        | {"frames_assumed_independent": not made.tracks},
    }


def summary_lines(contents: Contents) -> list[str]:
    facts, made = summary(contents), contents.calibration
    input = facts["input"]
    scaling = f"(level / {input['divisor']:g} - {input['mean']}) / {input['std']}"
    scaling = scaling if any(input["mean"]) or set(input["std"]) != {1} else f"level / {input['divisor']:g}"
    basis = f"{made.tracks:,} tracks" if made.tracks else "no tracks, so assumed independent"
    rows = [
        ("model", f"{contents.model.format}, SHA-256 {facts['model']['sha256'][:12]}"),
        ("input", "{height} x {width} {channels}, {layout} {dtype}, {resize} resize, ".format(**input) + scaling),
        ("classes", f"{len(contents.order):,}, described by {', '.join(contents.knowledge.groups)}"),
        *(("tap", "{name} ({features:,} features from {width:,} values)".format(**tap)) for tap in facts["taps"]),
        ("score", f"{contents.score}, accepted up to {contents.threshold:.4g}"),
        ("promise", promise_in_words(made)),
        ("calibration", f"{made.frames:,} frames ({basis}); {made.reject_rate:.1%} of known classes' were rejected"),
        *([("caution", "those frames look like the classifier's training set")] if made.seen_in_training else []),
    ]
    return [f"{name:<12}{text}" for name, text in rows]
