"""What is particular to a detector's monitor, for JSON and for a person."""

from typing import Any

from .._boxes.contents import DetectorContents


def _covered(contents: DetectorContents, label: int) -> list[str]:
    return [name for name, own in zip(contents.knowledge.names, contents.label_of, strict=True) if own == label]


def detector_facts(contents: DetectorContents) -> dict[str, Any]:
    decoding, knowledge = contents.decoding, contents.knowledge
    return {
        "task": "detector",
        "decoding": {
            "family": decoding.family,
            "order": decoding.order,
            "in_pixels": decoding.in_pixels,
            "confidence": round(decoding.confidence, 6),
            "nms_iou": round(decoding.nms_iou, 6),
        },
        "classes": [{"id": id, "name": name} for id, name in zip(knowledge.ids, knowledge.names, strict=True)],
        "labels": [contents.labels[own]._asdict() | {"classes": _covered(contents, own)} for own in contents.monitored],
        "geometry": contents.uses_geometry,
        "taps": [{"name": t.name, "width": t.size, "features": t.extent[0]} for t in contents.tensors],
        "weights": contents.hidden.weights.dtype.name,
    }


def guarantee_of_labels(contents: DetectorContents) -> str:
    made = contents.calibration
    if made.guarantee == "none":
        return "none: the threshold was chosen by hand"
    bounds = ", ".join(
        f"{label.bound:.1%} for {label.name}" for label in map(contents.labels.__getitem__, contents.monitored)
    )
    unit = "drive" if made.tracks else "frame"
    sure = f"each at {made.confidence:.0%} confidence"
    return f"the share of rejected right boxes, on average over {unit}s, is at most {bounds}, {sure}"


def detector_rows(contents: DetectorContents) -> list[tuple[str, str]]:
    made = contents.calibration
    evidence = "confidence, appearance, size and place" if contents.uses_geometry else "confidence and appearance"
    basis = f"{made.tracks:,} drives" if made.tracks else "no drives, so frames are assumed independent"
    measured = f"{made.frames:,} boxes ({basis}); {made.reject_rate:.1%} were rejected, phantoms included"
    return [
        ("output", contents.decoding.in_words()),
        *(
            ("label", f"{contents.labels[own].name}: {', '.join(_covered(contents, own))}")
            for own in contents.monitored
        ),
        *(("tap", "{} ({} channels, {} x {})".format(tensor.name, *tensor.extent)) for tensor in contents.tensors),
        ("score", f"from {evidence}; accepted up to {contents.threshold:.4g}"),
        ("guarantee", guarantee_of_labels(contents)),
        *([("calibration", measured)] if made.frames else []),
    ]
