"""The listed operations on tuples, ranges, lists, dicts and sets, and the built-in functions that loop over them."""

import operator
from collections.abc import Callable

from numba.core import types

from vertexflow.compiler import library
from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba import operations
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.listed import container_library as own
from vertexflow.compiler.numba.listed import iteration, keys
from vertexflow.compiler.numba.listed.number_operations import EQUALITY, ORDER, as_in_kernel
from vertexflow.compiler.numba.listed.table import Call, Maker, again, by, by_numba, each, listed, written
from vertexflow.compiler.numba.native_types import INT, describe
from vertexflow.compiler.numba.rules import (
    Builder,
    Context,
    Method,
    Rule,
    Type,
    Value,
    constant_rule,
    converting,
    discarding,
    identity,
    keep,
    preparing,
    taking,
)

_SIGNS = {operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.ge: ">="}
_BY_KEY: dict[object, str] = {  # each operation that `_by_key` compiles, as an expression
    operator.contains: "b in a",
    operator.getitem: "a[b]",
    Method("pop"): "a.pop(b)",
    Method("discard"): "a.discard(b)",
}
_CONTAINERS = "tuple list dict set dict_view"


def _without_result(make: Maker) -> Maker:
    """Returns a maker whose operation gives None, whatever the code of `make` returns."""
    return lambda call: discarding(make(call))


def _storing(make: Maker, items: Callable[[Call], tuple[Type, ...]]) -> Maker:
    """Returns a maker for an operation that puts items into its first operand, whose type may have to widen for them.

    `items` picks their types from the call, and `make` compiles the operation once the container can hold them.
    """

    def storing(call: Call) -> Rule:
        compilation, owner = call.compilation, call.given[0]
        wanted = _holding(compilation, owner, items(call))
        if wanted == owner:
            return make(call)
        if not isinstance(call.function, Method) and call.function is not operator.setitem:
            raise Uncompilable(f"a {describe(owner)} is given items of another type: keep it to one")
        # Inference widens the container and asks again, so this rule gives only its result's type.
        result = make(call.with_types(wanted, *call.given[1:])).result
        return Rule(result, _not_widened, refines=wanted)

    return storing


def _not_widened(context: Context, builder: Builder, values: list[Value]) -> Value:
    """Refuses the program. This code is reached only if inference could not widen a container."""
    raise Uncompilable("a container is given items of another type: keep it to one")


def _holding(compilation: Compilation, owner: Type, items: tuple[Type, ...]) -> Type:
    """Returns the type of the container once it holds such items too. For a dict they are a key and a value."""
    if isinstance(owner, types.DictType):
        key, value = (compilation.items.held(item) for item in items)
        more = types.DictType(keys.wrapped(key), value)
    elif isinstance(owner, types.Set):
        more = types.Set(keys.wrapped(compilation.items.held(items[0])))
    else:
        more = types.List(compilation.items.held(items[0]))
    if owner.is_precise() and all(
        compilation.unify(held, item) == held for held, item in zip(_items_of(owner), items, strict=True)
    ):
        return owner
    wanted = compilation.unify(owner, more)
    if wanted is None:
        given = " and ".join(map(describe, items))
        raise Uncompilable(f"a {describe(owner)} of other items is given {given}: keep it to one type")
    return wanted


def _items_of(container: Type) -> tuple[Type, ...]:
    """Returns the types of a dict's keys and values, or the one type of the items of a list or a set."""
    if isinstance(container, types.DictType):
        return keys.unwrapped(container.key_type), container.value_type
    return (keys.unwrapped(container.dtype),)


def _last(call: Call) -> tuple[Type, ...]:
    return call.given[-1:]


def _key_and_value(call: Call) -> tuple[Type, ...]:
    return call.given[1:]


def _items_of_last(call: Call) -> tuple[Type, ...]:
    """Returns the types of what the last operand holds or yields."""
    last = call.given[-1]
    if isinstance(last, types.Set) or isinstance(call.given[0], types.DictType):
        return _items_of(last)
    return (call.compilation.required(iter, (last,)).result.yield_type,)


def _list_store(call: Call) -> Rule:
    """Compiles a store into a list, with the item converted to the list's type."""
    wanted = (*call.given[:-1], call.given[0].dtype)
    return converting(call.given, wanted, call.compilation.numbas(call.function, wanted))


def _keyed_store(call: Call) -> Rule:
    """Compiles `dict[key] = value` and `set.add(key)`, which raise for a key that holds a NaN."""
    owner, key = call.given[:2]
    wanted = (owner, owner.key_type, owner.value_type) if isinstance(owner, types.DictType) else (owner, owner.dtype)
    rule = converting(call.given, wanted, call.compilation.numbas(call.function, wanted))
    checks: list[Rule | None] = [None] * len(wanted)
    if operations.may_hold_nan(key):
        checks[1] = call.compilation.call(own.storable, (key,))._replace(result=types.unliteral(key))
    return preparing(checks, rule)


