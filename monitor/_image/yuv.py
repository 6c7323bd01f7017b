"""The kernel that converts a part of a YUV frame to RGB.

It is BT.601 with levels from 16 to 235, in the 20-bit integer arithmetic that gives OpenCV's very pixels.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from .._format.contents import Pixels
from .._jit.compile import compiled
from .._jit.lanes import short_loops, vector
from .._jit.memory import ahead, start_of
from .weigh import words

# The words of a layout, in bytes: where Y, U and V begin, and how far apart their neighbours and their rows lie.
Y_AT, U_AT, V_AT, Y_STEP, STRIDE, HALF_HEIGHT = range(6)
_PIECE = 16  # pixels
_CHROMA = (0, 1673527), (-409993, -852492), (2116026, 0)  # the weights of U and V in red, green and blue

_SIGNATURE = types.void(
    types.Array(types.uint8, 1, "C", readonly=True), types.int64[::1], types.int64, types.int64, types.uint8[:, :, ::1]
)


@intrinsic(prefer_literal=True)
def _to_rgb(_: Any, y: Any, u: Any, v: Any, step: Any, count: Any, out: Any) -> Any:
    """Converts a constant even `count` of pixels, whose Ys lie a constant `step` apart. Each two share U and V."""
    apart, pixels = step.literal_value, count.literal_value
    sums = words(pixels)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def read(pointer: Any, places: list[int], zero: int) -> Any:
            run = builder.load(vector(builder, pointer, 0, places[-1] + 1), align=1)
            return builder.sub(builder.zext(builder.shuffle_vector(run, run, sums(places)), sums), sums(zero))

        def bounded(level: Any, beyond: str, limit: int) -> Any:
            return builder.select(builder.icmp_signed(beyond, level, sums(limit)), sums(limit), level)

        grey = bounded(read(values[0], [apart * x for x in range(pixels)], 16), "<", 0)
        luma = builder.add(builder.mul(grey, sums(1220542)), sums(2**19))
        cb, cr = (read(pointer, [apart * (x & ~1) for x in range(pixels)], 128) for pointer in values[1:3])
        planes = []
        for of_u, of_v in _CHROMA:
            total = builder.add(luma, builder.add(builder.mul(cb, sums(of_u)), builder.mul(cr, sums(of_v))))
            level = bounded(bounded(builder.ashr(total, sums(20)), "<", 0), ">", 255)
            planes.append(builder.trunc(level, words(pixels, 8)))
        both = words(2 * pixels)(list(range(2 * pixels)))
        halves = builder.shuffle_vector(*planes[:2], both), builder.shuffle_vector(planes[2], planes[2], both)
        order = words(3 * pixels)([channel * pixels + x for x in range(pixels) for channel in range(3)])
        builder.store(builder.shuffle_vector(*halves, order), vector(builder, values[5], 0, 3 * pixels), align=1)

    return types.void(y, u, v, step, count, out), generate


def convert(data: Pixels, described: NDArray[np.int64], top: int, left: int, out: Pixels) -> None:
    """Fills `out` from the pixels at `top` and `left`. It has an even width, and `left` is even."""
    short_loops()
    layout, (height, width, _) = start_of(described), out.shape
    step = layout[Y_STEP]
    for row in range(height):
        luma = ahead(start_of(data), (top + row) * layout[STRIDE] + left * step + layout[Y_AT])
        chroma = ahead(start_of(data), ((top + row) >> layout[HALF_HEIGHT]) * layout[STRIDE] + left * step)
        for first in range(0, width, _PIECE if width >= _PIECE else 2):
            x = width - _PIECE if first + _PIECE > width >= _PIECE else first  # the last piece overlaps
            y, u, v = (
                ahead(luma, step * x),
                ahead(chroma, step * x + layout[U_AT]),
                ahead(chroma, step * x + layout[V_AT]),
            )
            to = ahead(start_of(out), 3 * (row * width + x))
            if width < _PIECE and step == 1:
                _to_rgb(y, u, v, 1, 2, to)
            elif width < _PIECE:
                _to_rgb(y, u, v, 2, 2, to)
            elif step == 1:
                _to_rgb(y, u, v, 1, _PIECE, to)
            else:
                _to_rgb(y, u, v, 2, _PIECE, to)


def converter() -> Callable[[Pixels, NDArray[np.int64], int, int, Pixels], None]:
    kernel: Callable[..., None] = compiled(convert, _SIGNATURE)
    return kernel
