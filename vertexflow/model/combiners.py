"""How messages, gathered values and aggregates are merged."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from vertexflow.errors import ProgramError
from vertexflow.model.identity import HIGHEST, LOWEST, Id
from vertexflow.model.kinds import BOOL, Anything, Ident, Kind, Nullable, Record, Scalar, Text, parts, zero


class Combiner:
    """Merges two values into one. `function` must be associative and commutative, with this identity."""

    def __init__(self, function: Callable[[Any, Any], Any], identity: Any) -> None:
        self.function = function
        self.identity = identity

    def identity_for(self, kind: Kind) -> Any:
        return self.identity


def add(a: Any, b: Any) -> Any:
    """Elementwise, for tuples and arrays too. An empty array is the identity of arrays of any length."""
    if isinstance(a, tuple):
        return tuple.__new__(type(a), map(add, a, b))
    return add_arrays(a, b) if isinstance(a, np.ndarray) else a + b


def add_arrays(a: Any, b: Any) -> Any:
    if len(a) != len(b) and len(a) > 0 and len(b) > 0:
        raise ValueError("vf.Sum got arrays of different lengths")
    total = a.copy() if len(a) > 0 else b.copy()
    if len(a) > 0:
        for i in range(len(b)):
            total[i] = plain(a[i]) + plain(b[i])
    return total


def plain(number: Any) -> Any:
    """A NumPy scalar as Python's own number."""
    return number.item()


# A NaN always wins, so that the answer does not depend on the order of arrival.
def least(a: Any, b: Any) -> Any:
    return b if b < a or b != b else a


def greatest(a: Any, b: Any) -> Any:
    return b if b > a or b != b else a


def first(a: Any, b: Any) -> Any:
    return a


def _extreme(kind: Kind, top: bool) -> Any:
    match kind:
        case Scalar("bool"):
            return top
        case Scalar(dtype) if dtype.startswith("float"):
            return math.inf if top else -math.inf
        case Scalar(dtype):
            return int(np.iinfo(dtype).max if top else np.iinfo(dtype).min)
        case Ident():
            return Id(HIGHEST if top else LOWEST, None)
        case Record(members):
            return kind.make(_extreme(member, top) for member in members)
    return zero(kind)


class _BuiltIn(Combiner):
    def __init__(self, name: str, function: Callable[[Any, Any], Any]) -> None:
        super().__init__(function, None)
        self.name = name

    def identity_for(self, kind: Kind) -> Any:
        refused: list[Kind]
        if self is Sum:
            refused = [p for p in parts(kind) if isinstance(p, Ident | Text | Nullable) or p == BOOL]
        else:
            allowed = Scalar | Ident | Record | Text | Anything
            refused = [p for p in parts(kind) if self is not AnyOne and not isinstance(p, allowed)]
        if refused:
            raise ProgramError(f"{self} cannot combine values of type {refused[0]}")
        return zero(kind) if self is Sum else _extreme(kind, top=self is not Max)

    def __repr__(self) -> str:
        return f"vf.{self.name}"

    def __reduce__(self) -> str:
        return self.name


Sum: Combiner = _BuiltIn("Sum", add)
Min: Combiner = _BuiltIn("Min", least)
Max: Combiner = _BuiltIn("Max", greatest)
AnyOne: Combiner = _BuiltIn("AnyOne", first)
