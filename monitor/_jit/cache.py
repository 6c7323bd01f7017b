"""Keeps each step's machine code in a file, which may be missing, damaged, foreign, or on a read-only disk.

A file is a seal, a line of JSON, and the code. The seal covers the rest of the file, the step's name, the processor and
the kernels' source, so code that was made for anything else is never run.
"""

import hashlib
import json
import logging
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .._format.errors import InputError
from .._format.files import write_atomically
from .stamp import source_stamp

TARGETS = "aarch64", "x86-64", "x86-64-v3", "x86-64-v4"
compile_seconds: list[float] = []  # for each step that this process has waited for
_SEAL_BYTES = 32
_logger = logging.getLogger("plausi.compile")


class Code(NamedTuple):
    """Machine code that runs from the start of any page."""

    start: int
    """The offset of its function."""
    imports: dict[str, int]
    """For each function of Python or C that it calls, the offset where that function's address belongs."""
    image: bytes


@cache
def own_targets() -> tuple[str, ...]:
    """The targets whose code this processor runs, the quickest first."""
    machine = os.uname().machine
    if np.dtype(np.intp).itemsize != 8 or machine not in ("x86_64", "aarch64", "arm64"):
        raise InputError(f"plausi needs a 64-bit Python on x86 or ARM, and this is {machine}: use the C runtime")
    if machine != "x86_64":
        return ("aarch64",)
    extensions = np.show_config("dicts").get("SIMD Extensions", {})
    has = {*extensions.get("baseline", ()), *extensions.get("found", ())}
    # NumPy 2.4 names the levels, and earlier releases name their parts.
    levels = {"x86-64-v4": has & {"X86_V4", "AVX512_SKX"}, "x86-64-v3": "X86_V3" in has or has >= {"AVX2", "FMA3"}}
    generic = os.environ.get("NUMBA_CPU_NAME") == "generic"
    return (*(level for level, runs in levels.items() if runs and not generic), "x86-64")


def folders() -> list[Path]:
    """Where code is looked for. New code goes to the first that can be written."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "plausi")]
    users = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111  # which never raises
    return [Path(__file__).with_name("__pycache__"), Path(users, "numba", "plausi")]


def _seal(name: str, target: str, body: bytes) -> bytes:
    return hashlib.sha256(f"{source_stamp()} {name} {target}\n".encode() + body).digest()


def sealed(name: str, target: str, code: Code) -> bytes:
    body = json.dumps([code.start, code.imports]).encode() + b"\n" + code.image
    return _seal(name, target, body) + body


def _unsealed(name: str, target: str, data: bytes) -> Code | None:
    if data[:_SEAL_BYTES] != _seal(name, target, body := data[_SEAL_BYTES:]):
        return None
    head, _, image = body.partition(b"\n")
    start, imports = json.loads(head)
    return Code(start, imports, image)


def _found(name: str, target: str, places: Iterable[Path]) -> tuple[Code, Path] | None:
    for folder in places:
        with suppress(OSError):
            if code := _unsealed(name, target, (folder / f"{name}.{target}.kernel").read_bytes()):
                return code, folder
    return None


def _made(name: str, target: str, places: list[Path]) -> tuple[Code, Path | OSError]:
    """Compiles a step. Gives the folder that took it, or why the last one did not."""
    from .compiler import compiled, has_numba  # which a warm start does not need

    if not has_numba():
        raise InputError(
            f"{' or '.join(map(str, places))} has no sound machine code of this plausi for {target} ({name}), and "
            f"there is no numba to compile it: install numba, or run `plausi compile --for {target} --out FOLDER` "
            "on a workstation and set NUMBA_CACHE_DIR to a copy of that folder"
        )
    began, data = time.perf_counter(), compiled(name, target)
    compile_seconds.append(time.perf_counter() - began)
    if not (code := _unsealed(name, target, data)):
        raise InputError("plausi's files have changed since this process started: start it again")
    failure = OSError()
    for folder in places:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            write_atomically(folder / f"{name}.{target}.kernel", data)
            return code, folder
        except (OSError, InputError) as error:
            failure = OSError(error)
    return code, failure


@cache
def _once(level: int, text: str) -> None:
    _logger.log(level, text)


def machine_code(name: str) -> Code:
    """A step's code for this processor, from a cache or else from the compiler."""
    for target in own_targets():
        if found := _found(name, target, folders()):
            return found[0]
    _once(logging.INFO, "compiling for this machine; later starts are quick")
    code, folder = _made(name, own_targets()[0], folders())
    if isinstance(folder, OSError):  # no cache is worth failing to start for
        _once(
            logging.WARNING,
            f"the compile cache cannot be used ({folder}), so kernels are compiled at each start: run `plausi compile` "
            "before the disk becomes read-only, or set NUMBA_CACHE_DIR to a folder that can be written",
        )
    return code


def fill_cache(names: Iterable[str], target: str, places: list[Path]) -> list[Path]:
    """Compiles the steps that `places` lack. Gives the folders that hold them, or raises InputError."""
    used = set()
    for name in names:
        _, folder = _found(name, target, places) or _made(name, target, places)
        if isinstance(folder, OSError):
            raise InputError(
                f"the compiled kernels cannot be kept ({folder}): "
                "set NUMBA_CACHE_DIR, or give --out, with a folder that can be written"
            )
        used.add(folder)
    return sorted(used)
