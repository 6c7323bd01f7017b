"""What the caller may ask of an export."""

import math
import os
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any, cast

import numpy as np

from ..data._annotations.annotated import Annotated
from ..data._datasets.dataset import Data, Dataset, list_data
from ..data._datasets.listing import searched_part
from ..data._messages import warn
from ..data._recordings.opening import is_bag
from ..data._splits import Purpose
from ..data._table import fold
from ..monitor._format.errors import InputError
from ..monitor._format.preprocessing import (
    ALIGNMENTS,
    EQUALISE_ORDERS,
    FITS,
    LEAST_SHARE,
    RESIZES,
    ROUNDINGS,
    Geometry,
    Triple,
)
from ..monitor._task import Decoder
from ._calibration.request import Request
from ._match import Match, flag, read_match
from ._preprocessing.conventions import CLASS_ORDERS, SCALINGS, Overrides, scaling_from

Numbers = float | Sequence[float]
WEIGHTS = ("int8", "float32")
CHANNELS = ("rgb", "bgr")
_FIT_OF = {
    "crop_share": "crop",
    "cut_first": "crop",
    "align": "letterbox",
    "rounding": "letterbox",
    "pad_value": "letterbox",
}


@dataclass(frozen=True)
class Options:
    score: str = "fused"
    calibration: Data | None = None
    request: Request = field(default_factory=Request)
    taps: Sequence[str] = ()
    overrides: Overrides = field(default_factory=Overrides)
    size: tuple[int, int] | None = None
    track_pattern: str | None = None
    int8: bool = True
    head: str | None = None
    budget: int | None = None
    """The most bytes that the file may take."""
    match: Match = ()
    confidence: float | None = None
    nms_iou: float | None = None
    geometry: bool = True
    decode: Decoder | None = None
    topic: str | None = None
    extra: tuple[tuple[bytes, bytes], ...] = ()
    """Optional sections for the file, which count towards the budget."""
    needs_marks: bool = False
    """Whether the monitor of --like has learned from a field."""
    inherited: Collection[str] = ()
    """The keywords that come from an earlier monitor's record. They hold only for data that they suit."""

    def topic_for(self, sources: Sequence[Path]) -> str | None:
        if self.topic and "topic" in self.inherited and not any(map(is_bag, sources)):
            warn(f"the earlier monitor's --topic {self.topic} is not used, since the data has no bag")
            return None
        return self.topic

    def pattern_for(self, *sources: Data, purpose: Purpose = "fit") -> str | None:
        """Gives the --track-pattern for sources that are read together."""
        if (pattern := self.track_pattern) and "track_pattern" in self.inherited:
            for source in sources:
                if _suits_no_file(pattern, source, purpose):
                    where = source if isinstance(source, str | os.PathLike) else "arrays"
                    warn(
                        f"the earlier monitor's --track-pattern {shlex.quote(pattern)} is not used, since it finds no "
                        f"track in {where}"
                    )
                    return None
        return pattern

    def match_for(self, labels: Collection[str]) -> Match:
        """Gives the --match for data that has only these labels."""
        if "match" not in self.inherited:
            return self.match
        stated = read_match(self.match)
        for label in sorted(stated.keys() - set(map(fold, labels))):
            unused = flag(label, ",".join(stated.pop(label)))
            warn(f"the earlier monitor's {unused} is not used, since the data has no such label")
        return stated

    def require_marks(self, has_marks: bool) -> None:
        if self.needs_marks and not has_marks:
            raise InputError("the earlier monitor learned from marks, which would be lost: add their data set to DATA")


def _suits_no_file(pattern: str, source: Data, purpose: Purpose) -> bool:
    """A pattern that misses only some files still holds, so that the reader names the stray one."""
    try:
        listed, expression = list_data(source, purpose), re.compile(pattern)
    except (InputError, re.error):  # footage, which needs no pattern, or a fault that the reader will name
        return False
    if isinstance(listed, Dataset):  # arrays
        return True
    files = [frame.file for frame in listed.frames] if isinstance(listed, Annotated) else listed.images.files
    return not any(expression.search(searched_part(file, pattern)) for file in files)


