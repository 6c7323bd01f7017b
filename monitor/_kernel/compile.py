"""Compiles a kernel for one fixed signature, through a disk cache that may be missing, read-only or damaged."""

import hashlib
import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Plain `fastmath=True` would remove every test for NaN and infinity.
_OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


def part(function: Function) -> Function:
    """Marks a function that only kernels call. Inlined, it costs no call and no counting of references."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(**_OPTIONS, **options)(function))


def _fingerprint(cached: list[Path]) -> bytes:
    """Covers the options and every kernel's source too, since numba notices no change in another file."""
    sources = [*sorted(Path(__file__).parent.glob("*.py")), Path(__file__).parents[1] / "_image/kernel.py"]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources + cached)).digest()


def _through_cache(function: Callable[..., Any], signature: Any) -> Any:
    """numba runs whatever machine code its cache holds, so a seal beside the cache vouches for it."""
    kernel = numba.njit(cache=True, **_OPTIONS)(function)
    folder = Path(kernel.stats.cache_path)
    stem = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
    python = f"py{sys.version_info.major}{sys.version_info.minor}{getattr(sys, 'abiflags', '')}"
    seal, pattern = folder / f"{stem}.{python}.seal", f"{stem}-*.{python}.*nb[ic]"
    cached = sorted(folder.glob(pattern))
    if not seal.exists() or seal.read_bytes() != _fingerprint(cached):
        for path in cached:
            path.unlink()
    if not any(folder.glob(pattern)):
        logging.getLogger("plausi").info("compiling %s for this machine; later starts are quick", function.__name__)
    kernel.compile(signature)
    if kernel.stats.cache_misses:
        seal.write_bytes(_fingerprint(sorted(folder.glob(pattern))))
    return kernel


@cache
def compiled(function: Function, signature: Any) -> Function:
    """The function as machine code. Other argument types raise TypeError: nothing compiles on a frame."""
    with suppress(Exception):  # no cache is worth failing to start for
        kernel = _through_cache(function, signature)
        kernel.disable_compile()
        return cast(Function, kernel)
    return cast(Function, numba.njit(signature, **_OPTIONS)(function))
