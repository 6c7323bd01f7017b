"""The way from Python into a kernel. It uses Python's stable C interface, so one file serves every Python and NumPy."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..steps import BYTES, INTEGERS, Struct
from .compile import Source, part
from .lanes import short_loops
from .memory import at, numba_type, on_stack

OBJECT = "object"  # an argument or a result that stays a Python object. Kernels see its address.
VIEW = Struct(  # a Py_buffer
    *("buf", "obj", "len", "itemsize"),
    **{"readonly": "int32", "ndim": "int32", "format": BYTES, "shape": INTEGERS, "strides": INTEGERS},
    **{"suboffsets": "int64", "internal": "int64"},
)
STRIDED, CONTIGUOUS = 0x1C, 0x3C  # PyBUF_FORMAT with PyBUF_STRIDES, or with PyBUF_C_CONTIGUOUS

_WORD, _VIEW = types.int64, numba_type(VIEW)
new_bytes = types.ExternalFunction("PyBytes_FromStringAndSize", _WORD(_WORD, _WORD))
new_list = types.ExternalFunction("PyList_New", _WORD(_WORD))
set_item = types.ExternalFunction("PyList_SetItem", types.int32(_WORD, _WORD, _WORD))
length_of = types.ExternalFunction("PySequence_Size", _WORD(_WORD))
item_of = types.ExternalFunction("PySequence_GetItem", _WORD(_WORD, _WORD))
let_go = types.ExternalFunction("Py_DecRef", types.void(_WORD))
is_instance = types.ExternalFunction("PyObject_IsInstance", types.int32(_WORD, _WORD))
failed = types.ExternalFunction("PyErr_Occurred", _WORD())
_forget_error = types.ExternalFunction("PyErr_Clear", types.void())
_refuse = types.ExternalFunction("PyErr_BadArgument", types.int32())
_get_view = types.ExternalFunction("PyObject_GetBuffer", types.int32(_WORD, _VIEW, types.int32))
close_view = types.ExternalFunction("PyBuffer_Release", types.void(_VIEW))
_BOXES = {
    "int64": types.ExternalFunction("PyLong_FromLongLong", _WORD(_WORD)),
    "float64": types.ExternalFunction("PyFloat_FromDouble", _WORD(types.float64)),
}


@part
def open_view(given: int, view: Any, layout: int, letter: int) -> bool:
    """Whether any object is an array of this layout and type. If so, `close_view` must follow."""
    if _get_view(given, view, layout):
        _forget_error()
        return False
    # NumPy has a longer format for an array that is unaligned or big-endian.
    if view.obj == given and view.format[0] == letter and view.format[1] == 0:
        return True
    close_view(view)
    return False


@part
def _bind(source: Any, given: int) -> bool:
    """The array stays where it is after its view is closed, since the caller holds it and no Python code runs."""
    view = on_stack(VIEW, 1)
    if not open_view(given, view, CONTIGUOUS, source.format):
        return False
    batched, due = view.ndim - source.rank, at(types.int64, source.shape, 0)
    fitting = (batched == 0 or (batched == 1 and view.shape[0] == 1)) and view.buf % view.itemsize == 0
    for axis in range(source.rank if fitting else 0):
        fitting &= view.shape[batched + axis] == due[axis]
    source.raw = view.buf
    close_view(view)
    return fitting  # type: ignore[no-any-return]


@part
def bind(kind: Any, sources: int, count: int, arrays: int) -> bool:
    """Points the BINDING of each struct at `sources` to its array in a tuple. False unless all of them suit."""
    fitting = length_of(arrays) == count
    for slot in range(count if fitting else 0):
        array = item_of(arrays, slot)
        fitting &= _bind(at(kind, sources, slot), array)
        let_go(array)
    return fitting  # type: ignore[no-any-return]


def _unpacker(kinds: tuple[str, ...]) -> Any:
    """Makes a function from Python's arguments to a tuple of numbers and pointers. A wrong one sets Python's error."""
    unpacked = types.Tuple([_WORD if kind == OBJECT else numba_type(kind) for kind in kinds])

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        def python(name: str, result: Any, *arguments: Any) -> Any:
            form = ir.FunctionType(result, [argument.type for argument in arguments])
            return builder.call(cgutils.get_or_insert_function(builder.module, form, name), arguments)

        word, items = cgutils.intp_t, []
        for index, (kind, wanted) in enumerate(zip(kinds, map(context.get_value_type, unpacked), strict=True)):
            item = builder.load(builder.gep(values[0], [word(index)]))
            if kind.endswith("*"):  # a C-contiguous array, whose type and size the caller vouches for
                view = cgutils.alloca_once(builder, word, VIEW.dtype.itemsize // 8)
                struct = builder.bitcast(view, context.get_value_type(_VIEW))
                status = python("PyObject_GetBuffer", cgutils.int32_t, item, struct, cgutils.int32_t(0))
                item = builder.inttoptr(builder.load(view), wanted)
                with builder.if_then(cgutils.is_null(builder, status)):
                    python("PyBuffer_Release", context.get_value_type(types.void), struct)
            elif kind != OBJECT:
                item = python("PyFloat_AsDouble" if kind == "float64" else "PyLong_AsLongLong", wanted, item)
            items.append(item)
        return context.make_tuple(builder, unpacked, items)

    return intrinsic(lambda _, objects: (unpacked(objects), generate))


def entry(result: str, *kinds: str) -> Callable[[Callable[..., Any]], Source]:
    """Marks a function that Python calls, through `Step.function`. It holds the interpreter's lock.

    Each kind is int64, float64, OBJECT, or a pointer, for which Python gives an array.
    """

    def source_of(function: Callable[..., Any]) -> Source:
        body, unpack, count, boxed = part(function), _unpacker(kinds), len(kinds), _BOXES.get(result, int)

        def enter(_: int, objects: Any, given: int) -> Any:
            short_loops()
            if given != count:
                return _refuse()
            arguments = unpack(objects)
            return 0 if failed() else boxed(body(*arguments))

        return Source(enter, _WORD(_WORD, numba_type(INTEGERS), _WORD))

    return source_of
