"""Compiles every variant of every kernel, so that no monitor has anything left to compile."""

from itertools import product
from pathlib import Path

from ._boxes import decoding, sampling
from ._boxes import rule as box_rule
from ._boxes.judge import compile_describers
from ._crops import adapted, fused, rule
from ._format.errors import InputError
from ._format.preprocessing import RESIZES
from ._image import kernel, levels, resizes, yuv
from ._jit import linear
from ._jit.compile import caches, compiled


def compile_all() -> list[Path]:
    """Returns the folders that hold the kernels. Raises InputError if one of them could not be kept."""
    compiled(rule.judge, rule.SIGNATURE)
    rule.binder()
    fused.fuser()
    adapted.adapted_scorer()
    for dtype in linear.NATIVE_TYPES:
        linear.reader(dtype)
    for dtype, outputs in product(linear.WEIGHT_TYPES, linear.WIDTHS):
        linear.applier(dtype, outputs)

    compiled(kernel.prepare, kernel.SIGNATURE)
    yuv.converter()
    levels.grey_steps(before=True)
    for resize in RESIZES:
        resizes.resize_fields(resize)
    for layout, bits in levels.LOOK_UPS:
        levels.look_up_step(layout, bits)

    compiled(box_rule.judge, box_rule.JUDGE)
    compile_describers()
    compiled(decoding.suppress, decoding.SUPPRESS)
    sampling.sampler()
    for dtype, planar in product(sampling.MAP_TYPES, (False, True)):
        sampling.averager(dtype, planar)
        sampling.summer(dtype, planar)

    if not all(cache.path for cache in caches):
        raise InputError("the compiled kernels cannot be kept: set NUMBA_CACHE_DIR to a folder that can be written")
    return sorted({cache.path.parent for cache in caches if cache.path})
