"""The makers of iterators and ranges that behave as Python's do where Numba's own do not."""

from collections.abc import Sequence
from typing import TypeVar

from numba.core import cgutils, types
from numba.core.imputils import RefType, call_getiter, call_iternext, iternext_impl, lower_builtin

from vertexflow.compiler import library
from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.blocks import KEY, VALUE, EntryBlock
from vertexflow.compiler.numba.compilation import Compilation, compilation_of
from vertexflow.compiler.numba.listed.table import Call
from vertexflow.compiler.numba.native_types import I64, INT, pack, struct_model
from vertexflow.compiler.numba.rules import (
    Builder,
    Context,
    Rule,
    Type,
    Value,
    converting,
    fail_if,
    keep,
    preparing,
    temporary,
)
from vertexflow.compiler.numba.scalars import as_numpy
from vertexflow.compiler.numba.value_types import TablePart, TableType

T = TypeVar("T")
RANGE = types.range_state64_type
_MOST_STEPS = 2**63 - 1  # a longer range is cut to this, which no loop reaches
_HIGHEST_START = 2**62  # of `enumerate`; no loop is long enough to overflow a count that starts here


class Converted(types.SimpleIteratorType):  # type: ignore[misc]
    """Yields the items of another iterator as another type."""

    def __init__(self, inner: Type, item: Type) -> None:
        self.inner = inner
        super().__init__(f"converted({inner}, {item})", item)


class TableCursor(types.SimpleIteratorType):  # type: ignore[misc]
    """Yields the keys, the values or the items of a dict or a set, and raises if its keys change meanwhile."""

    def __init__(self, table: TableType, part: str) -> None:
        self.table, self.part = table, part
        items = {"keys": table.keys, "values": table.values, "items": types.Tuple([table.keys, table.values])}
        super().__init__(f"{part}_of({table})", items[part])


class Mapped(types.SimpleIteratorType):  # type: ignore[misc]
    """Yields what a function gives for each item of another iterator."""

    def __init__(self, function: Type, inner: Type, item: Type) -> None:
        self.function, self.inner = function, inner
        super().__init__(f"mapped({function}, {inner})", item)


struct_model(Mapped, lambda typ: [("inner", typ.inner), ("function", typ.function)])
struct_model(Converted, lambda typ: [("inner", typ.inner)])
# `count` and `size` are the numbers of keys and of entries when the loop began. `next` is past `size` at the end.
struct_model(
    TableCursor,
    lambda typ: [("table", typ.table), ("count", INT), ("size", INT), ("next", types.EphemeralPointer(INT))],
)


def _forward(context: Context, builder: Builder, typ: Type, iterator: Value, result: Value) -> Value:
    """Yields the next item of the iterator inside, and returns whether there was one."""
    step = call_iternext(context, builder, typ.inner, builder.extract_value(iterator, 0))
    result.set_valid(step.is_valid())
    with builder.if_then(step.is_valid()):
        result.yield_(context.cast(builder, step.yielded_value(), typ.inner.yield_type, typ.yield_type))
    return step.is_valid()


@lower_builtin("iternext", Converted)  # type: ignore[untyped-decorator]
@iternext_impl(RefType.NEW)  # type: ignore[untyped-decorator]
def _next_converted(context: Context, builder: Builder, signature: Type, values: list[Value], result: Value) -> None:
    _forward(context, builder, signature.args[0], values[0], result)


@lower_builtin("iternext", Mapped)  # type: ignore[untyped-decorator]
@iternext_impl(RefType.NEW)  # type: ignore[untyped-decorator]
def _next_mapped(context: Context, builder: Builder, signature: Type, values: list[Value], result: Value) -> None:
    typ = signature.args[0]
    inner, function = cgutils.unpack_tuple(builder, values[0], 2)
    step = call_iternext(context, builder, typ.inner, inner)
    result.set_valid(step.is_valid())
    with builder.if_then(step.is_valid()):
        item = step.yielded_value()
        apply = _application(compilation_of(context), typ.function, typ.inner)
        with temporary(context, builder, typ.inner.yield_type, item):
            result.yield_(apply.code(context, builder, [function, item]))


