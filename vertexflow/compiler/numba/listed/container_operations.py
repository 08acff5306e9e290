"""The listed operations on tuples, ranges and lists, and the built-in functions that loop over them."""

import operator

from numba.core import types

from vertexflow.compiler import library
from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba import operations
from vertexflow.compiler.numba.blocks import ListBlock
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.listed import container_library as own
from vertexflow.compiler.numba.listed import iteration
from vertexflow.compiler.numba.listed.number_operations import EQUALITY, ORDER, as_in_kernel
from vertexflow.compiler.numba.listed.storing import items_of_last, last, storing, without_result
from vertexflow.compiler.numba.listed.table import Call, Maker, again, by, by_numba, each, fresh, listed, written
from vertexflow.compiler.numba.native_types import INT, describe
from vertexflow.compiler.numba.rules import (
    Builder,
    Context,
    Rule,
    Type,
    Value,
    cast_rule,
    constant_rule,
    converting,
    identity,
    keep,
    taking,
)
from vertexflow.compiler.numba.value_types import FrozenList, Unknown

_SIGNS = {operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.ge: ">="}


def _list_store(call: Call) -> Rule:
    """Compiles a store into a list, with the item converted to the list's type."""
    wanted = (*call.given[:-1], call.given[0].dtype)
    return converting(call.given, wanted, call.compilation.numbas(call.function, wanted))


def _append(call: Call) -> Rule:
    typ = call.given[0]
    append = Rule(types.none, lambda c, builder, values: ListBlock(c, builder, typ, values[0]).append(values[1]))
    return converting(call.given, (typ, typ.dtype), append)


def _size(call: Call) -> Rule:
    typ = getattr(call.given[0], "thawed", call.given[0])
    return Rule(INT, lambda context, builder, values: ListBlock(context, builder, typ, values[0]).size)


def _as_long_tuple(make: Maker) -> Maker:
    """Returns a maker that compiles an operation on tuples as `make` does for lists. A list result must be new."""

    def of_lists(call: Call) -> Rule:
        rule = call.prepared([_tuple_to_list(call.compilation, typ, call.given) for typ in call.given], make)
        if isinstance(rule.result, types.List):
            return rule._replace(result=FrozenList(tuple, rule.result.dtype))
        return rule

    return of_lists


def _tuple_to_list(compilation: Compilation, typ: Type, beside: tuple[Type, ...]) -> Rule | None:
    """Makes a rule that turns a tuple into a list, or returns None for any other operand."""
    if isinstance(typ, FrozenList):
        return identity(typ.thawed)
    if not isinstance(typ, types.BaseTuple):
        return None
    others = [other.item for other in beside if isinstance(other, FrozenList)]
    item = compilation.unify(*typ, *others)
    if item is None:
        raise Uncompilable(f"a tuple of other items meets a {describe(FrozenList(tuple, others[0]))}: keep to one type")
    frozen = FrozenList(tuple, compilation.items.held(item))
    return cast_rule(typ, frozen)._replace(result=frozen.thawed)


def _new_tuple(call: Call) -> Rule:
    """Compiles `tuple(iterable)`, whose length is known only as the program runs."""
    rule = call.compilation.required(list, call.given)
    return rule._replace(result=FrozenList(tuple, rule.result.dtype))


def _in_list(call: Call) -> Rule:
    """Compiles `item in list`. That has a type even before a store has told what the list holds."""
    return constant_rule(False) if isinstance(call.given[0].dtype, Unknown) else call.python(own.contains)


def _tuple_item(call: Call) -> Rule:
    """Compiles `tuple[index]` for an index that is no constant."""
    uniform = call.compilation.uniform(call.given[0])
    if uniform is None:
        raise Uncompilable("a tuple of different types compiles only with a constant index: unpack it instead")
    return converting(call.given, (uniform, INT), call.compilation.numbas(operator.getitem, (uniform, INT)))


def _compare_tuples(call: Call) -> Rule:
    """Compiles a comparison of two tuples, as one expression that goes through their members in order."""
    a, b = call.given
    pairs = list(zip(a, b, strict=False))
    if call.function in (operator.eq, operator.ne):
        equal = " and ".join([*(_match_text(i, *pair) for i, pair in enumerate(pairs)), str(len(a) == len(b))])
        return call.written(equal if call.function is operator.eq else f"not ({equal})", own)
    text = str(call.function(len(a), len(b)))
    for i, pair in reversed(list(enumerate(pairs))):
        text = f"({text} if {_match_text(i, *pair)} else a[{i}] {_SIGNS[call.function]} b[{i}])"
    return call.written(text, own)


