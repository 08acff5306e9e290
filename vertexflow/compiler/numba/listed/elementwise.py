"""Applies a rule for single items to whole arrays, with NumPy's broadcasting and its care for overlapping memory."""

import contextlib
import functools
from collections.abc import Callable, Sequence

from numba.core import cgutils, types
from numba.np import arrayobj

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.listed.ufuncs import conversion, item_type
from vertexflow.compiler.numba.native_types import I64, INT
from vertexflow.compiler.numba.rules import (
    Builder,
    Context,
    Rule,
    Type,
    Value,
    fail_if,
    identity,
    keep,
    preparing,
    released_on_failure,
    temporary,
)
from vertexflow.compiler.numba.scalars import as_numpy, machine

_MISMATCH = "operands could not be broadcast together"


class _Array:
    """Emits the code that reads and writes the items of one array."""

    def __init__(self, context: Context, builder: Builder, typ: Type, value: Value) -> None:
        self.context, self.builder = context, builder
        self.type, self.value = typ, value
        self.parts = context.make_array(typ)(context, builder, value)
        self.shape = cgutils.unpack_tuple(builder, self.parts.shape, typ.ndim)
        self.strides = cgutils.unpack_tuple(builder, self.parts.strides, typ.ndim)
        self.data = self.parts.data

    def address(self, index: Sequence[Value]) -> Value:
        """Returns where the item is, for an index into a shape that this array is broadcast to."""
        builder, offset = self.builder, I64(0)
        for position, length, stride in zip(index[-self.type.ndim :], self.shape, self.strides, strict=True):
            stride = builder.select(builder.icmp_signed("==", length, I64(1)), I64(0), stride)
            offset = builder.add(offset, builder.mul(position, stride))
        return builder.bitcast(builder.gep(builder.bitcast(self.data, cgutils.voidptr_t), [offset]), self.data.type)

    def load(self, address: Value) -> Value:
        item = arrayobj.load_item(self.context, self.builder, self.type, address)
        return self.context.cast(self.builder, item, self.type.dtype, item_type(self.type))

    def store(self, address: Value, item: Value) -> None:
        item = self.context.cast(self.builder, item, item_type(self.type), self.type.dtype)
        arrayobj.store_item(self.context, self.builder, self.type, item, address)

    def overlaps(self, other: "_Array") -> Value:
        """Tells whether writing one array item by item could change what is yet to be read from the other."""
        builder = self.builder
        (low, high), (other_low, other_high) = self.extent(), other.extent()
        meet = builder.and_(builder.icmp_unsigned("<", low, other_high), builder.icmp_unsigned("<", other_low, high))
        if (self.type.ndim, self.type.dtype) != (other.type.ndim, other.type.dtype):
            return meet
        same = _all_equal(builder, [low, *self.shape, *self.strides], [other_low, *other.shape, *other.strides])
        return builder.and_(meet, builder.not_(same))

    def extent(self) -> tuple[Value, Value]:
        """Returns the address of the array's first byte, and the one after its last."""
        lower, upper = arrayobj.offset_bounds_from_strides(
            self.context, self.builder, self.type, self.parts, self.shape, self.strides
        )
        start, end = arrayobj.compute_memory_extents(self.context, self.builder, lower, upper, self.data)
        return start, end


def _all_equal(builder: Builder, these: Sequence[Value], those: Sequence[Value]) -> Value:
    tests = [builder.icmp_signed("==", *pair) for pair in zip(these, those, strict=True)]
    return functools.reduce(builder.and_, tests, cgutils.true_bit)


