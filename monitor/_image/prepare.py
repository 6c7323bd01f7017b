"""Applies a monitor's preprocessing to crops, through the image kernel or the user's own function."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._format.codes import MAX_PIXELS
from .._format.contents import Pixels
from .._format.errors import InputError
from .._format.preprocessing import EQUALISE_ORDERS, Function, Preprocessing
from .._format.probe import probe_image
from .._format.tensor import Tensor
from .._jit.compile import compiled
from .._jit.memory import records
from . import kernel
from .levels import grey_steps, look_up_step, quickest
from .recipe import BLANK, NO_MEMORY, PLACEMENT, RECIPE
from .resizes import resize_fields

Fill = Callable[[Any], str | None]

_RESIZE_FIRST, _GREY_FIRST, _EQUALISE_FIRST = EQUALISE_ORDERS.values()
_NO_MEMORY = "there is no memory left to resize the {}"
_LONGEST = 2**31 - 1  # side of a resized crop, so that the kernel's products fit an int64
_OWN_PIXELS = 256 * 256  # A crop of up to so many is never shrunk for the user's function.


@dataclass(frozen=True)
class Unreadable:
    """Stands where an image could not be read or a crop could not be cut. It is judged as bad input."""

    problem: str


def _recipe(preprocessing: Preprocessing, frames_are_bgr: bool) -> tuple[NDArray[Any], ...]:
    """A RECIPE whose placement is that of a stretch, and then the arrays that it points to."""
    (channels, height, width), order = preprocessing.input.extent, preprocessing.equalise
    table, histogram = np.ascontiguousarray(preprocessing.table()), np.zeros(256, np.int64)
    swapped, gain = preprocessing.bgr != frames_are_bgr, 1 / preprocessing.divisor
    layout = "grey" if channels == 1 else quickest(preprocessing.input.layout, table, swapped, gain)
    fields = {
        **{"rows": height, "columns": width, "height": height, "width": width},
        **resize_fields(preprocessing.resize),
        **(grey_steps(before=order >= _GREY_FIRST) if channels == 1 else {}),
        "pad_value": preprocessing.geometry.pad_value,
        "red": 2 * frames_are_bgr,
        "table": table.ctypes.data,
        "swapped": swapped,
        "gain": gain,
        "look_up": look_up_step(layout, 8 * table.itemsize),
        "equalise_before": order == _EQUALISE_FIRST,
        "equalise_after": order in (_RESIZE_FIRST, _GREY_FIRST),
        "like_opencv": order != 0,
        "histogram": histogram.ctypes.data,
    }
    return records(RECIPE, fields), table, histogram


def filler(preprocessing: Preprocessing, target: NDArray[Any], frames_are_bgr: bool = False) -> Fill:
    """A function that writes a colour or grey crop into `target`, or else returns what is wrong with the crop."""
    return fillers(preprocessing, [target], frames_are_bgr)[0]


def fillers(
    preprocessing: Preprocessing, targets: Sequence[NDArray[Any]], frames_are_bgr: bool = False, noun: str = "crop"
) -> list[Fill]:
    """A `filler` for each target. They share their tables, so only one thread at a time may use them.

    `noun` is what their messages call an image.
    """
    input = preprocessing.input
    for target in targets:
        if (target.size, target.dtype.name) != (input.size, input.dtype) or not target.flags.c_contiguous:
            raise ValueError(f"the input buffer does not fit {input}")
    if function := preprocessing.function:
        return [_through_function(function, input, target.reshape(-1), frames_are_bgr, noun) for target in targets]
    require_function(preprocessing)
    fills = _through_kernel(preprocessing, targets, frames_are_bgr, noun)
    # numba looks into a kind of array when it first meets one, which takes milliseconds.
    block = np.zeros((2, 2, 3), np.uint8)
    for crop in (block, block[::-1], np.broadcast_to(block, block.shape), np.broadcast_to(block[0], block.shape)):
        fills[0](crop)
    return fills


def require_function(preprocessing: Preprocessing) -> None:
    if preprocessing.fingerprint and not preprocessing.function:
        raise InputError(
            "the monitor was exported with your own preprocessing: give that function again, "
            "as --preprocess FILE.py:FUNCTION or preprocess="
        )


def _through_kernel(
    preprocessing: Preprocessing, targets: Sequence[NDArray[Any]], frames_are_bgr: bool, noun: str
) -> list[Fill]:
    prepare, kept = compiled(kernel.prepare, kernel.SIGNATURE), _recipe(preprocessing, frames_are_bgr)
    geometry, recipe, placed = preprocessing.geometry, kept[0].ctypes.data, kept[0].view(np.int64)[: len(PLACEMENT)]
    cuts = geometry.fit == "crop" and geometry.cut_first
    places = geometry.fit != "stretch" and not cuts

    @lru_cache(1024)
    def placement(tall: int, wide: int) -> NDArray[np.int64]:
        return np.array(preprocessing.placement(tall, wide), np.int64).clip(-_LONGEST // 2, _LONGEST)

    def filler_of(target: NDArray[Any]) -> Fill:
        out = target.ctypes.data

        def fill(crop: Any) -> str | None:
            try:
                pixels = crop if crop.ndim == 3 and crop.shape[2] == 3 else _in_colour(crop)
                if places and pixels.size:
                    placed[:] = placement(*pixels.shape[:2])
                elif cuts:
                    pixels = pixels[preprocessing.middle(*pixels.shape[:2])]
                if not (outcome := prepare(pixels, recipe, out)):
                    return None
            except Exception:  # such as numba's, which has no signature for it
                outcome = BLANK
            return _what_is_wrong(crop, noun) or (_NO_MEMORY if outcome == NO_MEMORY else "the {} is blank").format(
                noun
            )

        fill.kept = target, kept  # type: ignore[attr-defined]  # the kernel has only their addresses
        return fill

    return list(map(filler_of, targets))


def is_blank(pixels: NDArray[Any]) -> bool:
    """Whether all pixels have one colour. Two corners or the middle row settle that for nearly every picture."""
    channels = pixels.size // (pixels.shape[0] * pixels.shape[1])
    if pixels.item(channels - 1) != pixels.item(-1):
        return False
    if pixels.strides[-1] < 0:  # a view with its channels exchanged is compared in the order of its memory
        pixels = pixels[..., ::-1]
    middle = pixels[len(pixels) // 2]
    # A comparison with a row is ten times as quick as one with a pixel.
    return bool((middle == middle[0]).all() and (pixels == middle).all())


def _in_colour(crop: Pixels) -> Pixels:
    """A grey crop as three equal channels. Raises for any other shape."""
    return np.broadcast_to(crop[..., None] if crop.ndim == 2 else crop, (*crop.shape[:2], 3))


def _through_function(function: Function, input: Tensor, out: NDArray[Any], frames_are_bgr: bool, noun: str) -> Fill:
    def fill(crop: Any) -> str | None:
        if problem := _what_is_wrong(crop, noun):
            return problem
        if is_blank(crop):
            return f"the {noun} is blank"
        out[:] = made_by(function, input, _in_colour(crop)[..., :: -1 if frames_are_bgr else 1])
        return None

    return fill


def made_by(function: Function, input: Tensor, crop: Pixels) -> NDArray[Any]:
    """The function gets a copy, so it can change neither the frame nor what the log keeps."""
    try:
        return as_input(input, function(crop.copy()))
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"your preprocessing fails on a {crop.shape[0]} x {crop.shape[1]} crop ({type(error).__name__}: {error}):"
            " it must take an H x W x 3 RGB uint8 array"
        ) from error


def as_input(input: Tensor, given: Any) -> NDArray[Any]:
    """One crop's input, with or without a batch axis, as flat raw values. Floats count as real values."""
    values = np.asarray(given)
    if [side for side in values.shape if side != 1] != [side for side in input.shape if side != 1]:
        raise InputError(f"your preprocessing gives the shape {values.shape}, and the model takes {input.shape}")
    if values.dtype == input.dtype:
        return values.ravel()
    if values.dtype.kind == "f" and np.isfinite(values).all():
        return input.encode(values.ravel())
    if values.dtype.kind not in "iu" or (values.astype(input.dtype) != values).any():
        raise InputError(f"your preprocessing gives {values.dtype} values that do not fit the model's {input.dtype}")
    return values.astype(input.dtype).ravel()


