"""The record in a monitor of the settings that made it, from which `export --like` makes a retrained model's.

It is the optional section `made`, which no runtime reads. It holds no path. See docs/format.md.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..monitor._format.contents import AnyRule, MonitorFile
from ..monitor._format.errors import InputError
from ..monitor._format.fields import Reader, Writer
from ._calibration.request import DEFAULT_FALSE_REJECT, Request
from ._match import read_match
from ._options import Options

Settings = dict[str, Any]

_TAG = b"made"
# The keywords of `export` that a record may hold, each with its default and its type in JSON.
FLAGS: dict[str, tuple[Any, type]] = {
    **dict.fromkeys(("false_reject", "max_risk", "budget", "confidence", "nms_iou"), (None, float)),
    **dict.fromkeys(("track_pattern", "class_order", "head", "topic"), (None, str)),
    **dict.fromkeys(("tap", "size"), (None, list)),
    **{"score": ("fused", str), "weights": ("int8", str), "geometry": (True, bool), "match": (None, dict)},
}
_OTHERS = {"identity": str, "names": str, "marks": bool, "adapted": dict, "calibrated_with": list}


def request_of(request: Request) -> Settings:
    return request._asdict() | ({"false_reject": None} if request.false_reject == DEFAULT_FALSE_REJECT else {})


def flags_of(options: Options) -> Settings:
    """Gives every spelling of a flag the same value."""
    return request_of(options.request) | {
        "budget": options.budget and options.budget / 1024,
        "confidence": options.confidence and float(options.confidence),
        "nms_iou": options.nms_iou and float(options.nms_iou),
        "class_order": options.overrides.class_order,
        "tap": list(options.taps) or None,
        "size": options.size and list(options.size),
        "weights": "int8" if options.int8 else "float32",
        "match": read_match(options.match) or None,
        **{name: getattr(options, name) for name in ("track_pattern", "head", "topic", "score", "geometry")},
    }


def section_of(settings: Mapping[str, Any]) -> tuple[bytes, bytes]:
    out = Writer()
    kept = {name: value for name, value in settings.items() if (value != FLAGS[name][0] if name in FLAGS else value)}
    out.numbers(min(round(1024 * kept.pop("budget", 0)), 2**32 - 1))  # a field, so that it does not change the size
    out.text(json.dumps(kept, sort_keys=True, separators=(",", ":")))
    return _TAG, bytes(out.data)


def settings_of(contents: MonitorFile[Any]) -> Settings | None:
    """Gives None for a monitor that was exported before plausi kept them."""
    if (body := dict(contents.extra).get(_TAG)) is None:
        return None
    types = {name: kind for name, (_, kind) in FLAGS.items()} | _OTHERS
    try:
        budget = (data := Reader(body, _TAG)).number()
        settings = dict(json.loads(data.text())) | ({"budget": budget / 1024} if budget else {})
        if all(isinstance(value, types.get(name, object)) for name, value in settings.items()):
            return settings
    except (ValueError, TypeError, RecursionError):
        pass
    raise InputError("the monitor's record of its settings is damaged: export it again")


def with_settings(contents: MonitorFile[AnyRule], changes: Mapping[str, Any]) -> MonitorFile[AnyRule]:
    """A monitor that has no record gets none, since its other settings are not known."""
    if (settings := settings_of(contents)) is None:
        return contents
    return replace(contents, extra=tuple((dict(contents.extra) | dict([section_of(settings | dict(changes))])).items()))
