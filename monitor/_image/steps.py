"""What Python shares with the image kernel: the recipe that says what to make of a crop, and the names of the steps."""

from itertools import product

from .._jit.steps import BYTES, INTEGERS, Step, Struct

READY, BLANK, UNREADABLE, NO_MEMORY = range(4)  # what the kernel and each step return

PLACEMENT = "rows", "columns", "top", "left"  # the resized crop's size, and its corner in the input
RECIPE = Struct(
    *("height", "width"),  # of the input
    *("inputs", "input_bytes", "batch"),  # where the model's inputs lie, the size of each, and their number
    *("pad_value", "red"),  # `red` is that channel's place in the crop
    *("table", "swapped"),  # 3 x 256 input values, and whether the input's channels are in the other order
    *("before", "resize", "after", "look_up"),  # the steps, of which all but `resize` may be 0
    *("filter", "reach"),  # of an antialiasing resize: the step that weighs, and the radius in pixels
    *("equalise_before", "equalise_after", "like_opencv"),
    "array_type",
    # The kernel fills in the rest for each crop. Its pixels lie at `crop`, and the steps between them are in bytes.
    *PLACEMENT,
    *("tall", "wide", "row_step", "pixel_step", "channel_step"),
    *("first_row", "shown_rows", "first_column", "shown_columns"),  # the part of the resized crop inside the input
    crop=BYTES,
    gain="float64",
    histogram=INTEGERS,  # room for 256
    placements=INTEGERS,  # a PLACEMENT for each input
    outcomes=INTEGERS,  # one for each input
)
YUV = Struct(  # a frame's layout, in bytes
    *("y_at", "u_at", "v_at", "y_step", "pair_step", "stride", "chroma_stride"),
    "half_height",  # whether two rows share their colour
    # The level of black, and the weights out of 2**20.
    **dict.fromkeys(("black", "gain", "red_v", "green_u", "green_v", "blue_u"), "int32"),
)

PREPARE = Step(__package__, "prepare.prepare")
NEAREST, LINEAR, ANTIALIAS = (Step(__package__, f"resizes.{name}") for name in ("nearest", "linear", "antialias"))
FILTER = Step(__package__, "resizes.filter_of", product(("antialias", "cubic")))
GREY_BEFORE, GREY_AFTER = Step(__package__, "levels.grey_before"), Step(__package__, "levels.grey_after")
# For each layout of an input, with the bits of a value. The last two need no table, and so run on vectors: "shifted" is
# hwc that adds one number to each byte, and "scaled" is chw that multiplies each level by one number.
LOOK_UP = Step(
    __package__, "levels.look_up", [*product(("grey", "chw", "hwc"), (8, 16, 32, 64)), ("shifted", 8), ("scaled", 32)]
)
CONVERT = Step(__package__, "yuv.convert")
