"""How the kernels of this package are compiled, and how they see their memory.

A channel's whole state is one float64 array. Kernels lay a `Struct` over parts of it and
never allocate, so a snapshot is a copy of that array and a call has next to nothing to unpack.
"""

from collections.abc import Callable
from inspect import get_annotations
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from numba import from_dtype, njit, types
from numba.extending import intrinsic, typeof_impl
from numpy.typing import NDArray

from phasewatch.kernels.cache import compiled
from phasewatch.kernels.lanes import WIDTH
from phasewatch.kernels.linking import PlainCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

REAL = "<f8"
SINGLE = "<f4"
BRIEF = "<u2"  # bfloat16, through `to_brief` and `from_brief`, or as lanes
COUNT = "<i8"

Floats = NDArray[np.float64]
Counts = NDArray[np.int64]
Vector = NDArray[Any]
"""A contiguous array in either precision."""

# With Numba's runtime off, slices cost no reference counting and allocation is a compile error.
_FLAGS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "pipeline_class": PlainCompiler}
_INNER_FLAGS: dict[str, Any] = {**_FLAGS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    dispatcher = cast(Any, njit(**_INNER_FLAGS)(function))
    template = dispatcher.get_call_template
    # Numba would otherwise compile it again for each constant that it is called with.
    dispatcher.get_call_template = lambda given, named: template(
        tuple(map(types.unliteral, given)), named
    )
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Paste a function into the kernels that call it, which lets it return a slice."""
    return cast(Function, njit(inline="always")(function))


def entry_point(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    return compiled(function, **_FLAGS)


class _Fields(type):
    dtype: np.dtype[Any]

    def __init__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, Any]) -> None:
        super().__init__(name, bases, namespace)
        cls.dtype = np.dtype(
            [
                (field, vars(owner).get(field, _NUMBERS.get(kind, kind)))
                for owner in reversed(cls.__mro__)
                for field, kind in get_annotations(owner).items()
            ]
        )
        if cls.dtype.hasobject:
            raise TypeError(f"each field of {name} must be a float, an int, a Struct or an array()")


_NUMBERS: dict[Any, str] = {float: REAL, int: COUNT}
typeof_impl.register(_Fields)(lambda struct, _: types.DType(from_dtype(struct.dtype)))


class Struct(metaclass=_Fields):
    """Declares a kernel's state once, for NumPy, Numba and mypy. It is never instantiated.

        class Mean(Struct):
            count: int
            total: float
            latest: Floats = array(REAL, 8)

    A field is a float, an int, another `Struct` or an `array`, and they lie in this order, after
    those of a base. `np.zeros(n, Mean)` makes n of them, and `overlay(memory, Mean)` sees one in a
    float64 array. Kernels read fields as attributes. Python reads them by key, as NumPy does.
    """

    if TYPE_CHECKING:

        def __getitem__(self, field: str) -> Any: ...

        def __setitem__(self, field: str, value: Any) -> None: ...


AnyStruct = TypeVar("AnyStruct", bound=Struct)


def array(element: str | type[Struct], *shape: int) -> Any:
    """A field that holds an array of this shape. One of structs is annotated as a `Sequence`."""
    return np.dtype((element, shape))


def words(struct: type[Struct] | np.dtype[Any]) -> int:
    """The float64 slots that a struct takes, rounded up so that what follows stays aligned."""
    return -(-np.dtype(struct).itemsize // (8 * WIDTH)) * WIDTH


def _overlay(_: Any, memory: Any, struct: Any) -> Any:
    """The start of `memory`, seen as a struct."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(memory)(context, builder, arguments[0]).data
        return builder.bitcast(data, context.get_value_type(struct.dtype))

    return struct.dtype(memory, struct), emit


if TYPE_CHECKING:

    def overlay(memory: Vector, struct: type[AnyStruct]) -> AnyStruct: ...

else:
    overlay = intrinsic(_overlay)


def record_at(memory: Vector, struct: type[Struct] | np.dtype[Any]) -> NDArray[Any]:
    """`overlay` for Python: the start of `memory`, or of each of its rows, with no copy."""
    record = np.dtype(struct)
    return memory[..., : record.itemsize // 8].view(record)[..., 0]