def _match_text(position: int, first: Type, second: Type) -> str:
    """Returns the expression that tells whether the tuples `a` and `b` are equal at a position."""
    if operations.may_hold_nan(first) and operations.may_hold_nan(second):
        return f"matches(a[{position}], b[{position}])"
    return f"bool(a[{position}] == b[{position}])"


def _in_tuple(call: Call) -> Rule:
    return call.written(" or ".join(f"matches(a[{i}], b)" for i in range(len(call.given[0]))) or "False", own)


def _joined_tuples(call: Call) -> Rule:
    """Compiles `tuple + tuple`. It can't be written as a display, since Numba reads a long one as such sums."""
    joined = types.BaseTuple.from_types([member for typ in call.given for member in typ])

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        pairs = zip(values, call.given, strict=True)
        members = [builder.extract_value(value, position) for value, typ in pairs for position in range(len(typ))]
        return keep(context, builder, joined, context.make_tuple(builder, joined, members))

    return Rule(joined, code)


def _repeated(call: Call) -> Rule:
    """Compiles `list * count` in either order, with the check of the result's size that Numba's code lacks."""
    order = [0, 1] if isinstance(call.given[0], types.List) else [1, 0]
    items = call.given[order[0]]
    count = call.compilation.call(own.repeat_count, (items, INT))
    repeat = call.compilation.numbas(operator.mul, (items, INT))

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        return repeat.code(context, builder, [values[0], count.code(context, builder, values)])

    return taking(order, Rule(repeat.result, code))


def _slice_indices(call: Call) -> Rule:
    return call.compilation.numbas(call.function, (call.given[0], INT))


