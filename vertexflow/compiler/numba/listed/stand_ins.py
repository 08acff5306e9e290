"""What can stand in for an operand that no entry takes: an id's text, an `IntEnum`'s value, a list of the messages."""

import enum
import heapq
import math
import operator
from bisect import insort_left, insort_right
from collections.abc import Hashable, Iterator

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.native_types import FLOAT, INT, OPAQUE, TEXT, Routine, ViewType, describe
from vertexflow.compiler.numba.rules import Method, Rule, Type, cast_rule, identity
from vertexflow.compiler.numba.value_types import WIDE, EnumType, FrozenList, NamedId, TablePart, is_constant, is_table
from vertexflow.compiler.numba.wide_ints import narrowed

_IN_PLACE = {getattr(operator, f"i{name}") for name in ("add", "sub", "mul", "or", "and", "xor")}
_CHANGING_METHODS = (
    "append extend insert pop popitem remove clear sort reverse add discard update setdefault subtract "
    "difference_update intersection_update symmetric_difference_update"
)
_CHANGING: set[Hashable] = {  # the operations that change their first operand
    *map(Method, _CHANGING_METHODS.split()),
    *(operator.setitem, operator.delitem, insort_left, insort_right, *_IN_PLACE),
    *(heapq.heappush, heapq.heappop, heapq.heapify, heapq.heapreplace, heapq.heappushpop),
}
_SHOWING_THE_CLASS = (str, repr, format, print, hash, isinstance, operator.is_, operator.is_not)  # take no stand-in


def refuse_change_of_constant(function: Hashable, given: tuple[Type, ...]) -> None:
    """Raises for an operation that would change a global, a parameter, a neighbour's field or a frozenset."""
    if function in _CHANGING and given:
        if is_constant(given[0]) or getattr(getattr(given[0], "cls", None), "stands_in", False):
            raise Uncompilable("a global, a parameter or a read-only field is changed: change a copy, or use a field")
        if is_table(given[0], frozenset) and function not in _IN_PLACE:
            raise Uncompilable(f"a {describe(given[0])} is changed: make it a set")


def conversions(
    compilation: Compilation, function: Hashable, passed: tuple[Type, ...], position: int
) -> Iterator[Rule]:
    """Yields the rules that turn the operand at a position into each thing that can stand in for it."""
    typ = passed[position]
    is_lookup = function in (operator.getitem, operator.contains)
    is_operator = getattr(function, "__module__", None) == "_operator" and not is_lookup
    if isinstance(typ, NamedId):
        yield cast_rule(typ, OPAQUE)
        if function not in (operator.is_, operator.is_not):
            yield cast_rule(typ, TEXT)
    if (function in _CHANGING and position == 0 and function not in _IN_PLACE) or function in _SHOWING_THE_CLASS:
        return
    if isinstance(typ, EnumType) and issubclass(typ.cls, int | str):
        yield compilation.call(compilation.written("x", "x.value"), (typ,))
    elif typ == WIDE:
        yield narrowed(FLOAT if getattr(function, "__self__", None) is math else INT)
    elif isinstance(typ, Routine) and isinstance(typ.function, enum.EnumType):
        yield compilation.constant(tuple(typ.function))
    elif isinstance(typ, FrozenList) and not (typ.cls is tuple and is_operator):
        yield identity(typ.thawed)
    elif isinstance(typ, TablePart) and typ.part != "values" and is_operator:
        yield compilation.required(set, (typ,))
    elif isinstance(typ, ViewType) and hasattr(typ.cls, "_as_container"):
        is_target = function in _IN_PLACE and position == 0
        if not is_target and (typ.cls.stands_in or getattr(typ.cls, "can_be_listed", False) or not is_operator):
            yield compilation.call(typ.cls._as_container, (typ,))
