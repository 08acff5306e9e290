"""Combiners, which merge two messages, gathered values or aggregates into one.

A user's own is `Combiner(function, identity)`, and needs nothing here. A built-in one finds its identity from the kind
of the values, so that it serves any program. To add one:

1. Write its function here. It is interpreted too, and compiled as a kernel is (compiler/dialects.py). If it takes
   arrays as well as numbers, list it in `ELEMENTWISE`, from which the compiler picks the code for each type.
2. Subclass `_BuiltIn`, to say which kinds it accepts and what its identity is, and make its one instance at the end of
   this file. The instance's variable must have the name that it is given, because it is pickled by that name.
3. List it in `BUILT_IN`. A checkpoint then knows it by its name, which leaves the digests of all existing programs as
   they are.
4. Export it from `vertexflow/__init__.py`, and add it to docs/api.md and docs/programs.md.

It then works wherever a user's combiner does, through the general folds. The quicker ones are only for combiners that
meet the conditions of `is_plain`, in engine/messages/mailbox.py.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from vertexflow.errors import ProgramError
from vertexflow.model.identity import HIGHEST, LOWEST, Id
from vertexflow.model.kinds import (
    BOOL,
    Anything,
    Ident,
    Kind,
    Nullable,
    Record,
    Scalar,
    Text,
    Vector,
    nested_kinds,
    zero,
)


class _Ordered(Protocol):
    def __lt__(self, other: Self, /) -> bool: ...
    def __gt__(self, other: Self, /) -> bool: ...


T = TypeVar("T")
Ordered = TypeVar("Ordered", bound=_Ordered)
Item = TypeVar("Item", bound=np.generic)
ItemFunction = Callable[[Any, Any], Any]  # which combines two items of arrays


class Combiner:
    """Merges two values into one, with `function(a, b)`.

    The function must be associative and commutative, because values are merged in no fixed order. `identity` is the
    value that leaves any other as it is, such as 0 for a sum.
    """

    def __init__(self, function: Callable[[Any, Any], Any], identity: object) -> None:
        self.function = function
        self.identity = identity

    def identity_for(self, kind: Kind) -> Any:
        """Returns the identity for values of this kind. A built-in combiner raises if it can't combine them."""
        return self.identity


def add(a: Any, b: Any) -> object:
    """Returns the sum of two numbers, or the elementwise sum of two tuples or arrays."""
    if isinstance(a, tuple):
        return tuple.__new__(type(a), map(add, a, b))
    return combined_arrays(_sum_of_items, a, b) if isinstance(a, np.ndarray) else a + b


def bitwise_or(a: Any, b: Any) -> object:
    """Returns `a | b` of two integers or bools, and does so elementwise for two tuples or arrays."""
    if isinstance(a, tuple):
        return tuple.__new__(type(a), map(bitwise_or, a, b))
    return combined_arrays(_either, a, b) if isinstance(a, np.ndarray) else a | b


def least(a: Any, b: Any) -> object:
    """Returns the lesser value, or the elementwise minimum of two arrays."""
    return combined_arrays(_lesser, a, b) if isinstance(a, np.ndarray) else _lesser(a, b)


def greatest(a: Any, b: Any) -> object:
    """Returns the greater value, or the elementwise maximum of two arrays."""
    return combined_arrays(_greater, a, b) if isinstance(a, np.ndarray) else _greater(a, b)


def combined_arrays(function: ItemFunction, a: NDArray[Item], b: NDArray[Item]) -> NDArray[Item]:
    """Returns a new array of what a function makes of each pair of items."""
    if len(a) == 0:
        return b.copy()
    total = a.copy()
    combine_items(function, total, b)
    return total


def combine_items(function: ItemFunction, total: NDArray[Item], items: NDArray[Item]) -> None:
    """Combines items into those of `total`. An empty array is the identity of arrays of any length."""
    if len(items) == len(total):
        for i in range(len(total)):
            total[i] = function(total[i], items[i])
    elif len(items) > 0:
        raise ValueError("arrays of different lengths cannot be combined")


def plain(number: np.integer | np.floating) -> Any:
    """Returns an item as a field of its type is read, so that only a uint64 wraps. The compiler knows this function."""
    return number if isinstance(number, np.uint64) else number.item()


def _sum(a: float, b: float) -> float:
    return a + b


def _sum_of_items(a: np.integer | np.floating, b: np.integer | np.floating) -> object:
    return plain(a) + plain(b)


def _either(a: int, b: int) -> int:
    return a | b


def _lesser(a: Ordered, b: Ordered) -> Ordered:
    return b if b < a or b != b else a  # A NaN always wins, so that the order of arrival does not matter.


def _greater(a: Ordered, b: Ordered) -> Ordered:
    return b if b > a or b != b else a