OPERATIONS = [
    # Loops
    *listed(lambda call: identity(call.given[0]), "iter(iterator)"),
    *listed(iteration.over_range, "iter(range)"),
    *listed(iteration.over_tuple, "iter(tuple)"),
    *listed(iteration.over_array, "iter(array)"),
    *listed(iteration.over_iterable, "iter(iterable)"),
    *listed(iteration.zipped, "zip(*iterable)"),
    *listed(iteration.enumerated, "enumerate(iterable)", each("enumerate(iterable, {})", "integer start=integer")),
    *listed(iteration.mapped, "map(function, iterable)"),
    *listed(iteration.next_item, "next(iterator)"),
    *listed(
        as_in_kernel,
        each("{}(iterable)", "min max sum any all sorted"),
        each("{}(iterable, default=item)", "min max"),
        each("{}(iterable, key=function)", "min max sorted"),
        each("{}(iterable, key=function, default=item)", "min max"),
        each("{}(item, *item)", "min max"),
        each("{}(item, item, key=function)", "min max"),
        each("{}(item, item, item, key=function)", "min max"),
        each("sum(iterable, {})", "item start=item"),
        "sorted(iterable, reverse=flag)",
        "sorted(iterable, key=function, reverse=flag)",
    ),
    *listed(by(library.not_empty), each("bool({})", "any_tuple list"), takes_empty=True),
    *listed(by_numba(), "len(tuple)"),
    *listed(_size, "len(list)", "len(long_tuple)", takes_empty=True),
    # Ranges and slices
    *listed(iteration.new_range, "range(integer)", "range(integer, integer)", "range(integer, integer, integer)"),
    *listed(iteration.range_length, "len(range)"),
    *listed(written("a.start < a.stop if a.step > 0 else a.stop < a.start"), "bool(range)"),
    *listed(by(own.in_range), "integer in range"),
    *listed(by_numba(), each("range.{}", "start stop step")),
    *listed(by_numba(), "slice(bound)", "slice(bound, bound)", "slice(bound, bound, bound)"),
    *listed(_slice_indices, "slice.indices(index)"),
    # Tuples
    *listed(_tuple_item, "tuple[integer]"),
    *listed(_compare_tuples, each("tuple {} tuple", f"{ORDER} {EQUALITY}")),
    *listed(_joined_tuples, "tuple + tuple", "tuple += tuple"),
    *listed(_in_tuple, "item in tuple"),
    *listed(by(own.position_of), "tuple.index(item)", "list.index(item)"),
    *listed(by(own.count_of), "tuple.count(item)", "list.count(item)"),
    *listed(lambda call: identity(call.given[0]), "tuple(any_tuple)"),
    *listed(_new_tuple, "tuple(iterable)"),
    *listed(_as_long_tuple(again), each("any_tuple {} any_tuple", f"+ {ORDER} {EQUALITY}"), "long_tuple[slice]"),
    *listed(_as_long_tuple(again), "tuple[slice]", "any_tuple * counter", "counter * any_tuple"),
    *listed(written("a + b"), "any_tuple += any_tuple"),
    # Lists
    *listed(fresh(by(library.to_list)), "list(iterable)", "list.copy()"),
    *listed(by_numba(), "list[integer]", "list.pop()"),
    *listed(storing(_list_store, last), "list[integer] = item", takes_empty=True),
    *listed(storing(_append, last), "list.append(item)", takes_empty=True),
    *listed(fresh(by(own.slice_of)), "list[slice]"),
    *listed(storing(by(own.assign_slice), items_of_last), "list[slice] = iterable", takes_empty=True),
    *listed(by(own.delete_at), "del list[integer]"),
    *listed(by(own.delete_slice), "del list[slice]"),
    *listed(storing(without_result(by(own.extend_with_list)), items_of_last), "list.extend(list)", takes_empty=True),
    *listed(storing(without_result(by(own.extend)), items_of_last), "list.extend(iterable)", takes_empty=True),
    *listed(storing(by(own.extend_with_list), items_of_last), "list += list", takes_empty=True),
    *listed(storing(by(own.extend), items_of_last), "list += collection", takes_empty=True),
    *listed(storing(by(own.insert), last), "list.insert(integer, item)", takes_empty=True),
    *listed(by(own.pop_at), "list.pop(integer)"),
    *listed(by(own.remove), "list.remove(item)"),
    *listed(by(own.reverse), "list.reverse()"),
    *listed(written("truncate(a, 0)", own), "list.clear()"),
    *listed(by(library.sort_in_place), "list.sort()", each("list.sort({})", "key=function reverse=flag")),
    *listed(by(library.sort_in_place), "list.sort(key=function, reverse=flag)"),
    *listed(fresh(by(own.joined)), "list + list"),
    *listed(fresh(_repeated), "list * integer", "counter * list"),
    *listed(by(own.repeat_in_place), "list *= counter"),
    *listed(by_numba(), "list is list"),
    *listed(written("False if a is b else True"), "list is not list"),
    *listed(by(own.lists_equal), "list == list"),
    *listed(written("not a == b"), "list != list"),
    *listed(lambda call: call.python(own.compare_lists, first=call.function), each("list {} list", ORDER)),
    *listed(storing(by(own.heappush), last), "heapq.heappush(list, item)", takes_empty=True),
    *listed(storing(by(own.heapreplace), last), "heapq.heapreplace(list, item)", takes_empty=True),
    *listed(storing(by(own.heappushpop), last), "heapq.heappushpop(list, item)", takes_empty=True),
    *listed(by(own.heappop), "heapq.heappop(list)"),
    *listed(by(own.heapify), "heapq.heapify(list)"),
    *listed(by(own.smallest), "heapq.nsmallest(counter, iterable)"),
    *listed(by(own.largest), "heapq.nlargest(counter, iterable)"),
    *listed(by(own.smallest), "heapq.nsmallest(counter, iterable, key=function)"),
    *listed(by(own.largest), "heapq.nlargest(counter, iterable, key=function)"),
    *listed(
        by(own.bisect_left),
        each("bisect.bisect_left(sorted_list, item{})", ", ,integer ,integer,integer ,key=function"),
    ),
    *listed(
        by(own.bisect_right),
        each("bisect.bisect_right(sorted_list, item{})", ", ,integer ,integer,integer ,key=function"),
    ),
    *listed(
        storing(written("a.insert(bisect_left(a, b), b)", own), last),
        "bisect.insort_left(sorted_list, item)",
        takes_empty=True,
    ),
    *listed(
        storing(written("a.insert(bisect_right(a, b), b)", own), last),
        "bisect.insort_right(sorted_list, item)",
        takes_empty=True,
    ),
    # Whatever else has items, in order
    *listed(written("bool((a == b).any())"), "scalar in array"),
    *listed(_in_list, "single in list", takes_empty=True),
    *listed(by(own.contains), "single in iterable"),
]
