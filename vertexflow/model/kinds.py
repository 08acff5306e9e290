"""Kinds: how the values that an annotation describes are stored.

Each field, message, parameter and aggregate has a kind, which `kind_of` reads from its annotation. The engine and the
compiler look at the kind, and never at the annotation. Every kind but `Anything` compiles.

    annotation                       kind
    bool, int, float, np.int32       Scalar
    vf.Id                            Ident
    str, Literal["a", "b"]           Text
    T | None                         Nullable
    tuple[A, B], a named tuple       Record
    vf.Array[T]                      Vector
    all others                       Anything

To add a kind:

1. Here, add a frozen dataclass to the union `Kind`, and return it from `kind_of`. Give it a case in `zero`, and if it
   holds other kinds, in `nested_kinds` and `with_declared_types`. Checkpoints record its `str`, which must then
   never change.
2. In `engine/columns/`, write a `Column` that holds its values in arrays and converts them to and from Arrow, and have
   `make_column` choose it.
3. Describe that column's members in `NativeColumn` (compiler/frames.py). In `compiler/numba/column_access.py`, give it
   a type in `value_type`, and the code that loads and stores one row. In `column_rules.py` beside it, have
   `_check_whole_value` accept that type, or compiled writes will be refused. If the type is new to the compiler, list
   what a program may do with it in `compiler/numba/listed/`.
4. In `combiners.py`, say which built-in combiners accept it, and what their identities are.
5. In `engine/run/footprint.py`, give its bytes in `width`, which memory budgets count with. If it has an order, let
   `top` in `api/results.py` accept it.
6. Its annotation has so far meant `Anything`, so checkpoints hold its values as pickles, under that kind's `str`.
   They must still resume: keep the `str`, have the column's `put` accept pickles, and test it on such a checkpoint.
"""

import types
import typing
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypeAliasType

from vertexflow.model.identity import Id

T = TypeVar("T")

Array = TypeAliasType("Array", NDArray[Any], type_params=(T,))
"""`Array[float]`: a one-dimensional NumPy array of any length, as a field, a message or a parameter."""


@dataclass(frozen=True)
class Scalar:
    """A number or a bool."""

    dtype: str  # NumPy's name for it

    def __str__(self) -> str:
        return {"int64": "int", "float64": "float"}.get(self.dtype, self.dtype)


@dataclass(frozen=True)
class Ident:
    """A vertex id. It is stored as itself if the graph's ids are 64-bit integers, and otherwise as its rank."""

    def __str__(self) -> str:
        return "vf.Id"


@dataclass(frozen=True)
class Text:
    """A string."""

    def __str__(self) -> str:
        return "str"


@dataclass(frozen=True)
class Nullable:
    """A value of the kind `inner`, or None."""

    inner: "Kind"

    def __str__(self) -> str:
        return f"{self.inner} | None"


@dataclass(frozen=True)
class Record:
    """A tuple of a fixed length, whose members each have their own kind."""

    members: tuple["Kind", ...]
    cls: type[tuple[object, ...]] = tuple  # or a named tuple's class

    @property
    def names(self) -> tuple[str, ...]:
        """The members' names, which for a plain tuple are `_0`, `_1` and so on."""
        return getattr(self.cls, "_fields", None) or tuple(f"_{i}" for i in range(len(self.members)))

    def make(self, members: Iterable[object]) -> tuple[Any, ...]:
        """Builds a value from its members, without running a constructor that the user's class may have."""
        return tuple.__new__(self.cls, members)

    def __str__(self) -> str:
        return f"{self.cls.__name__}({', '.join(map(str, self.members))})"


@dataclass(frozen=True)
class Vector:
    """A one-dimensional array, whose length may differ from one value to the next."""

    item: Scalar | Ident

    def __str__(self) -> str:
        return f"vf.Array[{self.item}]"


@dataclass(frozen=True)
class Anything:
    """Any other Python object. A program that uses one is interpreted."""

    name: str = "object"
    annotation: object = field(default=object, compare=False, repr=False)  # rebuilds values read from a column

    def __str__(self) -> str:
        return self.name