def as_sources(given: Data | Sequence[Data]) -> list[Data]:
    return list(given) if isinstance(given, list | tuple) else [cast(Data, given)]


def one_of(name: str, given: object, choices: Collection[str]) -> str:
    if str(given).lower() not in choices:
        raise InputError(f"{name} is {given!r}: give one of {', '.join(choices)}")
    return str(given).lower()


def _as_triple(name: str, given: Numbers) -> Triple:
    try:
        red, green, blue = np.broadcast_to(np.ravel(np.asarray(given, float)), 3).tolist()
    except (TypeError, ValueError):
        red = green = blue = math.nan
    if not math.isfinite(red + green + blue):
        raise InputError(f"{name} is {given!r}: give one number, or three for red, green and blue")
    return red, green, blue


def as_size(given: int | tuple[int, int] | str) -> tuple[int, int]:
    sides = given.lower().split("x") if isinstance(given, str) else [str(side) for side in np.ravel(given)]
    if len(sides) not in (1, 2) or not all(side.strip().isdecimal() and int(side) for side in sides):
        raise InputError(f"size is {given!r}: give a height and a width of 1 or more")
    return int(sides[0]), int(sides[-1])


def budget_bytes(kib: float | None) -> int | None:
    if kib is not None and not (isinstance(kib, Real) and 1 <= float(kib) < math.inf):
        raise InputError(f"budget is {kib!r}: give the monitor's largest size in KiB, such as 64")
    return None if kib is None else int(kib * 1024)


def _chosen(name: str, given: object, choices: Collection[str]) -> str | None:
    """Takes the American spelling too."""
    return None if given is None else one_of(name, str(given).lower().replace("center", "centre"), choices)


def _geometry_from(flags: Mapping[str, Any]) -> tuple[tuple[str, Any], ...]:
    """A flag that belongs to one fit implies it."""
    fields = {name: flags[name] for name in _FIT_OF if flags[name] is not None}
    for name, choices in ("align", ALIGNMENTS), ("rounding", ROUNDINGS):
        if name in fields:
            fields[name] = _chosen(name, fields[name], choices)
    if not (isinstance(share := fields.get("crop_share", 1), Real) and LEAST_SHARE <= float(share) <= 1):
        raise InputError(f"crop_share is {share!r}: give a number from {LEAST_SHARE} to 1, such as 0.875")
    if fields.get("pad_value", 0) not in range(256):
        raise InputError(f"pad_value is {fields['pad_value']!r}: give a grey level from 0 to 255")
    fit = _chosen("fit", flags["fit"], FITS)
    for name in fields:
        if (fit := fit or _FIT_OF[name]) != _FIT_OF[name]:
            raise InputError(f"--{name.replace('_', '-')} is for --fit {_FIT_OF[name]}, not {fit}: leave one out")
    plain = {name: type(Geometry._field_defaults[name])(value) for name, value in fields.items()}
    return (("fit", fit), *plain.items()) if fit else ()


def overrides_from(flags: Mapping[str, Any]) -> Overrides:
    """From the flags or keywords that say what the model expects. Each is None where it is not given."""
    mean, std = (None if flags[name] is None else _as_triple(name, flags[name]) for name in ("mean", "std"))
    order = _chosen("equalise_order", flags["equalise_order"], EQUALISE_ORDERS)
    equalise = True if order and flags["equalise"] is None else flags["equalise"]
    fixed = Overrides(
        _chosen("channels", flags["channels"], CHANNELS),
        scaling_from(_chosen("scale", flags["scale"], SCALINGS), mean, std),
        _chosen("class_order", flags["class_order"], CLASS_ORDERS),
        _chosen("resize", flags["resize"], RESIZES),
        _geometry_from(flags),
        None if equalise is None else bool(equalise),
        EQUALISE_ORDERS.get(order or ""),
    )
    if (function := flags["preprocess"]) is None:
        return fixed
    if not callable(function):
        raise InputError(f"preprocess is {function!r}: give a function from an RGB crop to the model's input")
    if fixed != Overrides(class_order=fixed.class_order):
        raise InputError(
            "--preprocess does all the preprocessing: leave out the flags for scale, channels and geometry"
        )
    return fixed._replace(function=function)