def _application(compilation: Compilation, function: Type, iterator: Type) -> Rule:
    """Returns the rule that calls a function with one item of an iterator."""
    return compilation.call(compilation.written("function, item", "function(item)"), (function, iterator.yield_type))


def mapped(call: Call) -> Rule:
    """Compiles `map(function, iterable)`."""
    function, iterator = call.given[0], call.compilation.required(iter, call.given[1:])
    typ = Mapped(function, iterator.result, _application(call.compilation, function, iterator.result).result)

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        inner = iterator.code(context, builder, values[1:])
        return pack(context, builder, typ, [inner, keep(context, builder, function, values[0])])

    return Rule(typ, code)


@lower_builtin("iternext", TableCursor)  # type: ignore[untyped-decorator]
@iternext_impl(RefType.BORROWED)  # type: ignore[untyped-decorator]
def _next_entry(context: Context, builder: Builder, signature: Type, values: list[Value], result: Value) -> None:
    typ = signature.args[0]
    table, count, size, cursor = cgutils.unpack_tuple(builder, values[0], 4)
    block = EntryBlock(context, builder, typ.table, table)
    result.set_valid(False)
    with builder.if_then(builder.icmp_signed("<=", builder.load(cursor), size), likely=True):
        has_changed = builder.or_(
            builder.icmp_signed("!=", block.count, count), builder.icmp_signed("!=", block.size, size)
        )
        fail_if(context, builder, has_changed, RuntimeError, "a dict or a set changed size during iteration")
        with cgutils.for_range(builder, builder.add(size, I64(1)), start=builder.load(cursor)) as loop:
            builder.store(builder.add(loop.index, I64(1)), cursor)
            with (
                builder.if_then(builder.icmp_signed("<", loop.index, size)),
                builder.if_then(block.is_live(loop.index)),
            ):
                key, value = block.get(loop.index, KEY), block.get(loop.index, VALUE)
                items = {"keys": key, "values": value}
                result.yield_(items.get(typ.part) or context.make_tuple(builder, typ.yield_type, [key, value]))
                result.set_valid(True)
                loop.do_break()


def over_table(call: Call) -> Rule:
    """Compiles `iter` for a set, a dict or one of its views."""
    (owner,) = call.given
    typ = TableCursor(owner.table, owner.part) if isinstance(owner, TablePart) else TableCursor(owner, "keys")

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        block, table = EntryBlock(context, builder, typ.table, values[0]), keep(context, builder, typ.table, values[0])
        return pack(context, builder, typ, [table, block.count, block.size, cgutils.alloca_once_value(builder, I64(1))])

    return Rule(typ, code)


def over_iterable(call: Call) -> Rule:
    """Compiles `iter` with Numba's own iterator."""
    return _numbas_iterator(getattr(call.given[0], "thawed", call.given[0]))


def _numbas_iterator(owner: Type) -> Rule:
    return Rule(owner.iterator_type, lambda context, builder, values: call_getiter(context, builder, owner, values[0]))


def converted(rule: Rule, item: Type) -> Rule:
    """Wraps a rule that makes an iterator, so that the iterator yields its items as the type `item`."""
    if item == rule.result.yield_type:
        return rule
    typ = Converted(rule.result, item)
    return Rule(typ, lambda c, builder, values: pack(c, builder, typ, [rule.code(c, builder, values)]))


def over_array(call: Call) -> Rule:
    """Compiles `iter(array)`, which yields NumPy's scalars and not Python's numbers."""
    rule = over_iterable(call)
    return converted(rule, as_numpy(rule.result.yield_type))


def over_items(call: Call) -> Rule:
    """Compiles `array.flat` and `np.ndenumerate(array)`, as iterators."""
    rule = call.compilation.numbas(call.function, call.given)
    item = rule.result.yield_type
    if isinstance(item, types.BaseTuple):  # an index and an item
        return converted(rule, types.Tuple([item[0], as_numpy(item[1])]))
    return converted(rule, as_numpy(item))


