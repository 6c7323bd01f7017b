"""The structs of the kernels' heavy steps: reading a tensor as pooled features, and applying a linear map."""

from itertools import product

from .steps import FLOATS, SHORTS, Step, Struct

LANES = 64  # the most that one operation reads or writes past the end of a row
NATIVE_TYPES = ("float32", "int8", "uint8")  # in the order of their codes
WEIGHT_TYPES = ("int8", "float32")
WIDTHS = (48, 64, 80)  # the lanes of a map's sums. A second pass for the last few outputs would double the time.
TERMS_AT_ONCE = 4  # of a pooling window

# The fields by which a struct tells which of the caller's arrays can be read where they lie. `format` is the letter of
# the buffer protocol for their type, and `raw` gets the address of their values.
BINDING = "raw", "format", "rank", "shape"
SOURCE = Struct(
    *BINDING,
    *("read", "count", "width", "terms"),
    *("buffer", "stride"),  # where the plan's own rows lie, and the bytes from one to the next
    *("everywhere", "places"),  # room for the pooled values at so many places, or 0 to pool only at the corners
    corners=SHORTS,
    window=SHORTS,
    scale="float32",
    zero="float32",
)
LINEAR = Struct("apply", "weights", "inputs", "outputs", scale=FLOATS, bias=FLOATS)

READ = Step(__package__, "linear.reader", product(NATIVE_TYPES))
APPLY = Step(__package__, "linear.applier", product(WEIGHT_TYPES, WIDTHS))


def applier(dtype: str, outputs: int) -> int:
    return APPLY.address(dtype, next((width for width in WIDTHS if outputs <= width), LANES))
