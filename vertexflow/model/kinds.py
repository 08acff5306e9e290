"""What an annotation says about how a value is stored. Every kind but `Anything` compiles."""

import types
import typing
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
    dtype: str

    def __str__(self) -> str:
        return {"int64": "int", "float64": "float"}.get(self.dtype, self.dtype)


@dataclass(frozen=True)
class Ident:
    def __str__(self) -> str:
        return "vf.Id"


@dataclass(frozen=True)
class Text:
    def __str__(self) -> str:
        return "str"


@dataclass(frozen=True)
class Nullable:
    inner: "Kind"

    def __str__(self) -> str:
        return f"{self.inner} | None"


@dataclass(frozen=True)
class Record:
    members: tuple["Kind", ...]
    cls: Any = tuple  # or a named tuple's class

    @property
    def names(self) -> tuple[str, ...]:
        return getattr(self.cls, "_fields", None) or tuple(f"_{i}" for i in range(len(self.members)))

    def make(self, members: Any) -> Any:
        return tuple.__new__(self.cls, members)

    def __str__(self) -> str:
        return f"{self.cls.__name__}({', '.join(map(str, self.members))})"


@dataclass(frozen=True)
class Vector:
    item: Scalar | Ident

    def __str__(self) -> str:
        return f"vf.Array[{self.item}]"


@dataclass(frozen=True)
class Anything:
    name: str = "object"
    annotation: object = field(default=object, compare=False, repr=False)  # by which a column's values are rebuilt

    def __str__(self) -> str:
        return self.name


Kind = Scalar | Ident | Text | Nullable | Record | Vector | Anything

BOOL, INT, FLOAT = Scalar("bool"), Scalar("int64"), Scalar("float64")
_PLAIN: dict[Any, Kind] = {bool: BOOL, int: INT, float: FLOAT, str: Text(), Id: Ident()}
_NUMPY = {"bool", "float32", "float64", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))}


def kind_of(annotation: Any) -> Kind:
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
    if issubclass(annotation, np.generic) and annotation.__name__ in _NUMPY:
        return Scalar(annotation.__name__)
    return _PLAIN.get(annotation, anything)


def is_plain_tuple(cls: type) -> bool:
    """Whether it compares, adds and iterates as any tuple does."""
    names = ["eq", "ne", "lt", "le", "gt", "ge", "hash", "len", "bool", "getitem", "iter", "contains", "add", "mul"]
    return all(getattr(cls, f"__{name}__", None) is getattr(tuple, f"__{name}__", None) for name in names)


def kind_of_value(value: Any) -> Kind:
    """For a parameter whose annotation says nothing."""
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.name in _NUMPY:
        return Vector(Scalar(value.dtype.name))
    if type(value) is int and not -(2**63) <= value < 2**63:
        return Anything("int")
    return kind_of(type(value))


def parts(kind: Kind) -> list[Kind]:
    """The kind and all that it is made of."""
    match kind:
        case Nullable(inner) | Vector(inner):
            return [kind, *parts(inner)]
        case Record(members):
            return [kind, *(part for member in members for part in parts(member))]
    return [kind]


def is_native(kind: Kind) -> bool:
    return not any(isinstance(part, Anything) for part in parts(kind))


def zero(kind: Kind) -> Any:
    """The value of a field without a default."""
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


def from_python(kind: Kind, value: Any) -> Any:
    """A value from a worker, with the named tuples and arrays that the program declared."""
    if value is None or isinstance(value, Id):  # an identity, which is no vertex
        return None
    if isinstance(kind, Nullable):
        return from_python(kind.inner, value)
    if isinstance(kind, Record):
        return kind.make(map(from_python, kind.members, value))
    if isinstance(kind, Vector) and isinstance(kind.item, Scalar):
        return np.array(value, kind.item.dtype)
    return value
