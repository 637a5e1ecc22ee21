"""A Numba type for several numbers in vector registers, so that a kernel can say what it means.

A compiler vectorises a plain loop only if it can prove that this is safe, and silently gives up on
a maximum, a call or a branch. A `Lanes` value is a vector by construction. It takes the usual
operators, a plain number spreads over all of its lanes in its own dtype, and `where` stands in for
``if``. LLVM turns these into whatever the processor has: AVX-512, AVX2 or NEON.

This file teaches Numba that type. It is the only one that speaks LLVM, and holds no mathematics.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

# Two registers of float32, so that one can be worked on while the other waits for a result.
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 32 if "+avx512f" in _FEATURES else 16
_WORD = ir.IntType(32)


class Lanes(types.Type):
    """`LANES` floats, integers or booleans."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, LANES))


def _shuffled(builder: Any, x: Any, sources: list[int]) -> Any:
    return builder.shuffle_vector(x, x, ir.Constant(ir.VectorType(_WORD, LANES), sources))


def _spread(context: Any, builder: Any, x: Any, kind: Any, target: Lanes) -> Any:
    if isinstance(kind, Lanes):
        return x
    blank = ir.Constant(context.get_value_type(target), None)
    first = builder.insert_element(blank, context.cast(builder, x, kind, target.dtype), _WORD(0))
    return _shuffled(builder, first, [0] * LANES)


def _define(operation: Any, on_floats: Any, on_integers: Any, *, compares: bool = False) -> None:
    """Give an operator to lanes. Each ``on_`` function takes a builder and two vectors."""

    @type_callable(operation)
    def infer(context: Any) -> Any:
        def result(a: Any, b: Any) -> Any:
            kind = a if isinstance(a, Lanes) else b if isinstance(b, Lanes) else None
            return Lanes(types.boolean) if kind and compares else kind

        return result

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = next(x for x in signature.args if isinstance(x, Lanes))
        pairs = zip(values, signature.args, strict=True)
        chosen = on_floats if isinstance(kind.dtype, types.Float) else on_integers
        return chosen(builder, *(_spread(context, builder, *pair, kind) for pair in pairs))

    for pattern in [(Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)]:
        lower_builtin(operation, *pattern)(emit)


def _float(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=("contract",))


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


_define(operator.add, _float("fadd"), ir.IRBuilder.add)
_define(operator.iadd, _float("fadd"), ir.IRBuilder.add)
_define(operator.sub, _float("fsub"), ir.IRBuilder.sub)
_define(operator.mul, _float("fmul"), ir.IRBuilder.mul)
_define(operator.truediv, _float("fdiv"), None)
_define(operator.lshift, None, ir.IRBuilder.shl)
_define(operator.rshift, None, ir.IRBuilder.ashr)
_define(operator.and_, None, ir.IRBuilder.and_)
_define(operator.or_, None, ir.IRBuilder.or_)
_define(operator.lt, _comparison("<"), None, compares=True)
_define(operator.gt, _comparison(">"), None, compares=True)
_define(operator.eq, _comparison("=="), None, compares=True)


@intrinsic
def spread(typing_context: Any, number: Any, like: Any) -> Any:
    """A number in every lane, in the dtype of ``like``: lanes, an array or a number."""
    kind = Lanes(getattr(like, "dtype", like))
    return kind(number, like), lambda c, builder, _, x: _spread(c, builder, x[0], number, kind)


@intrinsic
def where(typing_context: Any, condition: Any, yes: Any, no: Any) -> Any:
    """``np.where``. One of the two choices may be a plain number."""
    kind = yes if isinstance(yes, Lanes) else no

    def emit(context: Any, builder: Any, signature: Any, x: Any) -> Any:
        choices = (_spread(context, builder, x[i], signature.args[i], kind) for i in (1, 2))
        return builder.select(x[0], *choices)

    return kind(condition, yes, no), emit


