"""Applies a monitor's preprocessing to crops, through the image kernel or the user's own function."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._format.codes import MAX_PIXELS
from .._format.contents import Pixels
from .._format.errors import InputError
from .._format.preprocessing import EQUALISE_ORDERS, Function, Preprocessing
from .._format.probe import probe_image
from .._format.tensor import Tensor
from . import steps
from .steps import NO_MEMORY, RECIPE

Fill = Callable[[Any], str | None]
BatchFill = Callable[[Sequence[Any]], dict[int, str] | None]

_RESIZE_FIRST, _GREY_FIRST, _EQUALISE_FIRST = EQUALISE_ORDERS.values()
_NO_MEMORY = "there is no memory left to resize the {}"
_LONGEST = 2**31 - 1  # side of a resized crop, so that the kernel's products fit an int64
_OWN_PIXELS = 256 * 256  # A crop of up to so many is never shrunk for the user's function.


@dataclass(frozen=True)
class Unreadable:
    """Stands where an image could not be read or a crop could not be cut. It is judged as bad input."""

    problem: str


def _resize_fields(resize: str) -> dict[str, int]:
    if resize in ("nearest", "linear"):
        return {"resize": (steps.NEAREST if resize == "nearest" else steps.LINEAR).address()}
    reach = 2 if resize == "cubic" else 1
    return {"resize": steps.ANTIALIAS.address(), "filter": steps.FILTER.address(resize), "reach": reach}


def _quickest(layout: str, table: NDArray[Any], swapped: bool, gain: float) -> str:
    """The kind of look-up that gives exactly the table's values in this layout."""
    if layout == "chw" and table.dtype == np.float32 and (table == np.float32(np.arange(256) * gain)).all():
        return "scaled"
    if layout == "hwc" and table.itemsize == 1 and not swapped:
        shifts = table.view(np.uint8) - np.arange(256, dtype=np.uint8)
        return "shifted" if (shifts == shifts[0, 0]).all() else layout
    return layout


def _level_fields(preprocessing: Preprocessing, table: NDArray[Any], frames_are_bgr: bool) -> dict[str, Any]:
    """The fields of a RECIPE that turn pixels into input values."""
    is_grey, order = preprocessing.input.extent[0] == 1, preprocessing.equalise
    swapped, gain = preprocessing.bgr != frames_are_bgr, 1 / preprocessing.divisor
    layout = "grey" if is_grey else _quickest(preprocessing.input.layout, table, swapped, gain)
    return {
        "before": steps.GREY_BEFORE.address() if is_grey and order >= _GREY_FIRST else 0,
        "after": steps.GREY_AFTER.address() if is_grey else 0,
        "look_up": steps.LOOK_UP.address(layout, 8 * table.itemsize),
        "pad_value": preprocessing.geometry.pad_value,
        "red": 2 * frames_are_bgr,
        "table": table.ctypes.data,
        "swapped": swapped,
        "gain": gain,
        "equalise_before": order == _EQUALISE_FIRST,
        "equalise_after": order in (_RESIZE_FIRST, _GREY_FIRST),
        "like_opencv": order != 0,
    }


def filler(preprocessing: Preprocessing, target: NDArray[Any], frames_are_bgr: bool = False) -> Fill:
    """A function that writes a colour or grey crop into `target`, or else returns what is wrong with the crop."""
    fill = batch_filler(preprocessing, target[None], frames_are_bgr)
    return lambda crop: problems[0] if (problems := fill((crop,))) else None


def batch_filler(
    preprocessing: Preprocessing, inputs: NDArray[Any], frames_are_bgr: bool = False, noun: str = "crop"
) -> BatchFill:
    """A function that writes crops into the first rows of `inputs`. It returns what is wrong with any, by row.

    Only one thread at a time may use it. `noun` is what its messages call an image.
    """
    input = preprocessing.input
    if (inputs[0].size, inputs.dtype.name) != (input.size, input.dtype) or not inputs.flags.c_contiguous:
        raise ValueError(f"the input buffer does not fit {input}")
    if function := preprocessing.function:
        return _through_function(function, input, inputs.reshape(len(inputs), -1), frames_are_bgr, noun)
    require_function(preprocessing)
    return _through_kernel(preprocessing, inputs, frames_are_bgr, noun)


