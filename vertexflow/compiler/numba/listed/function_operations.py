"""The listed functions that make or take functions: `itemgetter`, `attrgetter` and `reduce`."""

import operator
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import TypeVar

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.listed.table import Call, by, listed
from vertexflow.compiler.numba.native_types import Routine
from vertexflow.compiler.numba.rules import Rule, null_rule

T = TypeVar("T")


def getter_function(compilation: Compilation, cls: type, keys: tuple[object, ...]) -> FunctionType:
    """Returns a function that does what an `itemgetter` or an `attrgetter` of these keys does."""
    is_by_name = cls is operator.attrgetter

    def can_be_written(key: object) -> bool:
        return type(key) in (int, str) and (not is_by_name or all(map(str.isidentifier, str(key).split("."))))

    if not all(map(can_be_written, keys)):
        raise Uncompilable(f"this {cls.__name__} does not compile: write a lambda")
    reads = ", ".join(f"x.{key}" if is_by_name else f"x[{key!r}]" for key in keys)
    return compilation.written("x", f"({reads})")


def _getter(call: Call) -> Rule:
    keys = tuple(typ.literal_value for typ in call.given)
    return null_rule(Routine(getter_function(call.compilation, call.function, keys)))


def folded(function: Callable[[T, T], T], items: Iterable[T], total: T) -> T:
    for item in items:
        total = function(total, item)
    return total


def reduced(function: Callable[[T, T], T], items: Iterable[T]) -> T:
    values = list(items)
    if not values:
        raise TypeError("reduce() of empty iterable with no initial value")
    return folded(function, values[1:], values[0])


OPERATIONS = [
    *listed(
        _getter, "operator.itemgetter(*position)", "operator.itemgetter(*attribute)", "operator.attrgetter(*attribute)"
    ),
    *listed(by(reduced), "functools.reduce(binary, iterable)"),
    *listed(by(folded), "functools.reduce(binary, iterable, item)"),
]
