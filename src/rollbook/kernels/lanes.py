"""Eight numbers at once: a numba type for LLVM's vectors, so that kernels read like shaders.

numba vectorises only simple loops by itself. Lanes of float32, int32 or bool take Python's
operators, and a plain number stands for eight of itself. Indices count elements of a
C-contiguous array of any shape, and are never checked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from rollbook.core.episode import Array

Lanes: TypeAlias = Any
WIDTH = 8

_CACHE_LINE = 64
_BYTE, _I32 = ir.IntType(8), ir.IntType(32)


def aligned(shape: tuple[int, ...], dtype: type) -> Array:
    """Make an array of zeros whose lanes never straddle two cache lines."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


class _LanesType(types.Type):
    def __init__(self, element: Any, machine_type: ir.Type) -> None:
        self.element = element
        self.vector = ir.VectorType(machine_type, WIDTH)
        super().__init__(name=f"Lanes({element})")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        super().__init__(manager, lanes, lanes.vector)


_FLOATS = _LanesType(types.float32, ir.FloatType())
_INTS = _LanesType(types.int32, _I32)
_MASK = _LanesType(types.boolean, ir.IntType(1))
_LANES_OF = {types.float32: _FLOATS, types.int32: _INTS}


def _common(*kinds: Any) -> _LanesType:
    for kind in kinds:
        if isinstance(kind, _LanesType):
            return kind
    return _INTS if all(isinstance(kind, types.Integer) for kind in kinds) else _FLOATS


def _widen(context: Any, builder: Any, value: Any, kind: Any, lanes: _LanesType) -> Any:
    if isinstance(kind, _LanesType):
        return value
    number = context.cast(builder, value, kind, lanes.element)
    first = builder.insert_element(lanes.vector(ir.Undefined), number, _I32(0))
    return builder.shuffle_vector(first, first, _INTS.vector([0] * WIDTH))


def _operands(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    lanes = _common(*kinds)
    return [_widen(context, builder, v, k, lanes) for v, k in zip(values, kinds, strict=True)]


def _define_operator(symbol: Any, emit: Callable[..., Any], result: Any = None) -> None:
    def result_type(left: Any, right: Any) -> Any:
        vectors = {kind for kind in (left, right) if isinstance(kind, _LanesType)}
        return (result or vectors.pop()) if len(vectors) == 1 else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _operands(context, builder, signature.args, values)
        return emit(builder, _common(*signature.args) == _FLOATS, *operands)

    type_callable(symbol)(lambda _: result_type)
    for other in (types.Number, types.Boolean):
        lower_builtin(symbol, _LanesType, other)(lower)
        lower_builtin(symbol, other, _LanesType)(lower)
    lower_builtin(symbol, _LanesType, _LanesType)(lower)


def _instruction(for_floats: str, for_ints: str, *comparison: str) -> Callable[..., Any]:
    return lambda builder, is_float, left, right: getattr(
        builder, for_floats if is_float else for_ints
    )(*comparison, left, right)


for _name, _instructions in {
    "add": ("fadd", "add"),
    "sub": ("fsub", "sub"),
    "mul": ("fmul", "mul"),
    "truediv": ("fdiv", "sdiv"),
    "and": ("and_", "and_"),
    "or": ("or_", "or_"),
    "lshift": ("shl", "shl"),
    "rshift": ("ashr", "ashr"),
}.items():
    for _form in (f"__{_name}__", f"__i{_name}__"):
        _define_operator(getattr(operator, _form), _instruction(*_instructions))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _compare = _instruction("fcmp_ordered", "icmp_signed", _sign)
    _define_operator(getattr(operator, _name), _compare, _MASK)


def _unary(result: Any, emit: Callable[[Any, Any], Any]) -> Any:
    def define(_: Any, lanes: Any) -> Any:
        return result(lanes), lambda _, builder, __, values: emit(builder, values[0])

    return intrinsic(define)


def _llvm_function(name: str) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        kind = ir.FunctionType(value.type, [value.type])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
        return builder.call(function, [value])

    return _unary(_FLOATS, emit)


sqrt, floor, ceil, absolute = map(_llvm_function, ("sqrt", "floor", "ceil", "fabs"))
to_floats = _unary(_FLOATS, lambda builder, ints: builder.sitofp(ints, _FLOATS.vector))
to_ints = _unary(_INTS, lambda builder, floats: builder.fptosi(floats, _INTS.vector))
bits_of = _unary(_INTS, lambda builder, floats: builder.bitcast(floats, _INTS.vector))
from_bits = _unary(_FLOATS, lambda builder, ints: builder.bitcast(ints, _FLOATS.vector))
# A mask as a number, with bit i set where lane i is true.
true_lanes = _unary(
    types.intp, lambda builder, mask: builder.zext(builder.bitcast(mask, _BYTE), cgutils.intp_t)
)
ALL_LANES = 2**WIDTH - 1
lowest_bit = _unary(types.intp, lambda builder, bits: builder.cttz(bits, cgutils.true_bit))
count_bits = _unary(types.intp, lambda builder, bits: builder.ctpop(bits))


@intrinsic
def lane_numbers(_: Any) -> Any:
    """Give lanes that hold 0 to 7."""
    return _INTS(), lambda *_: _INTS.vector(list(range(WIDTH)))


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """Give lanes that all hold `number`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _operands(context, builder, signature.args, values)[0]

    return _common(number)(number), lower


@intrinsic
def fma(_: Any, first: Any, second: Any, third: Any) -> Any:
    """Give `first * second + third`, rounded once on any CPU."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_FLOATS.vector, [_FLOATS.vector] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fma.v{WIDTH}f32")
        return builder.call(function, _operands(context, builder, signature.args, values))

    return _FLOATS(first, second, third), lower


