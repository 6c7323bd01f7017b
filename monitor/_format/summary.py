"""What a monitor is, for JSON and for a person."""

from typing import Any

from .._boxes.contents import AnyContents, DetectorContents
from .contents import Calibration, Contents
from .detector_summary import detector_facts, detector_rows
from .fields import VERSION

_AS_HEALTH_COUNTS = "wrong predictions included; health compares with this"


def _short(value: float) -> float:
    """Without the digits that float32 adds."""
    return float(f"{value:.7g}")


def guarantee_in_words(calibration: Calibration, score: str = "fused") -> str:
    if calibration.guarantee == "none":
        if calibration.cross_validated:
            return "none: the field had no correct prediction to set the threshold with"
        why = "the attributes must match the prediction" if score == "attributes" else "the threshold was set by hand"
        return f"none: {why}"
    by_track = calibration.by_track and calibration.tracks
    if calibration.guarantee == "max-risk":
        claim = "accepted predictions are wrong" + (", with each track weighing the same" if by_track else "")
    elif by_track:
        claim = "a track's correct predictions are rejected, on average over tracks"
    else:
        claim = "correct predictions are rejected"
    words = f"at most {100 * calibration.bound:.3g}% of {claim}, at {calibration.confidence:.0%} confidence"
    return f"approximate, by cross-validation: {words}" if calibration.cross_validated else words


def _classifier_facts(contents: Contents) -> dict[str, Any]:
    knowledge = contents.knowledge
    return {
        "classes": [{"id": knowledge.ids[row], "name": knowledge.names[row]} for row in contents.order],
        "logits": contents.logits.name,
        "taps": [{"name": t.tensor.name, "width": t.tensor.size, "features": t.width} for t in contents.taps],
        "weights": contents.autoencoder.weights.dtype.name,
        "adapted": bool(contents.fusion and contents.fusion.adaptation),
        "subjects": [subject.name for subject in knowledge.subjects],
        "offsets": {knowledge.names[row]: _short(offset) for row, offset in enumerate(contents.offsets) if offset},
    }


def summary(contents: AnyContents) -> dict[str, Any]:
    model, knowledge, made = contents.model, contents.knowledge, contents.calibration
    return {
        "format_version": VERSION,
        "model": {"format": model.format, "sha256": model.digest.hex()},
        "input": model.preprocessing.facts(),
        "attributes": dict(zip(knowledge.groups, map(list, knowledge.values), strict=True)),
        **(detector_facts(contents) if isinstance(contents, DetectorContents) else _classifier_facts(contents)),
        "score": contents.score,
        "threshold": contents.threshold,
        "calibration": {"promise": made.guarantee}
        | {name: _short(v) if isinstance(v, float) else v for name, v in made._asdict().items() if name != "guarantee"}
        | {"frames_assumed_independent": not made.tracks},
    }


def _classifier_rows(contents: Contents) -> list[tuple[str, str]]:
    facts, made = summary(contents), contents.calibration
    basis = f"{made.tracks:,} tracks" if made.tracks else "no tracks, so assumed independent"
    return [
        ("classes", f"{len(contents.order):,}, described by {', '.join(contents.knowledge.groups)}"),
        *(("tap", "{name} ({features:,} features from {width:,} values)".format(**tap)) for tap in facts["taps"]),
        *([("subjects", ", ".join(map(repr, facts["subjects"])))] if facts["subjects"] else []),
        ("score", f"{contents.score}{' and adapted' * facts['adapted']}, accepted up to {contents.threshold:.4g}"),
        *([("offsets", f"on the scores of {len(facts['offsets']):,} classes")] if facts["offsets"] else []),
        ("guarantee", guarantee_in_words(made, contents.score)),
        ("calibration", f"{made.frames:,} crops ({basis})"),
        ("expected", f"{made.reject_rate:.1%} of all crops of known classes are rejected, {_AS_HEALTH_COUNTS}"),
        *([("caution", "those crops look like the classifier's training set")] if made.seen_in_training else []),
    ]


def summary_lines(contents: AnyContents) -> list[str]:
    rows = [
        ("model", f"{contents.model.format}, SHA-256 {contents.model.digest.hex()[:12]}"),
        ("input", contents.model.preprocessing.in_words()),
        *(detector_rows(contents) if isinstance(contents, DetectorContents) else _classifier_rows(contents)),
    ]
    return [f"{name:<12}{text}" for name, text in rows]
