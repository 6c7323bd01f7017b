"""The usual ways to prepare a model's input and to order its classes, and those that the user has fixed."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ...monitor._format.contents import Indices, Pixels
from ...monitor._format.errors import InputError
from ...monitor._format.knowledge import Knowledge
from ...monitor._format.preprocessing import (
    EQUALISE_ORDERS,
    ROUNDINGS,
    Function,
    Geometry,
    Preprocessing,
    Triple,
    equalise_facts,
    equalise_in_words,
)
from ...monitor._format.tensor import Tensor
from ...monitor._image.function import of_function

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Scaling(NamedTuple):
    name: str
    divisor: float
    mean: Triple = (0.0, 0.0, 0.0)  # red, green, blue
    deviation: Triple = (1.0, 1.0, 1.0)


# Here and below the most usual comes first, since a tie goes to the earlier one.
SCALINGS = {
    scaling.name: scaling
    for scaling in (
        Scaling("0-1", 255),
        Scaling("0-255", 1),
        Scaling("signed", 127.5, (1, 1, 1)),
        Scaling("imagenet", 255, *_IMAGENET),
        Scaling("centred", 255, (0.5, 0.5, 0.5)),
        Scaling("caffe", 1, (123.68, 116.779, 103.939)),
        Scaling("int8", 1, (128, 128, 128)),
    )
}
CLASS_ORDERS = ("id", "text", "name")
GEOMETRIES = (
    Geometry(),
    Geometry("crop"),
    Geometry("crop", 0.875),
    Geometry("letterbox", pad_value=114),
    Geometry("letterbox"),
    Geometry("letterbox", align="top-left", rounding="down"),
    Geometry("letterbox", align="top-left", rounding="down", pad_value=114),
)
_AUTOWARE = Geometry("letterbox", align="top-left", rounding="float32")
_RARER_SHARES = (0.95, 224 / 232, 0.9, 0.8)
_RARER_PAD_VALUES = (128, 255)
MOST_DIFFERING = 0.01  # of the predictions, between the chosen convention and one that the data does not rule out
_NAMED = 8  # conventions in a refusal


def scaling_from(name: str | None, mean: Triple | None, deviation: Triple | None) -> Scaling | None:
    """What --scale, --mean and --std ask for."""
    if mean is None and deviation is None:
        return SCALINGS[name] if name else None
    if name not in (None, "0-1", "0-255"):
        raise InputError(f"--scale {name} has its own mean and deviation: use 0-1 or 0-255 with --mean and --std")
    if deviation and min(deviation) <= 0:
        raise InputError("--std must be above 0")
    base = SCALINGS[name or "0-1"]
    return Scaling(f"{base.name} with your mean and std", base.divisor, mean or base.mean, deviation or base.deviation)


class Convention(NamedTuple):
    channels: str
    scaling: Scaling
    class_order: str
    resize: str
    geometry: Geometry = Geometry()
    equalise: int = 0

    def __str__(self) -> str:
        steps = [self.channels, f"scale {self.scaling.name}", f"classes by {self.class_order}", f"{self.resize} resize"]
        return ", ".join([*steps, str(self.geometry), *equalise_in_words(self.equalise)])

    def preprocessing(self, input: Tensor) -> Preprocessing:
        _, divisor, mean, deviation = self.scaling
        if bgr := self.channels == "bgr":
            mean, deviation = mean[::-1], deviation[::-1]
        geometry = self.geometry._replace(crop_share=float(np.float32(self.geometry.crop_share)))  # as a file holds it
        return Preprocessing(input, self.resize, bgr, divisor, mean, deviation, geometry, self.equalise)

    def flags(self) -> str:
        """Those of `plausi export` that fix every step from the image to the input."""
        settings: dict[str, Any] = {} if self.channels == "grey" else {"channels": self.channels}
        settings |= {"scale": self.scaling.name, "resize": self.resize, **self.geometry.facts()}
        if self.channels == "grey":
            settings |= equalise_facts(self.equalise)
        numbers = []
        if self.scaling.name not in SCALINGS:
            settings["scale"] = "0-1" if self.scaling.divisor == 255 else "0-255"
            # Without the equals sign, a negative mean would be read as a flag.
            numbers = ["--mean={},{},{}".format(*self.scaling.mean), "--std={},{},{}".format(*self.scaling.deviation)]
        named = {name.replace("_", "-"): value for name, value in settings.items()}
        flags = [
            f"--{'' if value else 'no-'}{name}" if isinstance(value, bool) else f"--{name} {value}"
            for name, value in named.items()
        ]
        return " ".join(flags + numbers)

    def usual_resize(self) -> str:
        """That of the library in which such a pipeline is mostly written: OpenCV, or else Pillow."""
        return "linear" if self.geometry.fit == "letterbox" or self.geometry.cut_first or self.equalise else "antialias"

    def rarity(self) -> float:
        """How much evidence it takes to prefer this to the most usual one."""
        geometry = self.geometry
        steps = (
            (self.channels == "bgr") + (self.scaling.name != "0-1") + (self.class_order != "id") + bool(self.equalise)
        )
        steps += (geometry.fit != "stretch") + (geometry.crop_share < 1)
        # A detail changes little, so chance favours a wrong one more easily.
        details = (geometry not in GEOMETRIES) + (self.resize != self.usual_resize())
        # OpenCV's stretch and Autoware's rounding are as common as the usual ones, and lose only a tie.
        common = geometry == _AUTOWARE or (geometry.fit == "stretch" and self.resize == "linear" and not self.equalise)
        return 0.3 * steps + 0.6 * (details - 0.98 * common) + 0.05 * (self.equalise > 1)

    def variants(self) -> list["Convention"]:
        """Those that differ from it in a detail of the resize, the geometry or the order of the steps."""
        geometry, changes = self.geometry, list[dict[str, Any]]()
        if geometry.fit == "letterbox":
            changes += [{"rounding": name} for name in ROUNDINGS] + [{"pad_value": v} for v in _RARER_PAD_VALUES]
        if geometry.fit == "crop":
            changes += [{"crop_share": share} for share in _RARER_SHARES]
        found = [self._replace(resize=resize) for resize in ("antialias", "linear", "cubic", "nearest")]
        found += [self._replace(geometry=geometry._replace(**change)) for change in changes]
        # On square images a letterbox is a stretch, and may lead only because it came with the right filter.
        found += [self._replace(geometry=Geometry())] if geometry.fit == "letterbox" else []
        found += [self._replace(equalise=order) for order in EQUALISE_ORDERS.values() if self.equalise]
        if geometry.fit == "crop":
            found += [
                self._replace(resize=r, geometry=geometry._replace(cut_first=True)) for r in ("linear", "antialias")
            ]
        return found


class Overrides(NamedTuple):
    """What the user has fixed with flags."""

    channels: str | None = None
    scaling: Scaling | None = None
    class_order: str | None = None
    resize: str | None = None
    geometry: tuple[tuple[str, Any], ...] = ()
    """Fields of a `Geometry` with their values, among them its fit."""
    equalise: bool | None = None
    equalise_order: int | None = None
    function: Function | None = None

    def start(self, input: Tensor) -> Preprocessing:
        """The user's own preprocessing, or a plain one. Raises InputError if the flags do not suit the input."""
        if input.extent[0] == 1 and self.channels:
            raise InputError("the model takes grey images: leave out --channels")
        if input.extent[0] == 3 and self.equalise:
            raise InputError("--equalise is for grey models: for colour, give your own function with --preprocess")
        return of_function(input, self.function) if self.function else Preprocessing(input)

    def imposed_on(self, convention: Convention) -> Convention:
        fields = dict(self.geometry)
        if fields.get("fit", convention.geometry.fit) != convention.geometry.fit:
            convention = convention._replace(geometry=next(g for g in GEOMETRIES if g.fit == fields["fit"]))
        if fields.get("align", convention.geometry.align) != convention.geometry.align:
            fields.setdefault("rounding", next(g.rounding for g in GEOMETRIES if g.align == fields["align"]))
        given = {name: getattr(self, name) for name in Convention._fields if name != "geometry"}
        if self.equalise:
            given["equalise"] = self.equalise_order or convention.equalise or 1
        given = {name: value for name, value in given.items() if value is not None}
        return convention._replace(geometry=convention.geometry._replace(**fields), **given)

    def allowed(self, conventions: Iterable[Convention]) -> list[Convention]:
        """`conventions` with the flags imposed, each with the usual resize of what it has become."""
        imposed = (self.imposed_on(convention) for convention in conventions)
        return list(dict.fromkeys(c._replace(resize=self.resize or c.usual_resize()) for c in imposed))