def _held_key(container: Type) -> Type:
    """Returns the type in which a dict or a set holds its keys."""
    if not container.is_precise():
        raise Uncompilable("the type of this container's items is unknown: put one in it")
    return container.key_type if isinstance(container, types.DictType) else container.dtype


def _by_key(absent: str) -> Maker:
    """Returns a maker for one of Numba's operations by key.

    `absent` is the expression for its outcome if the container's type cannot hold the key, such as 1.5 among ints.
    """

    def make(call: Call) -> Rule:
        container, key = call.given
        if keys.is_exact(key, _held_key(container)):
            return call.prepared([None, keys.nearest(key, _held_key(container))], by_numba(lent=True))
        text = f"operation(a, nearest_key(a, b)) if nearest_key(a, b) == b else {absent}"
        operation = call.compilation.written("a, b", _BY_KEY[call.function])
        return call.compilation.call(
            call.compilation.written("operation, a, b", text, namespace=own), call.given, first=operation
        )

    return make


def primitive_for(compilation: Compilation, function: object, given: tuple[Type, ...]) -> Rule | None:
    """Supplies what `container_library` leaves to the compiler."""
    if function is own.members:
        iterator = compilation.numbas("getiter", given)
        iterator = iteration.converted(iterator, keys.unwrapped(iterator.result.yield_type))
        return preparing([iterator], compilation.call(library.to_list, (iterator.result,)))
    if function is own.nearest_key:
        return taking([1], keys.nearest(given[1], keys.unwrapped(_held_key(given[0]))))
    return None


def _default_of_empty(call: Call) -> Rule:
    """Types `counts[key] = counts.get(key, 0) + 1` before that store has told what the dict holds."""
    if call.given[0].is_precise():
        return call.python(own.value_or)
    return identity(types.unliteral(call.given[2]), 2)


def _in_empty(make: Maker) -> Maker:
    """Types `key in container` before a store has told what the container holds."""
    return lambda call: make(call) if call.given[0].is_precise() else constant_rule(False)


def _tuple_item(call: Call) -> Rule:
    """Compiles `tuple[index]` for an index that is no constant."""
    uniform = call.compilation.uniform(call.given[0])
    if uniform is None:
        raise Uncompilable("a tuple of different types compiles only with a constant index")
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


def _of_members(call: Call) -> Rule:
    """Compiles a function of a set's members whose result does not depend on their order."""
    members = call.compilation.required(own.members, call.given[:1])
    return call.with_first_prepared(members, again)


def _size_of_view(call: Call) -> Rule:
    """Compiles `len` for the keys, values or items of a dict, as that of the dict."""
    size = call.compilation.numbas(len, (call.given[0].parent,))
    return Rule(INT, lambda c, builder, values: size.code(c, builder, [builder.extract_value(values[0], 0)]))


def _slice_indices(call: Call) -> Rule:
    return call.compilation.numbas(call.function, (call.given[0], INT))