def mapped(given: Sequence[Type], wanted: Sequence[Type], item_rule: Rule, layout: str | None = None) -> Rule:
    """Makes a rule for a new array of `item_rule`'s results, from operands whose items are converted to `wanted`.

    Without an array among the operands, the result is a single item.
    """
    arrays = [typ for typ in given if isinstance(typ, types.Array)]
    before, item_rule = _conversions(given, wanted, item_rule)
    if not arrays:
        return preparing(before, item_rule)
    ndim = max(typ.ndim for typ in arrays)
    if layout is None:  # NumPy keeps the order of columns if all the operands have it
        layout = "F" if ndim > 1 and all(typ.layout == "F" for typ in arrays if typ.ndim > 1) else "C"
    result = types.Array(machine(item_rule.result), ndim, layout)

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        return _new(context, builder, result, _operands(context, builder, given, values), item_rule)

    return preparing(before, Rule(result, code))


def cast(array: Type, dtype: Type, layout: str | None = None) -> Rule:
    """Makes a rule that copies an array, and converts its items to `dtype`."""
    item = as_numpy(dtype)
    return mapped([array], [item], identity(item), layout)


def stored(out: Type, given: Sequence[Type], wanted: Sequence[Type], item_rule: Rule) -> Rule:
    """Makes a rule that fills an array of type `out` as `mapped` fills a new one. It takes it first, and returns it."""
    if any(isinstance(typ, types.Array) and typ.ndim > out.ndim for typ in given):
        raise Uncompilable("an array is stored in one of fewer dimensions")
    before, item_rule = _conversions(given, wanted, item_rule)

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        target = _Array(context, builder, out, values[0])
        operands = _operands(context, builder, given, values[1:])
        with contextlib.ExitStack() as copies:
            for position, operand in enumerate(operands):
                if isinstance(operand, _Array) and operand.value is not target.value:
                    _require_broadcast(operand, target.shape)
                    operands[position] = _apart_from(target, operand, copies)
            _fill(target, operands, item_rule)
        return keep(context, builder, out, values[0])

    return preparing([None, *before], Rule(out, code))


def allocated(item: Type, shape: Type) -> Rule:
    """Makes a rule for a new array of a shape, which is an int or a tuple of them."""
    typ = types.Array(item, len(shape) if isinstance(shape, types.BaseTuple) else 1, "C")

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        lengths = cgutils.unpack_tuple(builder, values[0], typ.ndim) if isinstance(shape, types.BaseTuple) else values
        for length in lengths:
            negative = builder.icmp_signed("<", length, I64(0))
            fail_if(context, builder, negative, ValueError, "negative dimensions are not allowed")
        return arrayobj._empty_nd_impl(context, builder, typ, lengths)._getvalue()

    return Rule(typ, code)


def viewed(
    array: Type, view: Type, form: Callable[[Builder, list[Value], list[Value]], tuple[list[Value], list[Value]]]
) -> Rule:
    """Makes a rule for a view of an array's memory. `form` gives its shape and strides from those of the array."""

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        source = _Array(context, builder, array, values[0])
        made = context.make_array(view)(context, builder)
        data = builder.bitcast(source.data, made.data.type)
        shape, strides = form(builder, source.shape, source.strides)
        arrayobj.populate_array(made, data, shape, strides, source.parts.itemsize, source.parts.meminfo)
        return keep(context, builder, view, made._getvalue())

    return Rule(view, code)


def filled(array: Type, number: int) -> Rule:
    """Makes a rule that sets all the items of an array to a constant, and returns it."""
    item = item_type(array)
    return stored(array, [], [], Rule(item, lambda c, builder, values: c.cast(builder, I64(number), INT, item)))


def _conversions(given: Sequence[Type], wanted: Sequence[Type], rule: Rule) -> tuple[list[Rule | None], Rule]:
    """Returns the conversions to do before the loop, and the rule with those to do for each item.

    Single numbers are converted before, so that one out of bounds raises for an empty array too.
    """
    pairs = [(isinstance(g, types.Array), conversion(item_type(g), w)) for g, w in zip(given, wanted, strict=True)]
    before = [None if is_array else convert for is_array, convert in pairs]
    return before, preparing([convert if is_array else None for is_array, convert in pairs], rule)


