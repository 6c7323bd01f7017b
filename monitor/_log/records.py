"""From what a frame hands over to the fields of the log's messages."""

import base64
import hashlib
import math
import platform
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._task import Loaded
from .._verdict import Verdict
from .crops import Crop
from .format import OVERLOOKED_FIELDS, PACKAGES, VERSION
from .frames import FrameEntry

_MAX_TEXT, _MAX_PATH = 256, 4096  # characters
_MAX_OVERLOOKED = 8  # boxes in a frame's record. With more, an hour's log could pass 200 MB


class Entry(NamedTuple):
    """One verdict on its way to the disk. The caller's metadata is checked late, to spare the frame."""

    sequence: int
    wall_ns: int
    monotonic_ns: int
    verdict: Verdict
    crop: Crop | None
    track: Any
    stamp: Any
    camera: Any
    box: Any
    latency_ns: Any
    track_state: Any
    box_space: str | None = None
    frame: int | None = None
    sample: str | None = None
    """The kind of verdict, if this one was sampled."""
    weight: int | None = None


def as_text(given: Any) -> str | None:
    try:
        if given is None:
            return None
        # A tensor's own text is "tensor(17)", and a detector's array of floats makes 17.0 of the same id.
        value = given.item() if hasattr(given, "item") else given
        return str(int(value) if isinstance(value, float) and value.is_integer() else value)
    except Exception:
        return None


def as_number(given: Any) -> float | None:
    try:
        return float(given) if given is not None and math.isfinite(given) else None
    except Exception:
        return None


def as_box(given: Any) -> list[float] | None:
    try:
        if given is None:
            return None
        x, y, width, height = given
        box = [float(x), float(y), float(width), float(height)]
        return box if math.isfinite(sum(box)) else None
    except Exception:
        return None


def _unicode(text: str | None, most: int = _MAX_TEXT) -> str | None:
    """Cut short, and without lone surrogates, which a file name may hold and JSON readers refuse."""
    return text and text[:most].encode(errors="replace").decode()


def as_name(given: Any) -> str | None:
    return _unicode(as_text(given))


def embedding_text(verdict: Verdict) -> str | None:
    """One signed byte for each dimension, in base64. Only the direction is kept: the largest value becomes 127."""
    values = verdict._embedding()
    if values is None or not 0 < (largest := float(np.abs(values).max(initial=0))) < math.inf:
        return None
    return base64.b64encode(np.rint(values / largest * 127).astype(np.int8).tobytes()).decode()


def start_fields(
    monitor: Loaded, model: Path | None, *, crops: bool, live: bool, track_rule: str = "steady"
) -> dict[str, Any]:
    contents, versions = monitor._task.contents, {"python": platform.python_version()}
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    system = f"{platform.system()} {platform.release()}"
    return {
        "log_version": VERSION,
        "model": {"name": _unicode(model.name if model else ""), "sha256": contents.model.digest.hex()},
        "monitor_sha256": hashlib.sha256(monitor._bytes).hexdigest(),
        "score": contents.rule.score,
        "threshold": contents.threshold,
        "groups": contents.knowledge.groups,
        "crops": crops,
        "live": live,
        "device": {"host": _unicode(platform.node()), "system": system, "machine": platform.machine()},
        "versions": versions,
        "track_rule": track_rule,
        "task": monitor._task.kind,
        "score_version": 2,
    }


def verdict_fields(entry: Entry, in_picture: bool = False) -> dict[str, Any]:
    verdict, latency, box = entry.verdict, as_number(entry.latency_ns), as_box(entry.box)
    # Fields that repeat together stand together, and those that never repeat come last. That compresses best.
    fields = {
        "wall_us": entry.wall_ns // 1000,
        "monotonic_us": entry.monotonic_ns // 1000,
        "stamp": as_number(entry.stamp),
        "frame": entry.frame,
        "latency_ns": int(latency) if latency is not None and 0 <= latency < 2**53 else None,
        "camera": as_name(entry.camera),
        "box_space": entry.box_space,
        "sequence": entry.sequence,
        "track": as_name(entry.track),
        "track_state": as_name(entry.track_state),
        "class_id": verdict.class_id,
        "label": verdict.label,
        "accepted": verdict.accepted,
        "reason": verdict.reason,
        "consistent": verdict.consistent,
        "problem": verdict._problem and _unicode(verdict._problem.text),
        "subject": verdict.subject,
        **dict(sorted(verdict._log_fields().items(), key=lambda item: isinstance(item[1], float))),
        "score": verdict.score,
        "distance": verdict.distance,
        "box": [round(side, 1) for side in box] if box and entry.box_space else box,  # a detector's has idle digits
        "crop": entry.crop and ("whole" if entry.crop.whole else "reduced"),
        "sample": entry.sample,
        "weight": entry.weight,
        "crop_box": entry.crop and entry.crop.box,
    }
    # It would make up most of the log. A track's first crops, which are pending, show what it looks like.
    # A detector has far more boxes, so it is kept only for those that a reviewer can see.
    is_early = fields["track_state"] == "pending" or (not verdict and entry.track is None)
    if entry.sample or (in_picture if entry.box_space else is_early):
        fields["embedding"] = embedding_text(verdict)
    return {name: value for name, value in fields.items() if value is not None}


def _overlooked_fields(verdict: Verdict, given: Any, in_picture: bool) -> dict[str, Any]:
    box = as_box(given)
    fields = verdict._log_fields()
    fields.update(track=as_name(verdict.track_id), class_id=verdict.class_id, label=verdict.label)
    fields["box"] = box and [round(side) for side in box]
    fields["embedding"] = embedding_text(verdict) if in_picture else None
    return {name: fields[name] for name in OVERLOOKED_FIELDS if fields[name] is not None}


def frame_fields(entry: FrameEntry) -> dict[str, Any]:
    origin, (height, width), visibility = entry.origin, entry.size, as_number(entry.visibility)
    fields: dict[str, Any] = {
        "frame": entry.frame,
        "number": entry.number,
        "wall_us": entry.wall_ns // 1000,
        "monotonic_us": entry.monotonic_ns // 1000,
        "elapsed": round(entry.elapsed, 6),
        "stamp": entry.stamp,
        "latency_ns": entry.latency_ns,
        "visibility": visibility and round(visibility, 4),
        "familiarity": entry.familiarity and round(entry.familiarity, 1),
        "source": origin and _unicode(origin.source, _MAX_PATH),
        "path": origin and _unicode(origin.file, _MAX_PATH),
        "camera": as_name(entry.camera),
        "width": width or None,
        "height": height or None,
        "health": entry.health,
        "explanation": _unicode(entry.explanation, _MAX_PATH),
        "problem": _unicode(entry.problem),
        "picture": entry.picture and entry.picture.kind,
    }
    if kept := entry.overlooked[:_MAX_OVERLOOKED]:
        fields["box_space"], fields["overlooked_left_out"] = kept[0][2], len(entry.overlooked) - len(kept) or None
        fields["overlooked"] = [_overlooked_fields(verdict, box, bool(entry.picture)) for verdict, box, _ in kept]
    return {name: value for name, value in fields.items() if value is not None}
