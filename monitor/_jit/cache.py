"""Keeps each kernel's machine code in a file, which may be missing, damaged, or on a read-only disk.

numba's own cache reads only folders that it can write, runs whatever it finds there, and notices no change in the
files that a kernel imports.
"""

import hashlib
import logging
import os
import pickle
import re
import sys
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import caching, compiler, serialize
from numba.misc.appdirs import user_cache_dir

_RELATIVE_IMPORT = re.compile(r"^from (\.[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_SEAL_BYTES = 32
_logger = logging.getLogger("plausi.compile")


@cache
def _source(module: str) -> tuple[bytes, list[str]]:
    """A module's digest, and the modules of its own package that it imports."""
    source, package = Path(str(sys.modules[module].__file__)).read_bytes(), sys.modules[module].__package__
    named = []
    for origin, names in _RELATIVE_IMPORT.findall(source.decode()):
        parent = resolve_name(origin, package)
        named += [parent, *(f"{parent}.{item}" for item in re.findall(r"\w+", names))]
    imported = [name for name in named if name in sys.modules and not hasattr(sys.modules[name], "__path__")]
    return hashlib.sha256(source).digest(), imported


def _sources(module: str) -> bytes:
    """The digests of a module and of all that it imports from its own package, directly or not."""
    found = [module]
    for name in found:
        found += [imported for imported in dict.fromkeys(_source(name)[1]) if imported not in found]
    return b"".join(_source(name)[0] for name in found)


def folders() -> list[Path]:
    """Where kernels are looked for. A new one goes to the first that can be written."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "plausi")]
    return [Path(__file__).with_name("__pycache__"), Path(user_cache_dir("numba", appauthor=False), "plausi")]


@cache
def _once(level: int, text: str) -> None:
    _logger.log(level, text)


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """The cache of one dispatcher with one signature. A seal over the sources and the code vouches for each file."""

    def __init__(self, name: str, modules: list[str]) -> None:
        self._name, self._sources = name, b"".join(map(_sources, modules))
        self.path: Path | None = None
        """The file that holds the kernel, once there is one."""

    def _paths(self, codegen: Any) -> list[Path]:
        machine = codegen.magic_tuple(), numba.__version__, llvmlite.__version__, sys.implementation.cache_tag
        name = f"{self._name}.{hashlib.sha256(repr(machine).encode()).hexdigest()[:12]}.kernel"
        return [folder / name for folder in folders()]

    def _seal(self, code: bytes) -> bytes:
        return hashlib.sha256(self._sources + code).digest()

    def load_overload(self, _: Any, context: Any) -> Any:
        context.refresh()
        for path in self._paths(context.codegen()):
            try:
                data = path.read_bytes()
            except OSError:
                continue
            if data[:_SEAL_BYTES] == self._seal(code := data[_SEAL_BYTES:]):
                self.path = path
                return compiler.CompileResult._rebuild(context, *pickle.loads(code))
        _once(logging.INFO, "compiling for this machine; later starts are quick")
        return None

    def save_overload(self, _: Any, result: Any) -> None:
        code, cause = serialize.dumps(result._reduce()), ""
        for path in self._paths(result.codegen):
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                (draft := path.with_suffix(f".{os.getpid()}")).write_bytes(self._seal(code) + code)
                self.path = draft.replace(path)
                return
            except OSError as error:  # no cache is worth failing to start for
                cause = f"{path.parent}: {error.strerror}"
        _once(
            logging.WARNING,
            f"the compile cache cannot be used ({cause}), so kernels are compiled at each start: run `plausi compile` "
            "before the disk becomes read-only, or set NUMBA_CACHE_DIR to a folder that can be written",
        )
