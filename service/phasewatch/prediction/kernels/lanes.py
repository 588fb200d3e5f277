"""Eight float64 values as one SIMD value, for Numba kernels.

The matrices here have short rows, on which a compiler's vectorised loops spend their time in
remainders and overlap checks. Explicit lanes avoid that, and they fix the order of every sum, so a
result cannot depend on where an array lies in memory. LLVM maps them onto whatever the CPU has.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 8

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INDICES = ir.VectorType(ir.IntType(32), WIDTH)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


def _load(_: Any, array: Any, start: Any) -> Any:
    """`array[start:start + 8]` of a contiguous array, counted as if it were flat."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _LANES(array, types.intp), emit


def _store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """`array[start:start + 8] = lanes`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.void(array, types.intp, _LANES), emit


def _splat(_: Any, value: Any) -> Any:
    """One value in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _INDICES(None))

    return _LANES(types.float64), emit


def _total(_: Any, lanes: Any) -> Any:
    """The sum of the lanes, as a tree."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        for distance in (4, 2, 1):
            partners = _INDICES([lane ^ distance for lane in range(WIDTH)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, partners))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float64(_LANES), emit


def _fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a × b + c, in one instruction where the CPU has one."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.fmuladd.v8f64")
        return builder.call(function, arguments)

    return _LANES(_LANES, _LANES, _LANES), emit


def _minimum(_: Any, a: Any, b: Any) -> Any:
    """The smaller of each pair of lanes; b where a is NaN."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments), *arguments)

    return _LANES(_LANES, _LANES), emit


def _any_below(_: Any, a: Any, b: Any) -> Any:
    """Whether any lane of a is below its lane of b."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_ordered("<", *arguments), ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(_LANES, _LANES), emit


def _define(operation: Any, instruction: str) -> None:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments)

    apply: Any = intrinsic(lambda _, a, b: (_LANES(_LANES, _LANES), emit))
    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _LANES else None)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")

load: Any = intrinsic(_load)
store: Any = intrinsic(_store)
splat: Any = intrinsic(_splat)
total: Any = intrinsic(_total)
fma: Any = intrinsic(_fma)
minimum: Any = intrinsic(_minimum)
any_below: Any = intrinsic(_any_below)
