"""The listed iterators that are written as a function for one step: `filter`, `reversed` and those of `itertools`.

Such a function gets the operands, with an iterator for each iterable, and any state, which it keeps in a list so that
it can change it. It returns a tuple of just the next item, or None at the end.
"""

import itertools
import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from numba.core import cgutils, types
from numba.core.imputils import RefType, call_iternext, iternext_impl, lower_builtin

from vertexflow.compiler.dialects import program_code
from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.library import present
from vertexflow.compiler.numba.compilation import Compilation, compilation_of
from vertexflow.compiler.numba.listed.table import Call, Maker, by, each, listed
from vertexflow.compiler.numba.native_types import Routine, pack
from vertexflow.compiler.numba.rules import (
    Builder,
    Context,
    Rule,
    Type,
    Value,
    feeding,
    identity,
    keep,
    returning,
    taking,
)
from vertexflow.compiler.numba.value_types import Stepped

T = TypeVar("T")
Step = tuple[T] | None


def pull(items: Iterator[T]) -> Step[T]:
    """Takes a step of any iterator. The compiler supplies it."""


def primitive_for(compilation: Compilation, function: object, given: tuple[Type, ...]) -> Rule | None:
    """Supplies `pull`."""
    if function is not pull:
        return None
    typ = types.Optional(types.UniTuple(given[0].yield_type, 1))

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        step = call_iternext(context, builder, given[0], values[0])
        result = cgutils.alloca_once_value(builder, context.get_constant_null(typ))
        with builder.if_then(step.is_valid()):
            item = context.make_tuple(builder, typ.type, [step.yielded_value()])
            builder.store(context.make_optional_value(builder, typ.type, item), result)
        return builder.load(result)

    return Rule(typ, code)


@lower_builtin("iternext", Stepped)  # type: ignore[untyped-decorator]
@iternext_impl(RefType.NEW)  # type: ignore[untyped-decorator]
def _next_step(context: Context, builder: Builder, signature: Type, values: list[Value], result: Value) -> None:
    typ = signature.args[0]
    rule = compilation_of(context).call(typ.step.function, tuple(typ.state))
    state = cgutils.unpack_tuple(builder, builder.extract_value(values[0], 0), len(typ.state))
    found = context.make_helper(builder, rule.result, rule.code(context, builder, state))
    result.set_valid(cgutils.as_bool_bit(builder, found.valid))
    with builder.if_then(result.is_valid()):
        result.yield_(builder.extract_value(found.data, 0))


def _stepped(compilation: Compilation, step: Callable[..., object], inputs: list[Rule]) -> Rule:
    """Makes a rule for an iterator whose state is what these rules make of the operands."""
    state = types.Tuple([types.unliteral(each.result) for each in inputs])
    found = compilation.call(program_code(step), tuple(state)).result
    if not isinstance(found, types.Optional):
        raise Uncompilable("this iterator does not compile for such items: write a loop")
    typ = Stepped(Routine(step), state, found.type[0])

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        return pack(context, builder, typ, [keep(context, builder, state, context.make_tuple(builder, state, values))])

    return feeding([returning(types.unliteral(each.result), each) for each in inputs], Rule(typ, code))


def _stepping(step: Callable[..., object], *state: str) -> Maker:
    """Returns a maker whose iterator passes to `step` these expressions of the operands, such as `iter(a)`."""

    def make(call: Call) -> Rule:
        def evaluated(text: str) -> Rule:
            if text.startswith("iter("):
                return call.compilation.then(evaluated(text[5:-1]), iter)
            position = "abc".find(text)
            return identity(call.given[position], position) if position >= 0 else call.written(text, _NAMESPACE)

        return _stepped(call.compilation, step, list(map(evaluated, state)))

    return make


def _filtered(test: Callable[[T], object], items: Iterator[T]) -> Step[T]:
    found = pull(items)
    while found is not None and not test(present(found)[0]):
        found = pull(items)
    return found


def _backwards(items: list[T], left: list[int]) -> Step[T]:
    """Takes a step of `reversed(items)`. `left` has the number of items to come, or -1 at the end."""
    left[0] = left[0] - 1 if 0 < left[0] <= len(items) else -1
    return (items[left[0]],) if left[0] >= 0 else None


