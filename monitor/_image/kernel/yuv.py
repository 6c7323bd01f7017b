"""The kernel that converts a part of a YUV frame to RGB, in the 20-bit integer arithmetic of OpenCV."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..._jit.kernel.compile import part
from ..._jit.kernel.lanes import short_loops, spread, vector, words
from ..._jit.kernel.memory import address_of, ahead, at
from ..._jit.kernel.python import entry
from ..._jit.steps import BYTES
from ..steps import YUV

_PIECE = 16  # pixels


@intrinsic(prefer_literal=True)
def _to_rgb(_: Any, planes: Any, weights: Any, pair_step: Any, count: Any, out: Any) -> Any:
    """Converts a constant even `count` of pixels. Each two share U and V, which lie a constant `pair_step` apart."""
    apart, pixels = pair_step.literal_value, count.literal_value
    sums = words(pixels)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def read(pointer: Any, places: list[int], zero: Any) -> Any:
            run = builder.load(vector(builder, pointer, 0, words(places[-1] + 1, 8)), align=1)
            return builder.sub(builder.zext(builder.shuffle_vector(run, run, sums(places)), sums), zero)

        def bounded(level: Any, beyond: str, limit: int) -> Any:
            return builder.select(builder.icmp_signed(beyond, level, sums(limit)), sums(limit), level)

        y, u, v = cgutils.unpack_tuple(builder, values[0])
        black, gain, red_v, green_u, green_v, blue_u = (
            spread(builder, weight, pixels) for weight in cgutils.unpack_tuple(builder, values[1])
        )
        grey = bounded(read(y, [(2 if apart == 4 else 1) * x for x in range(pixels)], black), "<", 0)
        luma = builder.add(builder.mul(grey, gain), sums(2**19))
        cb, cr = (read(pointer, [apart * (x // 2) for x in range(pixels)], sums(128)) for pointer in (u, v))
        green = builder.add(builder.mul(cb, green_u), builder.mul(cr, green_v))
        channels = []
        for chroma in builder.mul(cr, red_v), green, builder.mul(cb, blue_u):
            level = bounded(bounded(builder.ashr(builder.add(luma, chroma), sums(20)), "<", 0), ">", 255)
            channels.append(builder.trunc(level, words(pixels, 8)))
        both = words(2 * pixels)(list(range(2 * pixels)))
        halves = builder.shuffle_vector(*channels[:2], both), builder.shuffle_vector(channels[2], channels[2], both)
        order = words(3 * pixels)([channel * pixels + x for x in range(pixels) for channel in range(3)])
        target = vector(builder, values[4], 0, words(3 * pixels, 8))
        builder.store(builder.shuffle_vector(*halves, order), target, align=1)

    return types.void(planes, weights, pair_step, count, out), generate


def _converter(count: int) -> Any:
    @part
    def convert_piece(layout: Any, luma: Any, chroma: Any, x: int, out: Any) -> None:
        step, pair = layout.pair_step, ahead(chroma, layout.pair_step * (x >> 1))
        planes = ahead(luma, layout.y_step * x), ahead(pair, layout.u_at), ahead(pair, layout.v_at)
        weights = layout.black, layout.gain, layout.red_v, layout.green_u, layout.green_v, layout.blue_u
        if step == 1:
            _to_rgb(planes, weights, 1, count, out)
        elif step == 2:
            _to_rgb(planes, weights, 2, count, out)
        else:
            _to_rgb(planes, weights, 4, count, out)

    return convert_piece


_convert_pair, _convert_piece = _converter(2), _converter(_PIECE)


@entry("int64", BYTES, BYTES, "int64", "int64", "int64", "int64", BYTES)
def convert(data: Any, described: Any, top: int, left: int, height: int, width: int, out: Any) -> int:
    """Fills `out` from the pixels at `top` and `left` of a frame, `described` by a YUV. `left` and `width` are even."""
    short_loops()
    layout = at(YUV, address_of(described), 0)
    for row in range(height):
        luma = ahead(data, (top + row) * layout.stride + layout.y_at)
        chroma, line = ahead(data, ((top + row) >> layout.half_height) * layout.chroma_stride), 3 * row * width
        if width < _PIECE:
            for x in range(0, width, 2):
                _convert_pair(layout, luma, chroma, left + x, ahead(out, line + 3 * x))
        else:
            for first in range(0, width, _PIECE):
                x = min(first, width - _PIECE)  # the last piece overlaps
                _convert_piece(layout, luma, chroma, left + x, ahead(out, line + 3 * x))
    return 0
