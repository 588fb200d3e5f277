"""Eight float64 or float32 values as one SIMD value, for Numba kernels.

The matrices here have short rows, on which a compiler's vectorised loops spend their time in
remainders and overlap checks. Explicit lanes avoid that, and they fix the order of every sum, so a
result cannot depend on where an array lies in memory. LLVM maps them onto whatever the CPU has.
"""

import operator
from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 8

_INDEX = ir.IntType(32)


class _Lanes(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(name=f"Lanes({element})")


def _vector(lanes: _Lanes) -> Any:
    return ir.VectorType(ir.FloatType() if lanes.element.bitwidth == 32 else ir.DoubleType(), WIDTH)


register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _vector(kind)))


def _shuffle(builder: Any, a: Any, b: Any, places: Iterable[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(_INDEX, WIDTH)(list(places)))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = signature.args[0]
    data = context.make_array(array)(context, builder, arguments[0]).data
    vector = _vector(_Lanes(array.dtype))
    return builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())


def _load(_: Any, array: Any, start: Any) -> Any:
    """`array[start:start + 8]` of a contiguous array, counted as if it were flat."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _Lanes(array.dtype)(array, types.intp), emit


def _store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """`array[start:start + 8] = lanes`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, _Lanes(array.dtype)), emit


def _broadcast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    empty = _vector(signature.return_type)(None)
    first = builder.insert_element(empty, arguments[-1], _INDEX(0))
    return _shuffle(builder, first, first, [0] * WIDTH)


def _splat(_: Any, value: Any) -> Any:
    """One value in every lane: float32 if it is one, and otherwise float64."""
    element = value if value == types.float32 else types.float64
    return _Lanes(element)(element), _broadcast


def _splat_like(_: Any, array: Any, value: Any) -> Any:
    """One value in every lane, in the precision of an array."""
    return _Lanes(array.dtype)(array, array.dtype), _broadcast


def _total(_: Any, lanes: Any) -> Any:
    """The sum of the lanes, as a tree."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = arguments[0]
        for distance in (4, 2, 1):
            partners = (lane ^ distance for lane in range(WIDTH))
            sums = builder.fadd(sums, _shuffle(builder, sums, sums, partners))
        return builder.extract_element(sums, _INDEX(0))

    return lanes.element(lanes), emit


def _totals(_: Any, eight: Any) -> Any:
    """The sum of each of a tuple of eight, as lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = cgutils.unpack_tuple(builder, arguments[0])
        neighbours = [0, 2, 8, 10, 4, 6, 12, 14], [1, 3, 9, 11, 5, 7, 13, 15]
        halves = [0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]
        for sides in (neighbours, neighbours, halves):
            pairs = zip(sums[::2], sums[1::2], strict=True)
            sums = [builder.fadd(*(_shuffle(builder, a, b, s) for s in sides)) for a, b in pairs]
        return sums[0]

    return eight.dtype(eight), emit


def _cumulate(_: Any, lanes: Any, before: Any) -> Any:
    """The running sums of the lanes, carrying on from the last lane of `before`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, carried = arguments
        for distance in (1, 2, 4):
            earlier = range(WIDTH - distance, 2 * WIDTH - distance)
            sums = builder.fadd(sums, _shuffle(builder, sums.type(None), sums, earlier))
        return builder.fadd(sums, _shuffle(builder, carried, carried, [WIDTH - 1] * WIDTH))

    return lanes(lanes, lanes), emit


def _preceding(_: Any, lanes: Any, before: Any) -> Any:
    """Each lane's predecessor, of which the first is the last lane of `before`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _shuffle(builder, arguments[1], arguments[0], range(WIDTH - 1, 2 * WIDTH - 1))

    return lanes(lanes, lanes), emit


def _fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a × b + c, in one instruction where the CPU has one."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_vector(a), [_vector(a)] * 3)
        name = f"llvm.fmuladd.v{WIDTH}f{a.element.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return a(a, a, a), emit


def _minimum(_: Any, a: Any, b: Any) -> Any:
    """The smaller of each pair of lanes; b where a is NaN."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments), *arguments)

    return a(a, a), emit


def _any_below(_: Any, a: Any, b: Any) -> Any:
    """Whether any lane of a is below its lane of b."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_ordered("<", *arguments), ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(a, a), emit


def _below_bits(_: Any, a: Any, b: Any) -> Any:
    """A bit for each lane of a that is below its lane of b."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_ordered("<", *arguments), ir.IntType(WIDTH))
        return builder.zext(mask, ir.IntType(64))

    return types.int64(a, a), emit


def _define(operation: Any, instruction: str) -> None:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments)

    apply: Any = intrinsic(lambda _, a, b: (a(a, a), emit))

    def choose(a, b):  # type: ignore[no-untyped-def]  # Numba compares the two signatures
        return (lambda a, b: apply(a, b)) if isinstance(a, _Lanes) and a == b else None

    overload(operation)(choose)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")

load: Any = intrinsic(_load)
store: Any = intrinsic(_store)
splat: Any = intrinsic(_splat)
splat_like: Any = intrinsic(_splat_like)
total: Any = intrinsic(_total)
totals: Any = intrinsic(_totals)
cumulate: Any = intrinsic(_cumulate)
preceding: Any = intrinsic(_preceding)
fma: Any = intrinsic(_fma)
minimum: Any = intrinsic(_minimum)
any_below: Any = intrinsic(_any_below)
below_bits: Any = intrinsic(_below_bits)
lowest_bit: Any = trailing_zeros