@intrinsic
def select(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """Choose lane by lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        choices = _operands(context, builder, signature.args[1:], values[1:])
        return builder.select(values[0], *choices)

    return _common(if_true, if_false)(mask, if_true, if_false), lower


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Read eight neighbouring elements."""
    lanes = _LANES_OF[array.dtype]

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = _address(context, builder, array, *values)
        return builder.load(builder.bitcast(address, lanes.vector.as_pointer()), align=4)

    return lanes(array, types.intp), lower


@intrinsic
def load_flags(_: Any, array: Any, index: Any) -> Any:
    """Read eight neighbouring bools as a mask."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        flags = ir.VectorType(_BYTE, WIDTH)
        address = builder.bitcast(_address(context, builder, array, *values), flags.as_pointer())
        return builder.icmp_unsigned("!=", builder.load(address, align=1), flags([0] * WIDTH))

    return _MASK(array, types.intp), lower


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write eight neighbouring elements."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = _address(context, builder, array, *values[:2])
        builder.store(values[2], builder.bitcast(address, lanes.vector.as_pointer()), align=4)

    return types.void(array, types.intp, _LANES_OF[array.dtype]), lower


@intrinsic
def gather(_: Any, array: Any, indices: Any, offset: Any) -> Any:
    """Read the element `offset` places after each of eight indices."""
    lanes = _LANES_OF[array.dtype]

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        base = _address(context, builder, array, values[0], values[2])
        result = lanes.vector(ir.Undefined)
        for lane in map(_I32, range(WIDTH)):
            index = builder.zext(builder.extract_element(values[1], lane), ir.IntType(64))
            result = builder.insert_element(result, builder.load(builder.gep(base, [index])), lane)
        return result

    return lanes(array, _INTS, types.intp), lower


@intrinsic
def gather_pairs(_: Any, array: Any, indices: Any) -> Any:
    """Read the elements at eight indices, and those that follow them."""
    lanes = _LANES_OF[array.dtype]
    both, long = types.UniTuple(lanes, 2), ir.IntType(64)

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        base = _address(context, builder, array, values[0], long(0))
        pairs = ir.VectorType(long, WIDTH)(ir.Undefined)
        for lane in map(_I32, range(WIDTH)):
            address = builder.gep(
                base, [builder.zext(builder.extract_element(values[1], lane), long)]
            )
            pair = builder.load(builder.bitcast(address, long.as_pointer()), align=4)
            pairs = builder.insert_element(pairs, pair, lane)
        flat = builder.bitcast(pairs, ir.VectorType(lanes.vector.element, 2 * WIDTH))
        places = (_INTS.vector(list(range(first, 2 * WIDTH, 2))) for first in (0, 1))
        return context.make_tuple(
            builder, both, [builder.shuffle_vector(flat, flat, place) for place in places]
        )

    return both(array, _INTS), lower


@intrinsic
def transpose(_: Any, source: Any, indices: Any, target: Any, index: Any, stride: Any) -> Any:
    """Read eight floats at each of `indices`. Write the columns at `index`, `stride` apart."""
    rounds = (
        (1, [0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]),
        (2, [0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]),
        (4, [0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]),
    )

    def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
        def at(kind: Any, array: Any, place: Any) -> Any:
            address = _address(context, builder, kind, array, place)
            return builder.bitcast(address, _FLOATS.vector.as_pointer())

        starts = (builder.extract_element(values[1], _I32(lane)) for lane in range(WIDTH))
        rows = [
            builder.load(at(source, values[0], builder.zext(start, cgutils.intp_t)), align=4)
            for start in starts
        ]
        for gap, *masks in rounds:
            for low in (n for n in range(WIDTH) if not n & gap):
                pair = rows[low], rows[low + gap]
                rows[low], rows[low + gap] = (
                    builder.shuffle_vector(*pair, _INTS.vector(m)) for m in masks
                )
        for column, row in zip((0, 2, 1, 3, 4, 6, 5, 7), rows, strict=True):
            place = builder.add(values[3], builder.mul(values[4], cgutils.intp_t(column)))
            builder.store(row, at(target, values[2], place), align=4)

    return types.void(source, _INTS, target, types.intp, types.intp), lower


@intrinsic
def first_lane(_: Any, lanes: Any) -> Any:
    """Give lane 0 as a number."""
    return lanes.element(lanes), lambda _, builder, __, values: builder.extract_element(
        values[0], _I32(0)
    )


@intrinsic
def load_bytes(_: Any, array: Any, index: Any) -> Any:
    """Read eight neighbouring uint8 as whole numbers."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        narrow = ir.VectorType(_BYTE, WIDTH).as_pointer()
        address = builder.bitcast(_address(context, builder, array, *values), narrow)
        return builder.zext(builder.load(address, align=1), _INTS.vector)

    return _INTS(array, types.intp), lower


@intrinsic
def store_bytes(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write the low bytes of eight whole numbers to an array of uint8."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
        narrow = builder.trunc(values[2], ir.VectorType(_BYTE, WIDTH))
        address = _address(context, builder, array, *values[:2])
        builder.store(narrow, builder.bitcast(address, narrow.type.as_pointer()), align=1)

    return types.void(array, types.intp, _INTS), lower


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring an element into the cache. It need not exist."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = builder.bitcast(_address(context, builder, array, *values), _BYTE.as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _I32(0), _I32(3), _I32(1)])

    return types.void(array, types.intp), lower


@intrinsic
def permute(_: Any, lanes: Any, order: Any) -> Any:
    """Give the floats that the low three bits of `order` name."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        if "+avx2" in context.codegen().magic_tuple()[2]:  # LLVM does not find this one by itself
            kind = ir.FunctionType(_FLOATS.vector, [_FLOATS.vector, _INTS.vector])
            return builder.call(
                cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.permps"), values
            )
        values = values[0], builder.and_(values[1], _INTS.vector([WIDTH - 1] * WIDTH))
        result = lanes.vector(ir.Undefined)
        for lane in map(_I32, range(WIDTH)):
            chosen = builder.extract_element(values[0], builder.extract_element(values[1], lane))
            result = builder.insert_element(result, chosen, lane)
        return result

    return lanes(lanes, _INTS), lower


@intrinsic
def stream(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write eight elements past the cache, at an address that 32 divides. End with `fence`."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = _address(context, builder, array, *values[:2])
        written = builder.store(
            values[2], builder.bitcast(address, lanes.vector.as_pointer()), align=4 * WIDTH
        )
        written.set_metadata("nontemporal", builder.module.add_metadata([_I32(1)]))

    return types.void(array, types.intp, _LANES_OF[array.dtype]), lower


@intrinsic
def fence(_: Any) -> Any:
    """Make all that was streamed visible to other threads."""

    def lower(context: Any, builder: Any, *_: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), lower
