"""The struct that tells the image kernel and its steps what to make of a crop."""

from numba import types

from .._jit.memory import BYTES, INTEGERS, record

READY, BLANK, TOO_LARGE, NO_MEMORY = range(4)  # what the kernel and each step return

PLACEMENT = "rows", "columns", "top", "left"  # the resized crop's size, and its corner in the input
RECIPE = record(
    *PLACEMENT,
    *("height", "width"),  # of the input
    *("pad_value", "red"),  # `red` is that channel's place in the crop
    *("table", "swapped"),  # 3 x 256 input values, and whether the input's channels are in the other order
    *("before", "resize", "after", "look_up"),  # the steps, of which all but `resize` may be 0
    *("filter", "reach"),  # of an antialiasing resize: the step that weighs, and the radius in pixels
    *("equalise_before", "equalise_after", "like_opencv"),
    # The kernel fills in the rest for each crop. Its pixels lie at `crop`, and the steps between them are in bytes.
    *("tall", "wide", "row_step", "pixel_step", "channel_step"),
    *("first_row", "shown_rows", "first_column", "shown_columns"),  # the part of the resized crop inside the input
    crop=BYTES,
    gain=types.float64,
    histogram=INTEGERS,  # room for 256
)
STEP = types.float64(RECIPE, BYTES)
