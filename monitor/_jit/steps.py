"""Python's view of a kernel: the structs that it reads, and the steps that it is made of.

LLVM optimises a function again inside each of its callers. So each step is compiled alone, and only in the variants
that a monitor needs. Steps call each other through their addresses. This module imports no numba.
"""

import ctypes
import mmap
import os
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from .cache import Code, machine_code

FLOATS, BYTES, SHORTS, INTEGERS = "float32*", "uint8*", "uint16*", "int64*"
_METH_FASTCALL = 0x80
_process = ctypes.PyDLL(None, use_errno=True)  # has the symbols of Python, and of the C library


class Struct:
    """A C struct. Its integers are sizes, codes and addresses, and the other fields are given with their types."""

    def __init__(self, *integers: str, **others: str) -> None:
        self.kinds = dict.fromkeys(integers, "int64") | others
        fields = [(name, "int64" if kind.endswith("*") else kind) for name, kind in self.kinds.items()]
        self.dtype = np.dtype(fields, align=True)

    def array(self, *rows: dict[str, Any]) -> NDArray[Any]:
        """Makes a struct of each row. A field that a row leaves out is 0."""
        array = np.zeros(len(rows), self.dtype)
        for item, row in zip(array, rows, strict=True):
            for name, value in row.items():
                item[name] = value
        return array


class Step:
    """A function in a `kernel` folder, given as `module.function`. With `variants`, it makes a step for each."""

    every: ClassVar[list["Step"]] = []

    def __init__(self, package: str | None, name: str, variants: Iterable[tuple[Any, ...]] = ((),)) -> None:
        source = f"{str(package).rpartition('.')[2]}.kernel.{name}"
        self.names = {variant: "-".join([source, *map(str, variant)]) for variant in variants}
        self.every.append(self)

    def address(self, *variant: Any) -> int:
        """Loads the step for other steps to call. It is compiled first if no cache has it."""
        return _loaded(self.names[variant])

    @cached_property
    def function(self) -> Callable[..., Any]:
        """An entry as a built-in function, made as an extension module makes one. It costs a tenth of ctypes' call."""
        name = ctypes.create_string_buffer(self.names[()].encode())
        method = (ctypes.c_int64 * 4)(ctypes.addressof(name), self.address(), _METH_FASTCALL, 0)  # a PyMethodDef
        new = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
        function: Callable[..., Any] = new(("PyCFunction_NewEx", _process))(method, None, None)
        _keep_for_ever((name, method))
        return function


def _keep_for_ever(owner: object) -> None:
    """Another thread may still judge a frame while Python shuts down."""
    _process.Py_IncRef(ctypes.py_object(owner))


def load(code: Code) -> int:
    """Puts the code into memory that can be run but not written, and gives the address of its function."""
    memory = mmap.mmap(-1, len(code.image), flags=mmap.MAP_PRIVATE)
    memory[:] = code.image
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    for symbol, offset in code.imports.items():
        ctypes.c_void_p.from_address(start + offset).value = ctypes.cast(_process[symbol], ctypes.c_void_p).value
    if _process.mprotect(ctypes.c_void_p(start), ctypes.c_size_t(len(memory)), mmap.PROT_READ | mmap.PROT_EXEC):
        raise OSError(f"this system forbids a process to load machine code: {os.strerror(ctypes.get_errno())}")
    _keep_for_ever(memory)
    return start + code.start


@cache
def _loaded(name: str) -> int:
    return load(machine_code(name))