OPERATIONS = [
    # Loops
    *listed(lambda call: identity(call.given[0]), "iter(iterator)"),
    *listed(iteration.over_range, "iter(range)"),
    *listed(iteration.over_tuple, "iter(tuple)"),
    *listed(iteration.over_array, "iter(array)"),
    *listed(iteration.over_dict, "iter(dict)", "iter(dict_view)"),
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
        each("sum(iterable, {})", "item start=item"),
        "sorted(iterable, reverse=flag)",
        "sorted(iterable, key=function, reverse=flag)",
    ),
    *listed(_of_members, each("{}(set)", "min max sorted any all"), "sorted(set, reverse=flag)"),
    *listed(_of_members, each("{}(set, default=item)", "min max")),
    *listed(by(library.not_empty), each("bool({})", _CONTAINERS)),
    *listed(by_numba(), each("len({})", "tuple list dict set")),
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
    # Lists
    *listed(by(library.to_list), "list(iterable)", "list.copy()"),
    *listed(by_numba(), "list[integer]", "list.pop()"),
    *listed(_storing(_list_store, _last), "list[integer] = item", "list.append(item)"),
    *listed(by(own.slice_of), "list[slice]"),
    *listed(_storing(by(own.assign_slice), _items_of_last), "list[slice] = iterable"),
    *listed(by(own.delete_at), "del list[integer]"),
    *listed(by(own.delete_slice), "del list[slice]"),
    *listed(_storing(_without_result(by(own.extend_with_list)), _items_of_last), "list.extend(list)"),
    *listed(_storing(_without_result(by(own.extend)), _items_of_last), "list.extend(iterable)"),
    *listed(_storing(by(own.extend_with_list), _items_of_last), "list += list"),
    *listed(_storing(by(own.insert), _last), "list.insert(integer, item)"),
    *listed(by(own.pop_at), "list.pop(integer)"),
    *listed(by(own.remove), "list.remove(item)"),
    *listed(by(own.reverse), "list.reverse()"),
    *listed(written("truncate(a, 0)", own), "list.clear()"),
    *listed(by(library.sort_in_place), "list.sort()", each("list.sort({})", "key=function reverse=flag")),
    *listed(by(library.sort_in_place), "list.sort(key=function, reverse=flag)"),
    *listed(by(own.joined), "list + list"),
    *listed(_repeated, "list * integer", "counter * list"),
    *listed(by(own.repeat_in_place), "list *= counter"),
    *listed(by_numba(), "list is list"),
    *listed(written("False if a is b else True"), "list is not list"),
    *listed(by(own.lists_equal), "list == list"),
    *listed(written("not a == b"), each("{0} != {0}", "list dict set")),
    *listed(lambda call: call.python(own.compare_lists, first=call.function), each("list {} list", ORDER)),
    *listed(_storing(by(own.heappush), _last), "heapq.heappush(list, item)"),
    *listed(_storing(by(own.heapreplace), _last), "heapq.heapreplace(list, item)"),
    *listed(_storing(by(own.heappushpop), _last), "heapq.heappushpop(list, item)"),
    *listed(by(own.heappop), "heapq.heappop(list)"),
    *listed(by(own.heapify), "heapq.heapify(list)"),
    *listed(by(own.smallest), "heapq.nsmallest(counter, iterable)"),
    *listed(by(own.largest), "heapq.nlargest(counter, iterable)"),
    # Dicts
    *listed(written("dict_of(a.items())", own), "dict(dict)", "dict.copy()"),
    *listed(by(own.dict_of), "dict(iterable)"),
    *listed(_storing(_keyed_store, _key_and_value), "dict[key] = item"),
    *listed(_in_empty(_by_key("False")), "key in dict", "key in set"),
    *listed(lambda call: constant_rule(False), "none in dict", "none in set"),
    *listed(_by_key("missing(a)"), "dict[key]", "dict.pop(key)"),
    *listed(_without_result(written("a.pop(b)")), "del dict[key]"),
    *listed(by(own.value_or), "dict.get(key)"),
    *listed(written("None"), "dict.get(none)"),
    *listed(written("c"), "dict.get(none, item)"),
    *listed(_default_of_empty, "dict.get(key, item)"),
    *listed(by(own.pop_or), "dict.pop(key, item)"),
    *listed(_storing(by(own.set_default), _key_and_value), "dict.setdefault(key, item)"),
    *listed(_storing(by(own.update), _items_of_last), "dict.update(dict)"),
    *listed(by_numba(), each("dict.{}()", "keys values items clear")),
    *listed(_size_of_view, "len(dict_view)"),
    *listed(by(own.dicts_equal), "dict == dict"),
    # Sets
    *listed(written("set_of(members(a))", own), "set(set)", "set.copy()"),
    *listed(by(own.set_of), "set(iterable)"),
    *listed(_storing(_keyed_store, _last), "set.add(key)"),
    *listed(_by_key("None"), "set.discard(key)"),
    *listed(by(own.remove_member), "set.remove(key)"),
    *listed(by_numba(), "set.clear()"),
    *listed(_storing(_without_result(written("add_all(a, members(b))", own)), _items_of_last), "set.update(set)"),
    *listed(_storing(_without_result(by(own.add_all)), _items_of_last), "set.update(iterable)"),
    *listed(_storing(written("add_all(a, members(b))", own), _items_of_last), "set |= set"),
    *listed(written("discard_all(a, members(b))", own), "set -= set"),
    *listed(by(own.union), "set | set", "set.union(set)"),
    *listed(by(own.difference), "set - set", "set.difference(set)"),
    *listed(by(own.intersection), "set & set", "set.intersection(set)"),
    *listed(written("(a - b) | (b - a)"), "set ^ set", "set.symmetric_difference(set)"),
    *listed(written("not a & b"), "set.isdisjoint(set)"),
    *listed(by(own.is_subset), "set <= set", "set.issubset(set)"),
    *listed(written("b <= a"), "set >= set", "set.issuperset(set)"),
    *listed(written("len(a) < len(b) and a <= b"), "set < set"),
    *listed(written("b < a"), "set > set"),
    *listed(written("len(a) == len(b) and a <= b"), "set == set"),
    # Whatever else has items, in order
    *listed(written("bool((a == b).any())"), "scalar in array"),
    *listed(by(own.contains), "single in iterable"),
]