Kind = Scalar | Ident | Text | Nullable | Record | Vector | Anything

BOOL, INT, FLOAT = Scalar("bool"), Scalar("int64"), Scalar("float64")
_KIND_OF_CLASS: dict[type, Kind] = {bool: BOOL, int: INT, float: FLOAT, str: Text(), Id: Ident()}
_DTYPES = {"bool", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"}


def kind_of(annotation: object) -> Kind:
    """Returns the kind that an annotation declares, which is `Anything` if no other fits."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    anything = Anything(getattr(origin or annotation, "__name__", "object"), annotation)
    if origin is Array:
        item = kind_of(arguments[0])
        return Vector(item) if isinstance(item, Scalar | Ident) else anything
    if origin in (typing.Union, types.UnionType):
        others = [kind_of(argument) for argument in arguments if argument is not type(None)]
        return Nullable(others[0]) if len(others) == 1 and is_native(others[0]) else Anything(annotation=annotation)
    if origin is typing.Literal and all(isinstance(argument, str) for argument in arguments):
        return Text()
    if origin is tuple and arguments and Ellipsis not in arguments:
        return Record(tuple(map(kind_of, arguments)))
    if origin is not None or not isinstance(annotation, type):
        return anything
    if issubclass(annotation, tuple) and hasattr(annotation, "_fields") and is_plain_tuple(annotation):
        hints = typing.get_type_hints(annotation)
        return Record(tuple(kind_of(hints.get(name, object)) for name in annotation._fields), annotation)
    if issubclass(annotation, np.generic) and annotation.__name__ in _DTYPES:
        return Scalar(annotation.__name__)
    return _KIND_OF_CLASS.get(annotation, anything)


def is_plain_tuple(cls: type) -> bool:
    """Tells whether a subclass of `tuple` compares, adds and iterates as any tuple does."""
    names = ["eq", "ne", "lt", "le", "gt", "ge", "hash", "len", "bool", "getitem", "iter", "contains", "add", "mul"]
    return all(getattr(cls, f"__{name}__", None) is getattr(tuple, f"__{name}__", None) for name in names)


def kind_of_value(value: object) -> Kind:
    """Returns the kind that fits a value, for a parameter whose annotation gives none."""
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.name in _DTYPES:
        return Vector(Scalar(value.dtype.name))
    if type(value) is int and not -(2**63) <= value < 2**63:
        return Anything("int")
    return kind_of(type(value))


def nested_kinds(kind: Kind) -> list[Kind]:
    """Returns the kind itself, and then every kind inside it, at any depth."""
    match kind:
        case Nullable(inner) | Vector(inner):
            return [kind, *nested_kinds(inner)]
        case Record(members):
            return [kind, *(part for member in members for part in nested_kinds(member))]
    return [kind]


def is_native(kind: Kind) -> bool:
    """Tells whether values of this kind hold no Python objects, so that compiled code can use them."""
    return not any(isinstance(part, Anything) for part in nested_kinds(kind))


def zero(kind: Kind) -> object:
    """Returns the value that a field without a default starts from. It is None where the kind has no zero."""
    match kind:
        case Scalar(dtype):
            return np.zeros((), dtype).item()
        case Record(members):
            return kind.make(map(zero, members))
        case Vector():
            return np.zeros(0, "int64" if isinstance(kind.item, Ident) else kind.item.dtype)
        case Text():
            return ""
    return None


def with_declared_types(kind: Kind, value: Any) -> Any:
    """Returns a value that came from a worker, rebuilt with the named tuples and arrays that its kind declares."""
    if value is None or isinstance(value, Id):  # The only `Id` that gets here is a combiner's identity.
        return None
    if isinstance(kind, Nullable):
        return with_declared_types(kind.inner, value)
    if isinstance(kind, Record):
        return kind.make(map(with_declared_types, kind.members, value))
    if isinstance(kind, Vector) and isinstance(kind.item, Scalar):
        return np.array(value, kind.item.dtype)
    return value