def undecided(choices: Sequence[str], other_way: str = "") -> InputError:
    """Each of the `choices` is the flags of a convention, with a remark in brackets."""
    more = f"; or one of {len(choices) - _NAMED:,} more" if len(choices) > _NAMED else ""
    return InputError(
        f"the data cannot tell which preprocessing the model needs, and more than {MOST_DIFFERING:.0%} of the "
        f"predictions depend on it. {other_way}Look at your node, and add the flags of what it does: "
        f"{'; or '.join(choices[:_NAMED])}{more}"
    )


def class_order(name: str, knowledge: Knowledge) -> Indices:
    """The knowledge base's row for each output of the model."""
    keys: Sequence[int] | Sequence[str] = (
        knowledge.ids if name == "id" else list(map(str, knowledge.ids)) if name == "text" else knowledge.names
    )
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), np.int64)


def distinct_orders(knowledge: Knowledge) -> list[str]:
    orders = {class_order(name, knowledge).tobytes(): name for name in reversed(CLASS_ORDERS)}
    return [name for name in CLASS_ORDERS if name in orders.values()]


def geometries_for(input: Tensor, images: Sequence[Pixels]) -> Sequence[Geometry]:
    """Crops in the input's own proportions say nothing about geometry."""
    _, height, width = input.extent
    skews = np.abs(np.log([len(image) * width / (image.shape[1] * height) for image in images]))
    return GEOMETRIES if np.sum(skews > 0.05) > 0.05 * len(images) else GEOMETRIES[:1]


def usual_conventions(input: Tensor, orders: Sequence[str], geometries: Sequence[Geometry]) -> list[Convention]:
    colours = [("rgb", False), ("bgr", False)] if input.extent[0] == 3 else [("grey", False), ("grey", True)]
    return Overrides().allowed(
        Convention(channels, scaling, order, "", geometry, equalise)
        for geometry, scaling, (channels, equalise), order in product(geometries, SCALINGS.values(), colours, orders)
    )