def prepared(preprocessing: Preprocessing, crop: Pixels) -> NDArray[Any]:
    """The input for one good RGB crop. For many crops, use `filler`."""
    target = np.zeros(preprocessing.input.shape, preprocessing.input.dtype)
    filler(preprocessing, target)(crop)
    return target


def probe_input(preprocessing: Preprocessing) -> NDArray[Any]:
    """The input whose outputs a monitor file records. It needs no function, and no geometry changes it."""
    return prepared(preprocessing.plain(), probe_image(*preprocessing.input.extent[1:]))


def resized(crop: Pixels, height: int, width: int, resize: str = "antialias") -> Pixels:
    out = np.empty((height, width, 3), np.uint8)
    recipe = _stretching(resize).copy()
    recipe[: len(PLACEMENT) + 2] = height, width, 0, 0, height, width
    outcome = compiled(kernel.prepare, kernel.SIGNATURE)(_in_colour(crop), recipe.ctypes.data, out.ctypes.data)
    if outcome == NO_MEMORY:
        raise MemoryError(_NO_MEMORY.format("crop"))
    if outcome:
        out[:] = crop[0, 0]
    return out


@lru_cache
def _stretching(resize: str) -> NDArray[np.int64]:
    return records(RECIPE, resize_fields(resize)).view(np.int64)


def shrunk(crop: Pixels, most: int) -> Pixels:
    """Shrinks a crop to at most about `most` pixels, in the same proportions."""
    tall, wide = crop.shape[:2]
    scale = math.sqrt(most / (tall * wide))
    return crop if scale >= 1 else resized(crop, max(round(tall * scale), 1), max(round(wide * scale), 1))


def resizer(preprocessing: Preprocessing) -> Callable[[Pixels], Pixels]:
    """A function that brings a crop to the scale at which the model sees it, so that it can be altered there.

    The result is still a crop: it is not padded, cut or equalised, and gives the same input as the original does.
    Unless the model stretches, it keeps the crop's proportions. What the user's function does is unknown, so for it
    only very large crops shrink.
    """
    _, height, width = preprocessing.input.extent

    def resize(crop: Pixels) -> Pixels:
        if not preprocessing.survives_resize(*crop.shape[:2]):
            return shrunk(crop, max(_OWN_PIXELS, 4 * height * width))
        rows, columns, _, _ = preprocessing.placement(*crop.shape[:2])
        return resized(crop, rows, columns, preprocessing.resize)

    return resize


def _what_is_wrong(crop: Any, noun: str) -> str | None:
    if isinstance(crop, Unreadable):
        return crop.problem
    if not isinstance(crop, np.ndarray):
        return f"the {noun} is a {type(crop).__name__}, not a NumPy array"
    if crop.dtype != np.uint8 or crop.ndim < 2 or crop.shape[2:] not in ((), (1,), (3,)):
        return f"the {noun} is {crop.dtype} of shape {crop.shape}, not H x W x 3 uint8, or H x W for grey"
    if crop.shape[0] * crop.shape[1] > MAX_PIXELS:
        return f"the {noun} has more than {MAX_PIXELS:,} pixels"
    return None if crop.size else f"the {noun} is empty"
