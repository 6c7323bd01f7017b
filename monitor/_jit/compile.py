"""Compiles each kernel for one fixed signature, and only in the variants that a monitor needs.

LLVM optimises a function again inside each of its callers, and numba builds much code for each use of an array. So a
kernel is made of steps that work on plain pointers. Each step is compiled alone, and is called through its address.
"""

import gc
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numba
from numba.core.compiler import Compiler

from .cache import KernelCache

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

caches: list[KernelCache] = []  # of the kernels that this process has

_IDLE_PASSES = "inline_closure_likes", "with_lifting", "inline_overloads", "inline_inlinables"


def _leave_to_callers(module: Any) -> None:
    """A part needs no machine code of its own."""
    for function in module.functions:
        if not function.is_declaration and function.linkage.name == "external":
            function.linkage = "available_externally"


class _Compiler(Compiler):  # type: ignore[misc]
    """numba's compiler without the work that changes nothing in a kernel's machine code."""

    def define_pipelines(self) -> Any:
        [manager] = super().define_pipelines()
        manager.passes = [entry for entry in manager.passes if entry[0].name() not in _IDLE_PASSES]
        manager.finalize()
        library = self.state.library = self.state.targetctx.codegen().create_library(self.state.func_id.func_qualname)
        library.enable_object_caching()
        # One round of LLVM's optimisers is enough: that of a whole step, which has its parts inside by then.
        if self.state.flags.forceinline:
            library._optimize_final_module = lambda: _leave_to_callers(library._final_module)
        else:
            library._optimize_functions = lambda _: None
        return [manager]


_OPTIONS = {
    "pipeline_class": _Compiler,
    "fastmath": {"reassoc", "contract"},  # plain `True` would remove every test for NaN and infinity
    "error_model": "numpy",
    # No kernel needs these: a way in from C, expressions of whole arrays, and arrays of its own.
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
    "_nrt": False,
}


def part(function: Kernel) -> Kernel:
    """Marks a function that only kernels call. It becomes a part of each caller."""
    return cast(Kernel, numba.njit(**_OPTIONS, no_cpython_wrapper=True, forceinline=True)(function))


def _dispatcher(function: Any, signature: Any, variant: tuple[Any, ...], **options: Any) -> Any:
    name = "-".join([*function.__module__.split(".")[-2:], function.__name__, *map(str, variant)])
    if variant:
        function = function(*variant)
        function.__qualname__ = name  # or two variants from the cache could bring the same symbol
    kernel = numba.njit(**_OPTIONS, **options)(function)
    kernel._cache = KernelCache(name, [__name__, function.__module__])
    caches.append(kernel._cache)
    collecting = gc.isenabled()
    gc.disable()  # the compiler's many small objects would start one full collection after another
    try:
        kernel.compile(signature)
    finally:
        if collecting:
            gc.enable()
    kernel.disable_compile()
    return kernel


@cache
def compiled(function: Kernel, signature: Any) -> Kernel:
    """The function as machine code. Other argument types raise TypeError: nothing compiles on a frame."""
    return cast(Kernel, _dispatcher(function, signature, ()))


@cache
def _step(function: Any, signature: Any, *variant: Any) -> Any:
    return _dispatcher(function, signature, variant, no_cpython_wrapper=True)


def step(function: Any, signature: Any, *variant: Any) -> int:
    """The address of a step, for `memory.call`. With a `variant`, the step is what `function` returns for it."""
    [result] = _step(function, signature, *variant).overloads.values()
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))
