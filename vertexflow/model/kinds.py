"""Kinds: how the values that an annotation describes are stored.

Each field, message, parameter and aggregate has a kind, which `kind_of` reads from its annotation. The engine and the
compiler look at the kind, and never at the annotation. Every kind compiles but a bare `Anything`.

    annotation                       kind
    bool, int, float, np.int32       Scalar
    vf.Id                            Ident
    str, Literal["a", "b"]           Text
    T | None                         Nullable
    tuple[A, B], a named tuple       Record
    vf.Array[T]                      Vector
    any other that has a shape       Packed
    all others                       Anything

Checkpoints record a kind's `str`, which must never change. So a new type of value is best added as a shape:

1. Return it from `shape_of` in `shapes.py`.
2. Say how it is packed into words: for Python in `compiler/packing.py`, and for compiled code in
   `compiler/numba/packed_values.py`.
3. List what a program may do with it in `compiler/numba/listed/`.
"""

import types
import typing
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from vertexflow.model.identity import Id
from vertexflow.model.shapes import (
    DTYPES,
    NONE,
    Array,
    Shape,
    choice_of,
    empty,
    is_mutable,
    is_plain_tuple,
    options_of,
    shape_of,
    shape_of_value,
    users_classes,
)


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


@dataclass(frozen=True)
class Packed(Anything):
    """An object with a shape. The interpreter holds it as any other, and compiled code as packed words."""

    shape: Shape = NONE


Kind = Scalar | Ident | Text | Nullable | Record | Vector | Anything

BOOL, INT, FLOAT = Scalar("bool"), Scalar("int64"), Scalar("float64")
_CONTAINERS = (list, set, frozenset, dict, Counter, deque)
_KIND_OF_CLASS: dict[type, Kind] = {bool: BOOL, int: INT, float: FLOAT, str: Text(), Id: Ident()}


def kind_of(annotation: object) -> Kind:
    """Returns the kind that an annotation declares, which is `Anything` if no other fits."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    is_union = origin in (typing.Union, types.UnionType)
    name = "object" if is_union else getattr(origin or annotation, "__name__", "object")
    anything = _object_kind(name, annotation, shape_of(annotation))
    if origin is Array:
        item = kind_of(arguments[0])
        return Vector(item) if isinstance(item, Scalar | Ident) else anything
    if is_union:
        others = [kind_of(argument) for argument in arguments if argument is not type(None)]
        return Nullable(others[0]) if len(others) == 1 and is_native(others[0]) else anything
    if origin is typing.Literal and all(isinstance(argument, str) for argument in arguments):
        return Text()
    if origin is tuple and arguments and Ellipsis not in arguments:
        return Record(tuple(map(kind_of, arguments)))
    if origin is not None or not isinstance(annotation, type):
        return anything
    if issubclass(annotation, tuple) and hasattr(annotation, "_fields") and is_plain_tuple(annotation):
        hints = typing.get_type_hints(annotation)
        return Record(tuple(kind_of(hints.get(name, object)) for name in annotation._fields), annotation)
    if issubclass(annotation, np.generic) and annotation.__name__ in DTYPES:
        return Scalar(annotation.__name__)
    return _KIND_OF_CLASS.get(annotation, anything)


def _object_kind(name: str, annotation: object, shape: Shape | None) -> Anything:
    return Packed(name, annotation, shape) if shape else Anything(name, annotation)


def kind_of_value(value: object) -> Kind:
    """Returns the kind that fits a value, for a parameter whose annotation gives none."""
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.name in DTYPES:
        return Vector(Scalar(value.dtype.name))
    if type(value) is int and not -(2**63) <= value < 2**63:
        return Anything("int")
    kind = kind_of(type(value))
    return _object_kind(kind.name, kind.annotation, shape_of_value(value)) if isinstance(kind, Anything) else kind


def nested_kinds(kind: Kind) -> list[Kind]:
    """Returns the kind itself, and then every kind inside it, at any depth."""
    match kind:
        case Nullable(inner) | Vector(inner):
            return [kind, *nested_kinds(inner)]
        case Record(members):
            return [kind, *(part for member in members for part in nested_kinds(member))]
    return [kind]


def is_native(kind: Kind) -> bool:
    """Tells whether values of this kind are held in the same arrays whether or not the program is compiled."""
    return not any(isinstance(part, Anything) for part in nested_kinds(kind))


def is_shaped(kind: Kind) -> bool:
    """Tells whether compiled code can hold values of this kind."""
    return not any(type(part) is Anything for part in nested_kinds(kind))


def can_change(kind: Kind) -> bool:
    """Tells whether a value has a container or a dataclass in it that can be changed in place."""
    return any(isinstance(part, Packed) and is_mutable(part.shape) for part in nested_kinds(kind))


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
        case Packed(shape=shape):
            return empty(shape)
        case Anything(annotation=annotation) if (cls := typing.get_origin(annotation) or annotation) in _CONTAINERS:
            return cls()
    return None


def holds_ids(kind: Kind | None) -> bool:
    """Tells whether a field's values are ids, where it has any."""
    return kind in (Ident(), Nullable(Ident()))


def allows_none(kind: Kind) -> bool:
    """Tells whether a value of this kind is declared to be None at times."""
    if isinstance(kind, Packed):
        return NONE in options_of(kind.shape)
    return isinstance(kind, Nullable) or type(None) in typing.get_args(getattr(kind, "annotation", None))


def with_room_for(kind: Kind, value: object) -> Kind:
    """Returns the kind of what starts from this value, which may be None or an array where the annotation is silent."""
    if isinstance(kind, Record) and isinstance(value, tuple) and len(value) == len(kind.members):
        return replace(kind, members=tuple(map(with_room_for, kind.members, value)))
    if isinstance(kind, Packed) and value is None:
        return replace(kind, shape=choice_of([kind.shape, NONE]))
    if isinstance(kind, Packed) and isinstance(value, np.ndarray) and kind.shape == shape_of(np.ndarray):
        return _object_kind(kind.name, kind.annotation, shape_of_value(value))
    return kind


def classes_of(kind: Kind) -> list[type]:
    """Returns the user's classes that a value of this kind may hold instances of."""
    parts = nested_kinds(kind)
    records = [part.cls for part in parts if isinstance(part, Record) and part.cls is not tuple]
    return [*records, *(cls for part in parts if isinstance(part, Packed) for cls in users_classes(part.shape))]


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
