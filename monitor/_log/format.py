"""The topics and fields of a safety log: see docs/log-format.md. A released version only ever gains them."""

import json
import re
import struct
from typing import Any, NamedTuple

VERSION = 1
MAGIC = b"\x89MCAP0\r\n"
LIBRARY = "plausi"
# How every log starts: the magic, then a header record with no profile and that library.
SIGNATURE = MAGIC + struct.pack("<BQII", 1, 8 + len(LIBRARY), 0, len(LIBRARY)) + LIBRARY.encode()
MONITOR_ATTACHMENT = "monitor.plausi"
FILE_NAME = re.compile(r"plausi-(?P<started>\d{8}T\d{6}Z)-(?P<run>[0-9a-f]{16})-(?P<part>\d{5,})\.mcap")

PACKAGES = ("plausi", "numpy", "numba", "mcap", "onnxruntime", "onnxruntime-gpu", "ai-edge-litert", "tflite-runtime")

_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False)


def encoded(fields: dict[str, Any]) -> bytes:
    return _ENCODER.encode(fields).encode()


def file_name(started: str, run: str, part: int) -> str:
    return f"plausi-{started}-{run}-{part:05}.mcap"


class Topic(NamedTuple):
    channel: int
    """Fixed, so that a file whose first chunk is damaged can still be read."""
    name: str
    schema_name: str
    required: dict[str, Any]
    optional: dict[str, Any] | None = None
    """Left out where unknown, never null, so that each field has one type."""

    @property
    def fields(self) -> dict[str, Any]:
        return self.required | (self.optional or {})

    def schema(self) -> bytes:
        return encoded({"title": self.schema_name, **_object(self.required), "properties": self.fields})


def _object(fields: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": list(fields)}


def _list(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}


_INTEGER, _NUMBER, _TEXT, _FLAG = ({"type": kind} for kind in ("integer", "number", "string", "boolean"))

START = Topic(
    1,
    "/plausi/start",
    "plausi.Start",
    {
        "log_version": _INTEGER,
        "run": _TEXT,
        "started": _TEXT,
        "part": _INTEGER,
        "first_sequence": _INTEGER,
        "model": _object({"name": _TEXT, "sha256": _TEXT}),
        "monitor_sha256": _TEXT,
        "score": _TEXT,
        "threshold": _NUMBER,
        "groups": _list(_TEXT),
        "crops": _FLAG,
        "live": _FLAG,
        "device": _object({"host": _TEXT, "system": _TEXT, "machine": _TEXT}),
        # Foxglove refuses an object that lists no properties.
        "versions": {
            "type": "object",
            "properties": dict.fromkeys(("python", *PACKAGES), _TEXT),
            "additionalProperties": _TEXT,
        },
    },
    {"task": _TEXT, "track_rule": _TEXT, "score_version": _INTEGER, "first_frame": _INTEGER},
)
_KNOWN = {"sequence": _INTEGER, "wall_us": _INTEGER, "monotonic_us": _INTEGER, "accepted": _FLAG, "reason": _TEXT}
_OPTIONAL = {
    "stamp": _NUMBER,
    "camera": _TEXT,
    "track": _TEXT,
    "track_state": _TEXT,
    "box": _list(_NUMBER),
    "latency_ns": _INTEGER,
    "class_id": _INTEGER,
    "label": _TEXT,
    "score": _NUMBER,
    "distance": _NUMBER,
    "consistent": _FLAG,
    "attributes": _list(_TEXT),
    "clarity": _list(_NUMBER),
    "problem": _TEXT,
    "crop": _TEXT,
    "subject": _TEXT,
    "sample": _TEXT,
    "weight": _NUMBER,
    "embedding": _TEXT,
    "confidence": _NUMBER,
    "evidence": _TEXT,
    "looks_like": _TEXT,
    "crop_box": _list(_NUMBER),
    "box_space": _TEXT,
    "frame": _INTEGER,
    "probability": _NUMBER,
}
VERDICT = Topic(2, "/plausi/verdict", "plausi.Verdict", _KNOWN, _OPTIONAL)
_TIME = {"timestamp": _object({"sec": _INTEGER, "nsec": _INTEGER})}
_IMAGE = _TIME | {"frame_id": _TEXT, "format": _TEXT, "data": _TEXT | {"contentEncoding": "base64"}}
CROP = Topic(3, "/plausi/crop", "foxglove.CompressedImage", {"sequence": _INTEGER} | _IMAGE)
DROPPED = Topic(
    4,
    "/plausi/dropped",
    "plausi.Dropped",
    {"first_sequence": _INTEGER, "count": _INTEGER},
    {"first_frame": _INTEGER, "frames": _INTEGER},
)
END = Topic(5, "/plausi/end", "plausi.End", {"next_sequence": _INTEGER, "last": _FLAG}, {"next_frame": _INTEGER})
OVERLOOKED_FIELDS = "track", "class_id", "label", "confidence", "probability", "box", "embedding"
_OVERLOOKED = {"type": "object", "properties": {name: _OPTIONAL[name] for name in OVERLOOKED_FIELDS}}
FRAME = Topic(
    6,
    "/plausi/frame",
    "plausi.Frame",
    dict.fromkeys(("frame", "number", "wall_us", "monotonic_us", "latency_ns"), _INTEGER)
    | {"elapsed": _NUMBER, "health": _TEXT},
    dict.fromkeys(("source", "path", "camera", "explanation", "problem", "picture", "box_space"), _TEXT)
    | {"stamp": _NUMBER, "width": _INTEGER, "height": _INTEGER, "visibility": _NUMBER, "familiarity": _NUMBER}
    | {"overlooked": _list(_OVERLOOKED), "overlooked_left_out": _INTEGER},
)
PICTURE = Topic(7, "/plausi/picture", "foxglove.CompressedImage", {"frame": _INTEGER} | _IMAGE)
_POINT, _COLOUR = (_object(dict.fromkeys(names, _NUMBER)) for names in ("xy", "rgba"))
_SHAPE = _TIME | {"thickness": _NUMBER, "outline_color": _COLOUR, "fill_color": _COLOUR}
_CIRCLE = _SHAPE | {"position": _POINT, "diameter": _NUMBER}
_LINE = _SHAPE | {"type": _INTEGER, "points": _list(_POINT), "outline_colors": _list(_COLOUR)}
_LABEL = {"position": _POINT, "text": _TEXT, "font_size": _NUMBER, "text_color": _COLOUR, "background_color": _COLOUR}
ANNOTATIONS = Topic(
    8,
    "/plausi/annotations",
    "foxglove.ImageAnnotations",
    _TIME
    | {"circles": _list(_object(_CIRCLE)), "points": _list(_object(_LINE)), "texts": _list(_object(_TIME | _LABEL))},
)
TOPICS = (START, VERDICT, CROP, DROPPED, END, FRAME, PICTURE, ANNOTATIONS)