def _counted(following: list[float], step: float, is_endless: bool) -> Step[float]:
    """Takes a step of `itertools.count`. `is_endless` is always true, and gives the result its optional type."""
    current = following[0]
    following[0] = current + step
    return (current,) if is_endless else None


def _repeated(item: T, left: list[int], step: int) -> Step[T]:
    """Takes a step of `itertools.repeat`, which never ends if `step` is 0."""
    left[0] -= step
    return (item,) if left[0] >= 0 else None


def _chained(first: Iterator[T], second: Iterator[T]) -> Step[T]:
    found = pull(first)
    return pull(second) if found is None else found


def _sliced(items: Iterator[T], start: int, stop: int, taken: list[int]) -> Step[T]:
    while taken[0] < start and pull(items) is not None:
        taken[0] += 1
    taken[0] += 1
    return pull(items) if taken[0] <= stop else None


def checked_bound(bound: int) -> int:
    if bound < 0:
        raise ValueError("a bound of islice() must not be negative")
    return bound


def _taken_while(test: Callable[[T], object], items: Iterator[T], goes_on: list[bool]) -> Step[T]:
    found = pull(items) if goes_on[0] else None
    goes_on[0] = found is not None and bool(test(present(found)[0]))
    return found if goes_on[0] else None


def _zipped_strictly(first: Iterator[T], second: Iterator[T], strict: bool) -> Step[tuple[T, T]]:
    a = pull(first)
    b = pull(second) if strict or a is not None else None
    if a is not None and b is not None:
        return ((present(a)[0], present(b)[0]),)
    if strict and (a is not None or b is not None):
        raise ValueError("the arguments of zip() differ in length")
    return None


def accumulated(items: Iterable[T], function: Callable[[T, T], T] = operator.add) -> list[T]:
    totals: list[T] = []
    for item in items:
        if totals:
            totals.append(function(totals[-1], item))
        else:
            totals.append(item)
    return totals


def next_or(items: Iterator[T], default: T) -> T:
    found = pull(items)
    return default if found is None else present(found)[0]


# These step through positions in lists. The last item of `positions` is no position, but says how far the iterator is:
# 1 before its first step, 0 while it runs, and -1 once it has ended.


def started(count: int, is_rising: bool) -> list[int]:
    """Returns the first `count` positions, which rise from 0 or are all 0, and then the 1 of a new iterator."""
    return [position if is_rising else 0 for position in range(count)] + [1]


def next_product(positions: list[int], sizes: tuple[int, ...]) -> bool:
    """Moves on, as an odometer does, and tells whether there is another item."""
    if positions[-1]:
        has_item, positions[-1] = positions[-1] > 0 and min(sizes) > 0, 0 if min(sizes) > 0 else -1
        return has_item
    for wheel in range(len(sizes) - 1, -1, -1):
        positions[wheel] = (positions[wheel] + 1) % sizes[wheel]
        if positions[wheel]:
            return True
    positions[-1] = -1
    return False


def next_permutation(positions: list[int], sizes: tuple[int, ...]) -> bool:
    """Moves on to the next product whose positions all differ, and tells whether there is one."""
    while next_product(positions, sizes):
        wheel = 1
        while wheel < len(sizes) and all(positions[wheel] != positions[earlier] for earlier in range(wheel)):
            wheel += 1
        if wheel >= len(sizes):
            return True
        for later in range(wheel + 1, len(sizes)):  # No product that begins with this repeat will do.
            positions[later] = sizes[later] - 1
    return False


def next_combination(positions: list[int], sizes: tuple[int, ...]) -> bool:
    """Moves on to the next rising positions, and tells whether there are any."""
    count = len(sizes)
    if positions[-1]:
        has_item, positions[-1] = positions[-1] > 0 and count <= sizes[0], 0 if count <= sizes[0] else -1
        return has_item
    for wheel in range(count - 1, -1, -1):
        if positions[wheel] < sizes[0] - count + wheel:
            for later in range(count - 1, wheel - 1, -1):
                positions[later] = positions[wheel] + 1 + later - wheel
            return True
    positions[-1] = -1
    return False


