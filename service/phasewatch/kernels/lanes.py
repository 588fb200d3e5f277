"""Eight float64 or float32 values as one SIMD value, for Numba kernels.

The matrices here have short rows, on which a compiler's vectorised loops spend their time in
remainders and overlap checks. Explicit lanes avoid that, and they fix the order of every sum, so a
result cannot depend on where an array lies in memory. LLVM maps them onto whatever the CPU has.

Long lines that need little precision are held in fewer bits, and become float32 as they are loaded.
An array of signed integers holds whole numbers, and one of uint16 the upper halves of float32s
(bfloat16). `load_wide` takes sixteen values, which makes up for the time that the conversion takes.
"""

import operator
from collections.abc import Iterable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic, lower_builtin, models, register_model

WIDTH = 8
WIDE = 2 * WIDTH

_INDEX = ir.IntType(32)
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest whole number in a float32's low bits


class _Lanes(types.Type):
    def __init__(self, element: Any, width: int = WIDTH) -> None:
        self.element = element if element == types.float64 else types.float32
        self.width = width
        super().__init__(name=f"Lanes({self.element}, {width})")


def _vector(lanes: _Lanes) -> Any:
    element = ir.FloatType() if lanes.element.bitwidth == 32 else ir.DoubleType()
    return ir.VectorType(element, lanes.width)


register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _vector(kind)))


def _shuffle(builder: Any, a: Any, b: Any, places: Iterable[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(_INDEX, a.type.count)(list(places)))


def _address(context: Any, builder: Any, array: Any, arguments: Any, width: int) -> Any:
    data = context.make_array(array)(context, builder, arguments[0]).data
    vector = ir.VectorType(context.get_data_type(array.dtype), width)
    return builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())


def _loaded(width: int, array: Any) -> Any:
    lanes, words = _Lanes(array.dtype, width), ir.VectorType(_INDEX, width)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        held = builder.load(_address(context, builder, array, arguments, width), align=1)
        if array.dtype == types.uint16:
            bits = builder.shl(builder.zext(held, words), words([16] * width))
            return builder.bitcast(bits, _vector(lanes))
        return held if array.dtype == lanes.element else builder.sitofp(held, _vector(lanes))

    return lanes(array, types.intp), emit


def _load(_: Any, array: Any, start: Any) -> Any:
    """`array[start:start + 8]` of a contiguous array, counted as if it were flat."""
    return _loaded(WIDTH, array)


def _load_wide(_: Any, array: Any, start: Any) -> Any:
    """`array[start:start + 16]`."""
    return _loaded(WIDE, array)


def _store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """Write lanes from `start` on. Whole numbers are rounded and must fit; bfloat16s are cut."""
    width, words = lanes.width, ir.VectorType(_INDEX, lanes.width)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, held = _address(context, builder, array, arguments, width), arguments[2]
        if array.dtype != lanes.element:
            if array.dtype == types.uint16:
                bits = builder.lshr(builder.bitcast(held, words), words([16] * width))
            else:
                bits = builder.bitcast(builder.fadd(held, held.type([_ROUNDER] * width)), words)
            held = builder.trunc(bits, ir.VectorType(context.get_data_type(array.dtype), width))
        builder.store(held, address, align=1)

    return types.void(array, types.intp, _Lanes(array.dtype, width)), emit


def _doubled(_: Any, lanes: Any) -> Any:
    """Lanes of float32 as float64."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fpext(arguments[0], _vector(signature.return_type))

    return _Lanes(types.float64)(lanes), emit


def _bitcast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))


def _to_bits(_: Any, value: Any) -> Any:
    """The bits of a value as a float32."""
    return types.int32(types.float32), _bitcast


def _from_bits(_: Any, bits: Any) -> Any:
    """The float32 that has these bits."""
    return types.float32(types.int32), _bitcast


def _broadcast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    empty = _vector(signature.return_type)(None)
    first = builder.insert_element(empty, arguments[-1], _INDEX(0))
    return _shuffle(builder, first, first, [0] * empty.type.count)


def _splat(_: Any, value: Any) -> Any:
    """One value in every lane: float32 if it is one, and otherwise float64."""
    element = value if value == types.float32 else types.float64
    return _Lanes(element)(element), _broadcast


def _splat_like(_: Any, array: Any, value: Any) -> Any:
    """One value in every lane, in the precision of an array."""
    lanes = _Lanes(array.dtype)
    return lanes(array, lanes.element), _broadcast


def _splat_wide(_: Any, value: Any) -> Any:
    """One value in sixteen lanes of float32."""
    return _Lanes(types.float32, WIDE)(types.float32), _broadcast


def _total(_: Any, lanes: Any) -> Any:
    """The sum of the lanes, as a tree."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, distance = arguments[0], lanes.width
        while distance := distance // 2:
            partners = (lane ^ distance for lane in range(lanes.width))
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
        name = f"llvm.fmuladd.v{a.width}f{a.element.bitwidth}"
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
        mask = builder.bitcast(builder.fcmp_ordered("<", *arguments), ir.IntType(a.width))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(a, a), emit


def _below_bits(_: Any, a: Any, b: Any) -> Any:
    """A bit for each lane of a that is below its lane of b."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_ordered("<", *arguments), ir.IntType(a.width))
        return builder.zext(mask, ir.IntType(64))

    return types.int64(a, a), emit


def _apply(instruction: str, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return getattr(builder, instruction)(*arguments)


def _define(operation: Any, instruction: str) -> None:
    class Typing(AbstractTemplate):
        def generic(self, given: Any, named: Any) -> Any:
            a, b = given
            return a(a, a) if isinstance(a, _Lanes) and a == b else None

    infer_global(operation)(Typing)
    lower_builtin(operation, _Lanes, _Lanes)(partial(_apply, instruction))


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")

load: Any = intrinsic(_load)
load_wide: Any = intrinsic(_load_wide)
store: Any = intrinsic(_store)
doubled: Any = intrinsic(_doubled)
to_bits: Any = intrinsic(_to_bits)
from_bits: Any = intrinsic(_from_bits)
splat: Any = intrinsic(_splat)
splat_like: Any = intrinsic(_splat_like)
splat_wide: Any = intrinsic(_splat_wide)
total: Any = intrinsic(_total)
totals: Any = intrinsic(_totals)
cumulate: Any = intrinsic(_cumulate)
preceding: Any = intrinsic(_preceding)
fma: Any = intrinsic(_fma)
minimum: Any = intrinsic(_minimum)
any_below: Any = intrinsic(_any_below)
below_bits: Any = intrinsic(_below_bits)
lowest_bit: Any = trailing_zeros