def over_tuple(call: Call) -> Rule:
    """Compiles `iter(tuple)`, after bringing the members to one type."""
    uniform = call.compilation.uniform(call.given[0])
    if uniform is None:
        raise Uncompilable("a loop over a tuple compiles only if it has items, all of one type: unpack it instead")
    return converting(call.given, (uniform,), _numbas_iterator(uniform))


def range_arguments(given: Sequence[T], zero: T, one: T) -> tuple[T, T, T]:
    """Returns the start, the stop and the step that one, two or three arguments of `range` stand for."""
    if len(given) == 1:
        return zero, given[0], one
    return given[0], given[1], given[2] if len(given) == 3 else one


def new_range(call: Call) -> Rule:
    """Compiles `range(...)`, which raises at once for a step of 0."""

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        start, stop, step = range_arguments(values, zero=I64(0), one=I64(1))
        fail_if(context, builder, builder.icmp_signed("==", step, I64(0)), ValueError, "range() arg 3 must not be zero")
        return pack(context, builder, RANGE, [start, stop, step])

    return Rule(RANGE, code)


def _count(builder: Builder, start: Value, stop: Value, step: Value) -> Value:
    """Returns the length of a range as an unsigned number, since its ends can be over 2**63 apart."""
    rising = builder.icmp_signed(">", step, I64(0))
    low, high = builder.select(rising, start, stop), builder.select(rising, stop, start)
    stride = builder.select(rising, step, builder.neg(step))
    count = builder.add(builder.udiv(builder.sub(builder.sub(high, low), I64(1)), stride), I64(1))
    return builder.select(builder.icmp_signed("<", low, high), count, I64(0))


def range_length(call: Call) -> Rule:
    """Compiles `len(range)`, which raises if an int64 cannot hold the length."""

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        count = _count(builder, *cgutils.unpack_tuple(builder, values[0], 3))
        fail_if(context, builder, builder.icmp_signed("<", count, I64(0)), OverflowError, library.OVERFLOW)
        return count

    return Rule(INT, code)


def over_range(call: Call) -> Rule:
    """Compiles `iter(range)`, with a count of steps that does not overflow."""

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        start, stop, step = cgutils.unpack_tuple(builder, values[0], 3)
        count = _count(builder, start, stop, step)
        count = builder.select(builder.icmp_signed("<", count, I64(0)), I64(_MOST_STEPS), count)
        iterator = context.make_helper(builder, RANGE.iterator_type)
        iterator.iter, iterator.count = (cgutils.alloca_once_value(builder, value) for value in (start, count))
        iterator.stop, iterator.step = stop, step
        return iterator._getvalue()

    return Rule(RANGE.iterator_type, code)


def _of_iterators(call: Call, iterables: Sequence[Type], rest: Sequence[Rule] = ()) -> Rule:
    """Gives Numba's `zip` or `enumerate` our iterators, and not those that it would make."""
    conversions = [*(call.compilation.required(iter, (typ,)) for typ in iterables), *rest]
    return preparing(conversions, call.compilation.numbas(call.function, tuple(each.result for each in conversions)))


def zipped(call: Call) -> Rule:
    """Compiles `zip(*iterables)`."""
    return _of_iterators(call, call.given)


def enumerated(call: Call) -> Rule:
    """Compiles `enumerate`, which raises for a start so high that its count could overflow."""

    def start(context: Context, builder: Builder, values: list[Value]) -> Value:
        too_high = builder.icmp_signed(">", values[0], I64(_HIGHEST_START))
        fail_if(context, builder, too_high, OverflowError, library.OVERFLOW)
        return values[0]

    has_start = len(call.given) > 1
    return _of_iterators(call, call.given[:1], [Rule(INT, start)] if has_start else [])


def next_item(call: Call) -> Rule:
    """Compiles `next(iterator)`."""
    (typ,) = call.given

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        step = call_iternext(context, builder, typ, values[0])
        fail_if(context, builder, builder.not_(step.is_valid()), StopIteration, "")
        return step.yielded_value()

    return Rule(typ.yield_type, code)