def _choosing(advance: str) -> Maker:
    """Returns a maker for an iterator of tuples, whose members the function `advance` picks from lists."""

    def make(call: Call) -> Rule:
        compilation, is_counted = call.compilation, call.operands[-1].kind == "position"
        count = call.given[-1].literal_value if is_counted else len(call.given)
        if count < 1:
            raise Uncompilable("choosing no items does not compile: leave it out")
        pools = [
            taking([at], compilation.required(list, (typ,)))
            for at, typ in enumerate(call.given[: 1 if is_counted else count])
        ]
        names = [f"pool{0 if is_counted else at}" for at in range(count)]
        sizes = "".join(f"len({name}), " for name in names)
        item = "".join(f"{name}[positions[{at}]], " for at, name in enumerate(names))
        text = f"(({item}),) if {advance}(positions, ({sizes})) else None"
        step = compilation.written(", ".join([*dict.fromkeys(names), "positions"]), text, namespace=_NAMESPACE)
        start = call.written(f"started({count}, {advance == 'next_combination'})", _NAMESPACE)
        return _stepped(compilation, step, [*pools, start])

    return make


def _over_list(expression: str) -> Maker:
    """Returns a maker for an iterator over a list that is made at once."""
    return lambda call: call.compilation.then(call.written(expression, _NAMESPACE), iter)


def _chain(call: Call) -> Rule:
    """Compiles `itertools.chain`, as a chain of the first iterable and that of the others."""
    compilation, rest = call.compilation, range(1, len(call.given))
    first = taking([0], compilation.required(iter, call.given[:1]))
    if not rest:
        return first
    return _stepped(compilation, _chained, [first, taking(rest, compilation.required(itertools.chain, call.given[1:]))])


_NAMESPACE = sys.modules[__name__]

OPERATIONS = [
    *listed(by(next_or), "next(iterator, item)"),
    *listed(_stepping(_filtered, "a", "iter(b)"), "filter(function, iterable)"),
    *listed(_stepping(_filtered, "bool", "iter(b)"), "filter(none, iterable)"),
    *listed(_stepping(_backwards, "a", "[len(a)]"), "reversed(list)"),
    *listed(
        _over_list("range(a.start + (len(a) - 1) * a.step, a.start - a.step, -a.step) if a else a"), "reversed(range)"
    ),
    *listed(_over_list("list(a)[::-1]"), each("reversed({})", "any_tuple text vector dict dict_view")),
    *listed(_stepping(_zipped_strictly, "iter(a)", "iter(b)", "c"), "zip(iterable, iterable, strict=flag)"),
    *listed(_stepping(_counted, "[0]", "1", "True"), "itertools.count()"),
    *listed(_stepping(_counted, "[a]", "1", "True"), "itertools.count(counter)"),
    *listed(_stepping(_counted, "[a]", "b", "True"), "itertools.count(counter, counter)"),
    *listed(_stepping(_repeated, "a", "[0]", "0"), "itertools.repeat(item)"),
    *listed(_stepping(_repeated, "a", "[max(b, 0)]", "1"), "itertools.repeat(item, counter)"),
    *listed(_chain, "itertools.chain(*iterable)"),
    *listed(_over_list("[item for part in a for item in part]"), "itertools.chain.from_iterable(nested)"),
    *listed(_stepping(_sliced, "iter(a)", "0", "checked_bound(b)", "[0]"), "itertools.islice(iterable, counter)"),
    *listed(
        _stepping(_sliced, "iter(a)", "checked_bound(b)", "checked_bound(c)", "[0]"),
        "itertools.islice(iterable, counter, counter)",
    ),
    *listed(_stepping(_taken_while, "a", "iter(b)", "[True]"), "itertools.takewhile(function, iterable)"),
    *listed(_over_list("(lambda items: list(zip(items, items[1:])))(list(a))"), "itertools.pairwise(iterable)"),
    *listed(_over_list("accumulated(a)"), "itertools.accumulate(iterable)"),
    *listed(_over_list("accumulated(a, b)"), "itertools.accumulate(iterable, binary)"),
    *listed(_choosing("next_product"), "itertools.product(iterable, repeat=position)", "itertools.product(*iterable)"),
    *listed(_choosing("next_permutation"), "itertools.permutations(iterable, position)"),
    *listed(_choosing("next_combination"), "itertools.combinations(iterable, position)"),
]