def _operands(context: Context, builder: Builder, given: Sequence[Type], values: list[Value]) -> list[_Array | Value]:
    pairs = zip(given, values, strict=True)
    return [_Array(context, builder, typ, value) if isinstance(typ, types.Array) else value for typ, value in pairs]


def _require_broadcast(array: _Array, shape: Sequence[Value]) -> None:
    """Emits a check that an array can be broadcast to a shape."""
    builder = array.builder
    for length, wanted in zip(array.shape, shape[-len(array.shape) :], strict=True):
        other = builder.and_(builder.icmp_signed("!=", length, wanted), builder.icmp_signed("!=", length, I64(1)))
        fail_if(array.context, builder, other, ValueError, _MISMATCH)


def _new(context: Context, builder: Builder, typ: Type, operands: Sequence[_Array | Value], item_rule: Rule) -> Value:
    """Emits a new array of the shape that the operands broadcast to, filled with the results of `item_rule`."""
    arrays = [operand for operand in operands if isinstance(operand, _Array)]
    shape = [I64(1)] * typ.ndim
    for array in arrays:
        for axis, length in enumerate(array.shape, typ.ndim - len(array.shape)):
            shape[axis] = builder.select(builder.icmp_signed("==", length, I64(1)), shape[axis], length)
    for array in arrays[:-1]:  # the last one fits, as the shape was just taken from it
        _require_broadcast(array, shape)
    value = arrayobj._empty_nd_impl(context, builder, typ, shape)._getvalue()
    with released_on_failure(context, builder, typ, value):
        _fill(_Array(context, builder, typ, value), operands, item_rule)
    return value


def _apart_from(target: _Array, operand: _Array, copies: contextlib.ExitStack) -> _Array:
    """Returns the operand, or a copy of it if it overlaps the target. Leaving `copies` releases the copy."""
    context, builder = target.context, target.builder
    typ = operand.type.copy(layout="C" if operand.type.layout == "A" else operand.type.layout, readonly=False)
    chosen = cgutils.alloca_once_value(builder, operand.value)
    copy = cgutils.alloca_once_value(builder, context.get_constant_null(typ))
    with cgutils.if_unlikely(builder, operand.overlaps(target)):
        made = _new(context, builder, typ, [operand], identity(item_type(typ)))
        builder.store(made, chosen)
        builder.store(made, copy)
    copies.enter_context(temporary(context, builder, typ, builder.load(copy)))
    return _Array(context, builder, operand.type, builder.load(chosen))


def _fill(target: _Array, operands: Sequence[_Array | Value], item_rule: Rule) -> None:
    """Emits one flat loop, which LLVM can vectorise, for arrays that lie alike, and nested loops for any others."""
    context, builder = target.context, target.builder
    arrays = [operand for operand in operands if isinstance(operand, _Array) and operand.value is not target.value]

    def visit(address_in: Callable[[_Array], Value]) -> None:
        items = [each.load(address_in(each)) if isinstance(each, _Array) else each for each in operands]
        target.store(address_in(target), item_rule.code(context, builder, items))

    def flat() -> None:
        with cgutils.for_range(builder, target.parts.nitems) as loop:
            visit(lambda array: builder.gep(array.data, [loop.index], inbounds=True))

    def nested() -> None:
        with cgutils.loop_nest(builder, target.shape, I64) as index:
            visit(lambda array: array.address(index))

    form = target.type.ndim, target.type.layout
    if target.type.layout == "A" or any((array.type.ndim, array.type.layout) != form for array in arrays):
        nested()
    elif not arrays:
        flat()
    else:
        alike = _all_equal(builder, [length for array in arrays for length in array.shape], target.shape * len(arrays))
        with builder.if_else(alike, likely=True) as (same_shape, broadcast):
            with same_shape:
                flat()
            with broadcast:
                nested()