def require_function(preprocessing: Preprocessing) -> None:
    if preprocessing.fingerprint and not preprocessing.function:
        raise InputError(
            "the monitor was exported with your own preprocessing: give that function again, "
            "as --preprocess FILE.py:FUNCTION or preprocess="
        )


def _through_kernel(preprocessing: Preprocessing, inputs: NDArray[Any], frames_are_bgr: bool, noun: str) -> BatchFill:
    (_, height, width), geometry = preprocessing.input.extent, preprocessing.geometry
    table, histogram = np.ascontiguousarray(preprocessing.table()), np.zeros(256, np.int64)
    placements, outcomes = np.tile([height, width, 0, 0], (len(inputs), 1)), np.zeros(len(inputs), np.int64)
    fields = {
        **{"height": height, "width": width, "array_type": id(np.ndarray)},
        **{"inputs": inputs.ctypes.data, "input_bytes": inputs[0].nbytes, "batch": len(inputs)},
        **{"histogram": histogram.ctypes.data, "placements": placements.ctypes.data, "outcomes": outcomes.ctypes.data},
        **_resize_fields(preprocessing.resize),
        **_level_fields(preprocessing, table, frames_are_bgr),
    }
    recipe, stretches = RECIPE.array(fields), geometry.fit == "stretch"
    prepare, address = steps.PREPARE.function, recipe.ctypes.data

    @lru_cache(1024)
    def placement(tall: int, wide: int) -> NDArray[np.int64]:
        return np.array(preprocessing.placement(tall, wide), np.int64).clip(-_LONGEST // 2, _LONGEST)

    def placed(row: int, crop: Any) -> Any:
        """Gives what the kernel is to see of a crop, and tells it where that goes."""
        if not (isinstance(crop, np.ndarray) and crop.ndim > 1 and crop.size):
            return crop
        if geometry.fit == "crop" and geometry.cut_first:
            return crop[preprocessing.middle(*crop.shape[:2])]
        placements[row] = placement(*crop.shape[:2])
        return crop

    def problem(crop: Any, outcome: int) -> str:
        return _what_is_wrong(crop, noun) or (_NO_MEMORY if outcome == NO_MEMORY else "the {} is blank").format(noun)

    def fill(crops: Sequence[Any]) -> dict[int, str] | None:
        if not prepare(address, crops if stretches else list(starmap(placed, enumerate(crops)))):
            return None
        return {row: problem(crop, outcomes[row]) for row, crop in enumerate(crops) if outcomes[row]}

    fill.kept = inputs, recipe, table, histogram  # type: ignore[attr-defined]  # the kernel has only their addresses
    return fill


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


def _through_function(
    function: Function, input: Tensor, rows: NDArray[Any], frames_are_bgr: bool, noun: str
) -> BatchFill:
    def fill(crops: Sequence[Any]) -> dict[int, str] | None:
        problems = {}
        for row, crop in enumerate(crops):
            if problem := _what_is_wrong(crop, noun) or (is_blank(crop) and f"the {noun} is blank"):
                problems[row] = problem
            else:
                rows[row] = made_by(function, input, _in_colour(crop)[..., :: -1 if frames_are_bgr else 1])
        return problems or None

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
    out, words = np.empty((height, width, 3), np.uint8), np.array([height, width, 0, 0, 0], np.int64)
    recipe, at = _stretching(resize).copy(), words.ctypes.data
    recipe["height"], recipe["width"] = height, width
    recipe["inputs"], recipe["placements"], recipe["outcomes"] = out.ctypes.data, at, at + words[:-1].nbytes
    if steps.PREPARE.function(recipe.ctypes.data, (crop,)):
        if words[-1] == NO_MEMORY:
            raise MemoryError(_NO_MEMORY.format("crop"))
        if problem := _what_is_wrong(crop, "crop"):
            raise ValueError(problem)
        out[:] = crop[0, 0]
    return out


@lru_cache
def _stretching(resize: str) -> NDArray[Any]:
    return RECIPE.array({"batch": 1, "array_type": id(np.ndarray), **_resize_fields(resize)})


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
