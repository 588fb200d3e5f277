"""How the kernels of this package are compiled, and how they see their memory.

A channel's whole state is one float64 array. Kernels lay named records over parts of it and
never allocate, so a snapshot is a copy of that array and a call has next to nothing to unpack.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numba.extending import intrinsic
from numpy.typing import NDArray

from phasewatch.kernels.cache import compiled
from phasewatch.kernels.lanes import WIDTH

Function = TypeVar("Function", bound=Callable[..., Any])
Record = Any
"""One element of a structured array, whose fields a kernel reads as attributes."""

REAL = "<f8"
SINGLE = "<f4"
COUNT = "<i8"

Vector = NDArray[Any]
"""A contiguous array in either precision."""

# With Numba's runtime off, slices cost no reference counting and allocation is a compile error.
_FLAGS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INNER_FLAGS: dict[str, Any] = {**_FLAGS, "no_cpython_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    return cast(Function, njit(**_INNER_FLAGS)(function))


def inlined(function: Function) -> Function:
    """Paste a function into the kernels that call it, which lets it return a slice."""
    return cast(Function, njit(inline="always")(function))


def entry_point(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    return compiled(function, **_FLAGS)


def words(record: np.dtype[Any]) -> int:
    """The float64 slots that a record takes, rounded up so that what follows stays aligned."""
    return -(-record.itemsize // (8 * WIDTH)) * WIDTH


def _overlay(_: Any, memory: Any, record: Any) -> Any:
    """The start of `memory`, seen as one record of a structured dtype."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(memory)(context, builder, arguments[0]).data
        return builder.bitcast(data, context.get_value_type(record.dtype))

    return record.dtype(memory, record), emit


overlay: Any = intrinsic(_overlay)


def record_at(memory: Vector, record: np.dtype[Any]) -> NDArray[Any]:
    """`overlay` for Python: the start of `memory`, or of each of its rows, with no copy."""
    return memory[..., : record.itemsize // 8].view(record)[..., 0]