@intrinsic
def convert(typing_context: Any, x: Any, like: Any) -> Any:
    """Floats, integers or booleans as floats, in the dtype of the lanes ``like``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not isinstance(x.dtype, types.Float):
            change = builder.uitofp if x.dtype == types.boolean else builder.sitofp
        else:
            change = builder.fpext if x.dtype.bitwidth < like.dtype.bitwidth else builder.fptrunc
        return change(values[0], values[1].type)

    return like(x, like), emit


@intrinsic
def reinterpret(typing_context: Any, x: Any) -> Any:
    """The bits of floats as integers, or of integers as floats."""
    other = "int" if isinstance(x.dtype, types.Float) else "float"
    kind = Lanes(getattr(types, f"{other}{x.dtype.bitwidth}"))
    return kind(x), lambda c, builder, _, values: builder.bitcast(values[0], c.get_value_type(kind))


def _across(combine: Callable[..., Any]) -> Any:
    def fold(typing_context: Any, x: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            total = values[0]
            for bit in reversed(range(LANES.bit_length() - 1)):
                partner = _shuffled(builder, total, [i ^ (1 << bit) for i in range(LANES)])
                total = combine(builder, total, partner)
            return builder.extract_element(total, _WORD(0))

        return x.dtype(x), emit

    return intrinsic(fold)


# Each gives one plain number. The maximum is for lanes without NaN.
sum_across = _across(_float("fadd"))
max_across = _across(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any]:
    """Where ``array[start]`` is, and how many entries the array has from there on."""
    if (signature.args[0].ndim, signature.args[0].layout) != (1, "C"):
        raise TypeError("Lanes need a flat, contiguous array.")
    array = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(array.data, [values[1]]), builder.sub(array.nitems, values[1])


def _move(builder: Any, x: Any, address: Any, room: Any, *, loading: bool) -> Any:
    """Load or store a vector. At the end of the array, only the lanes that fit take part."""
    slot, whole = (
        cgutils.alloca_once_value(builder, x),
        builder.bitcast(address, x.type.as_pointer()),
    )
    with builder.if_else(builder.icmp_signed(">=", room, room.type(LANES)), likely=True) as cases:
        with cases[0]:
            if loading:
                builder.store(builder.load(whole, align=1), slot)
            else:
                builder.store(x, whole, align=1)
        with cases[1]:
            places = ir.Constant(ir.VectorType(_WORD, LANES), list(range(LANES)))
            count = builder.insert_element(places, builder.trunc(room, _WORD), _WORD(0))
            mask = builder.icmp_signed("<", places, _shuffled(builder, count, [0] * LANES))
            operands = [whole, _WORD(1), mask, x] if loading else [x, whole, _WORD(1), mask]
            name = f"{'load' if loading else 'store'}.v{LANES}{x.type.element.intrinsic_name}.p0"
            moved = _call(builder, f"llvm.masked.{name}", x.type if loading else None, operands)
            builder.store(moved if loading else x, slot)
    return builder.load(slot)


def _call(builder: Any, name: str, result: Any, operands: list[Any]) -> Any:
    kind = ir.FunctionType(result or ir.VoidType(), [x.type for x in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


@intrinsic
def load(typing_context: Any, array: Any, start: Any, filler: Any) -> Any:
    """``array[start : start + LANES]``, with ``filler`` in the lanes that lie past its end."""
    kind = Lanes(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        fillers = _spread(context, builder, values[2], filler, kind)
        return _move(builder, fillers, *_address(context, builder, signature, values), loading=True)

    return kind(array, types.intp, filler), emit


@intrinsic
def store(typing_context: Any, array: Any, start: Any, x: Any) -> Any:
    """``array[start : start + LANES] = x``, leaving out the lanes that lie past its end."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _move(builder, values[2], *_address(context, builder, signature, values), loading=False)
        return context.get_dummy_value()

    return types.none(array, types.intp, Lanes(array.dtype)), emit


@intrinsic
def prefetch(typing_context: Any, array: Any, start: Any) -> Any:
    """Ask for entries that will be needed soon. It is a hint, and harmless past the array's end."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.bitcast(_address(context, builder, signature, values)[0], cgutils.voidptr_t)
        for offset in range(0, LANES * array.dtype.bitwidth // 8, 64):
            line = builder.gep(first, [_WORD(offset)])
            _call(builder, "llvm.prefetch.p0", None, [line, _WORD(0), _WORD(2), _WORD(1)])
        return context.get_dummy_value()

    return types.none(array, types.intp), emit