class Elementwise(NamedTuple):
    """Takes a combiner's function apart, so that the compiler can pick the code for each type of value."""

    of_values: Callable[[Any, Any], object]  # combines two values that are not taken apart
    of_items: ItemFunction
    splits_tuples: bool


ELEMENTWISE: dict[object, Elementwise] = {
    add: Elementwise(_sum, _sum_of_items, splits_tuples=True),
    bitwise_or: Elementwise(_either, _either, splits_tuples=True),
    least: Elementwise(_lesser, _lesser, splits_tuples=False),
    greatest: Elementwise(_greater, _greater, splits_tuples=False),
}


def first(a: T, b: T) -> T:
    return a


def _extreme(kind: Kind, highest: bool) -> object:
    """Returns the highest or the lowest value of a kind, or its `zero` if it has no such value."""
    match kind:
        case Scalar("bool"):
            return highest
        case Scalar(dtype) if dtype.startswith("float"):
            return math.inf if highest else -math.inf
        case Scalar(dtype):
            return int(np.iinfo(dtype).max if highest else np.iinfo(dtype).min)
        case Ident():
            return Id(HIGHEST if highest else LOWEST, None)
        case Record(members):
            return kind.make(_extreme(member, highest) for member in members)
        case Anything():
            return None
    return zero(kind)


def _is_ordered(part: Kind) -> bool:
    return isinstance(part, Scalar | Ident | Record | Text | Anything)


class _BuiltIn(Combiner, ABC):
    """A combiner whose identity follows from the kind of its values. Each subclass has one instance."""

    def __init__(self, name: str, function: Callable[..., object]) -> None:
        super().__init__(function, None)
        self.name = name

    @abstractmethod
    def _accepts(self, part: Kind) -> bool:
        """Tells whether a value may be of this kind, or have a part that is."""

    @abstractmethod
    def _identity(self, kind: Kind) -> object:
        """Returns the identity for a kind whose parts are all accepted."""

    def identity_for(self, kind: Kind) -> object:
        for part in nested_kinds(kind):
            if not self._accepts(part):
                raise ProgramError(f"{self} cannot combine values of type {part}")
        return self._identity(kind)

    def __repr__(self) -> str:
        return f"vf.{self.name}"

    def __reduce__(self) -> str:
        return self.name  # A worker gets its own instance of this name, so `combiner is Sum` holds there too.


class _Sum(_BuiltIn):
    """Adds numbers, and adds tuples and arrays elementwise."""

    def _accepts(self, part: Kind) -> bool:
        return part != BOOL and not isinstance(part, Ident | Text | Nullable)

    def _identity(self, kind: Kind) -> object:
        return zero(kind)


class _Or(_BuiltIn):
    """Keeps each bit that any value has, elementwise for tuples and arrays."""

    def _accepts(self, part: Kind) -> bool:
        if isinstance(part, Scalar):
            return not part.dtype.startswith("float")
        return not isinstance(part, Ident | Text | Nullable)

    def _identity(self, kind: Kind) -> object:
        return zero(kind)


class _Extreme(_BuiltIn):
    """Keeps the least or the greatest value, elementwise for arrays. Tuples compare as in Python, and a NaN wins."""

    def identity_for(self, kind: Kind) -> object:
        return zero(kind) if isinstance(kind, Vector) and isinstance(kind.item, Scalar) else super().identity_for(kind)

    def _accepts(self, part: Kind) -> bool:
        return _is_ordered(part)

    def _identity(self, kind: Kind) -> object:
        return _extreme(kind, highest=self.function is least)


class _AnyOne(_BuiltIn):
    """Keeps any one of the values, so the engine may stop at the first. Which one may depend on the layout."""

    def _accepts(self, part: Kind) -> bool:
        return True

    def _identity(self, kind: Kind) -> object:
        return _extreme(kind, highest=True)


class _Commonest(_BuiltIn):
    """Keeps the value that comes most often, and of several such the least.

    It can't be found pair by pair, so the engine tallies all of a vertex's values, and never calls its function.
    """

    def _accepts(self, part: Kind) -> bool:
        return _is_ordered(part) and not isinstance(part, Anything)

    def _identity(self, kind: Kind) -> object:
        return _extreme(kind, highest=True)


Sum: Combiner = _Sum("Sum", add)
Or: Combiner = _Or("Or", bitwise_or)
Min: Combiner = _Extreme("Min", least)
Max: Combiner = _Extreme("Max", greatest)
AnyOne: Combiner = _AnyOne("AnyOne", first)
Commonest: Combiner = _Commonest("Commonest", first)

BUILT_IN = (Sum, Or, Min, Max, AnyOne, Commonest)
