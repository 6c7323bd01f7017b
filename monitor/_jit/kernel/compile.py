"""The compiler's process: numba turns a step into LLVM's code, and LLVM turns that into code for the target."""

import gc
import importlib
import os
import pickle
import select
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

import numba
from llvmlite import binding as llvm
from numba import types

from ..cache import Code, sealed
from .link import linked
from .memory import numba_type

Function = TypeVar("Function", bound=Callable[..., Any])

_IDLE_SECONDS = 10
# Plain `True` for fastmath would remove every test for NaN and infinity.
_OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


class Source(NamedTuple):
    function: Callable[..., Any]
    signature: Any


def part(function: Function) -> Function:
    """Marks a function that only kernels call. It becomes a part of each caller."""
    return cast(Function, numba.njit(**_OPTIONS, forceinline=True, no_cpython_wrapper=True)(function))


def step(*kinds: Any) -> Callable[[Callable[..., Any]], Source]:
    """Marks a function that other steps `call` through its address, with arguments of these types."""
    return partial(Source, signature=types.float64(*map(numba_type, kinds)))


def object_file(source: Source, target: str) -> tuple[bytes, str]:
    """Gives an ELF object, and the symbol of the function in it."""
    function = numba.cfunc(source.signature, **_OPTIONS)(source.function)
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    is_arm = target == "aarch64"
    triple = f"{'aarch64' if is_arm else 'x86_64'}-unknown-linux-gnu"
    # Some systems keep ARM's x18 for themselves. On x86, the loops are to be as wide as the lanes.
    cpu, features = ("generic", "+reserve-x18") if is_arm else (target, "-prefer-256-bit")
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu, features, 3, "pic", "small")
    module = llvm.parse_assembly(function.inspect_llvm())
    module.triple, module.data_layout = triple, str(machine.target_data)
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != function.native_name:
            symbol.linkage = "internal"
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module), function.native_name


def source_of(name: str) -> Source:
    """`name` is one of a `Step`'s: the function's path, and then its variant."""
    path, *variant = name.split("-")
    module, _, function = path.rpartition(".")
    found = getattr(importlib.import_module(f"...{module}", __package__), function)
    return cast(Source, found(*(int(word) if word.isdigit() else word for word in variant)) if variant else found)


def code_of(source: Source, target: str) -> Code:
    return linked(*object_file(source, target))


def serve() -> None:
    """Answers each request on stdin, until there are no more."""
    gc.disable()  # the compiler's many small objects would start one full collection after another
    requests, answers, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr
    while select.select([requests], [], [], _IDLE_SECONDS)[0] and requests.peek():  # type: ignore[union-attr]
        name, target = pickle.load(requests)
        answer: bytes | str
        try:
            answer = sealed(name, target, code_of(source_of(name), target))
        except Exception as error:  # which the parent reports
            answer = f"{type(error).__name__}: {error}"
        pickle.dump(answer, answers)
        answers.flush()
    os._exit(0)
