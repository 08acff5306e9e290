"""Combiners, which merge two messages, gathered values or aggregates into one.

A user's own is `Combiner(function, identity)`, and needs nothing here. A built-in one finds its identity from the kind
of the values, so that it serves any program. To add one:

1. Write its function here. It is interpreted too, and compiled as a kernel is (compiler/dialects.py). `least` is an
   example. `add` is not, as the compiler has a rule of its own for it.
2. Subclass `_BuiltIn`, to say which kinds it accepts and what its identity is, and make its one instance at the end of
   this file. The instance's variable must have the name that it is given, because it is pickled by that name.
3. Export it from `vertexflow/__init__.py`, name it in `schema._check_combiner`, and add it to docs/api.md and
   docs/programs.md.
4. List it beside the others in `runtime/meaning.py`, so that a checkpoint knows it by its name. That leaves the
   digests of all existing programs as they are, so `DIGEST_VERSION` need not change.
5. List it in `_needs_no_user_code` (engine/messages/fold_runner.py), so that its folds are compiled for interpreted
   programs too.

It then works wherever a user's combiner does, through the general folds. The quicker ones are only for combiners that
meet the conditions of `is_plain`, in engine/messages/mailbox.py.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from vertexflow.errors import ProgramError
from vertexflow.model.identity import HIGHEST, LOWEST, Id
from vertexflow.model.kinds import BOOL, Anything, Ident, Kind, Nullable, Record, Scalar, Text, nested_kinds, zero


class _Ordered(Protocol):
    def __lt__(self, other: Self, /) -> bool: ...
    def __gt__(self, other: Self, /) -> bool: ...


T = TypeVar("T")
Ordered = TypeVar("Ordered", bound=_Ordered)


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
    """Returns the sum of two numbers, or the elementwise sum of two tuples or arrays.

    The compiler knows this function, and makes the code for each type of value itself.
    """
    if isinstance(a, tuple):
        return tuple.__new__(type(a), map(add, a, b))
    return add_arrays(a, b) if isinstance(a, np.ndarray) else a + b


def add_arrays(a: NDArray[np.number], b: NDArray[np.number]) -> NDArray[np.number]:
    """Returns the elementwise sum in a new array. An empty array is the identity of arrays of any length."""
    if len(a) != len(b) and len(a) > 0 and len(b) > 0:
        raise ValueError("vf.Sum got arrays of different lengths")
    total = a.copy() if len(a) > 0 else b.copy()
    if len(a) > 0:
        for i in range(len(b)):
            total[i] = plain(a[i]) + plain(b[i])
    return total


def plain(number: np.integer | np.floating) -> float:
    """Returns a NumPy scalar as Python's own number, whose sums do not wrap. The compiler knows this function too."""
    return number.item()


def least(a: Ordered, b: Ordered) -> Ordered:
    """Returns the lesser value. A NaN always wins, so that the answer does not depend on the order of arrival."""
    return b if b < a or b != b else a


def greatest(a: Ordered, b: Ordered) -> Ordered:
    """Returns the greater value. A NaN always wins, as in `least`."""
    return b if b > a or b != b else a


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


class _Min(_BuiltIn):
    """Keeps the least value. Tuples compare as in Python, and a NaN wins."""

    def _accepts(self, part: Kind) -> bool:
        return _is_ordered(part)

    def _identity(self, kind: Kind) -> object:
        return _extreme(kind, highest=True)


class _Max(_BuiltIn):
    """Keeps the greatest value. Tuples compare as in Python, and a NaN wins."""

    def _accepts(self, part: Kind) -> bool:
        return _is_ordered(part)

    def _identity(self, kind: Kind) -> object:
        return _extreme(kind, highest=False)


class _AnyOne(_BuiltIn):
    """Keeps any one of the values, so the engine may stop at the first. Which one may depend on the layout."""

    def _accepts(self, part: Kind) -> bool:
        return True

    def _identity(self, kind: Kind) -> object:
        return _extreme(kind, highest=True)


Sum: Combiner = _Sum("Sum", add)
Min: Combiner = _Min("Min", least)
Max: Combiner = _Max("Max", greatest)
AnyOne: Combiner = _AnyOne("AnyOne", first)
