"""Shapes: what the values of a container, a dataclass, an enum or a time are made of.

The interpreter holds such values as Python objects. Their shape lets compiled code hold them as packed words instead.

    annotation                                     shape
    bool, int, float, str, vf.Id, None, an enum    Atom
    datetime, date, timedelta                      Atom
    tuple[A, B], a named tuple, a dataclass        Members
    list[T], tuple[T, ...], set[T], frozenset[T]   Items
    dict[K, V], Counter[K], defaultdict[K, V]      Entries
    np.ndarray, NDArray[T], vf.Array[T]            Tensor
    T | None, int | float, a union of dataclasses  Choice
"""

import dataclasses
import enum
import functools
import types
import typing
from collections import Counter, abc, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from types import NoneType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypeAliasType

from vertexflow.model.identity import Id

T = TypeVar("T")
Array = TypeAliasType("Array", NDArray[Any], type_params=(T,))
"""`Array[float]`: a one-dimensional NumPy array of any length, as a field, a message or a parameter."""

DTYPES = {"bool", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"}
TIMES = (datetime, date, timedelta)


@dataclass(frozen=True)
class Atom:
    """A value without parts."""

    cls: type

    def __str__(self) -> str:
        return {NoneType: "None", Id: "vf.Id"}.get(self.cls, self.cls.__name__)


@dataclass(frozen=True)
class Members:
    """A fixed number of values, each with its own shape."""

    cls: type
    members: tuple["Shape", ...]

    def __str__(self) -> str:
        return f"tuple[{', '.join(map(str, self.members))}]" if self.cls is tuple else self.cls.__name__


@dataclass(frozen=True)
class Items:
    """Any number of values of one shape."""

    cls: type
    item: "Shape"

    def __str__(self) -> str:
        return f"{self.cls.__name__}[{self.item}{', ...' if self.cls is tuple else ''}]"


@dataclass(frozen=True)
class Entries:
    """A mapping."""

    cls: type
    key: "Shape"
    value: "Shape"

    @property
    def factory(self) -> type | None:
        """What a `defaultdict` calls for a missing key, which is the class of its values."""
        return getattr(self.value, "cls", None) if self.cls is defaultdict else None

    def __str__(self) -> str:
        return f"{self.cls.__name__}[{self.key}{'' if self.cls is Counter else f', {self.value}'}]"


@dataclass(frozen=True)
class Tensor:
    """A NumPy array. Where the annotation leaves them open, its dtype and dimensions are those of a float vector."""

    dtype: str = "float64"
    ndim: int = 1

    def __str__(self) -> str:
        return f"an array of {self.dtype} with {self.ndim} dimension{'s' * (self.ndim > 1)}"


@dataclass(frozen=True)
class Choice:
    """A value of any of several shapes."""

    options: tuple["Shape", ...]

    def __str__(self) -> str:
        return " | ".join(map(str, self.options))


Shape = Atom | Members | Items | Entries | Tensor | Choice

NONE = Atom(NoneType)
_NUMBERS = (Atom(bool), Atom(int), Atom(float))
_ATOMS: dict[type, type] = {cls: cls for cls in (bool, int, float, str, Id, NoneType, *TIMES)}
_ATOMS |= {np.bool: bool, np.int64: int, np.float64: float}
_COLLECTIONS: dict[object, type] = {list: list, set: set, frozenset: frozenset, abc.Sequence: list, abc.Set: set}
_MAPPINGS: dict[object, type] = {dict: dict, defaultdict: defaultdict, abc.Mapping: dict}
_FACTORIES = (bool, int, float, str, list, set, dict, Counter)
_MOST_MEMBERS = 16  # of a tuple that is given as a value. A longer one is taken for one of any length.
_TUPLE_METHODS = (
    "eq",
    "ne",
    "lt",
    "le",
    "gt",
    "ge",
    "hash",
    "len",
    "bool",
    "getitem",
    "iter",
    "contains",
    "add",
    "mul",
)


class _NoShape(Exception):
    """Only the interpreter can hold such a value."""


def shape_of(annotation: object) -> Shape | None:
    """Returns the shape that an annotation declares, or None if it has a part that only the interpreter can hold."""
    try:
        return _declared(annotation, enclosing=())
    except (_NoShape, NameError):  # the latter from a member's annotation
        return None


def _declared(annotation: Any, enclosing: tuple[object, ...]) -> Shape:
    """Reads an annotation that lies inside the `enclosing` ones, among which a recursive one meets itself."""
    if annotation in enclosing:
        raise _NoShape
    inner = functools.partial(_declared, enclosing=(*enclosing, annotation))
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Array or np.ndarray in (annotation, origin) or origin is NDArray:
        return _tensor(arguments[-1:])
    if origin in (typing.Union, types.UnionType):
        return choice_of(map(inner, arguments))
    if origin is typing.Literal:
        return choice_of(inner(type(argument)) for argument in arguments)
    if origin is tuple and arguments:
        return Items(tuple, inner(arguments[0])) if ... in arguments else Members(tuple, tuple(map(inner, arguments)))
    if origin in _COLLECTIONS and arguments:
        return Items(_COLLECTIONS[origin], inner(arguments[0]))
    if origin is Counter and arguments:
        return Entries(Counter, inner(arguments[0]), Atom(int))
    if origin in _MAPPINGS and len(arguments) == 2:
        return _entries(_MAPPINGS[origin], *map(inner, arguments))
    if origin is None and (aliased := getattr(annotation, "__supertype__", getattr(annotation, "__value__", None))):
        return inner(aliased)  # of a `NewType` or a `type` statement
    if origin is None and is_record_class(annotation):
        hints = typing.get_type_hints(annotation)
        return Members(annotation, tuple(inner(hints.get(name, object)) for name in member_names(annotation)))
    return _atom(annotation)


def _tensor(arguments: tuple[object, ...]) -> Tensor:
    """Reads the last argument of an array's annotation, if it has one: a class of numbers, or `np.dtype` of one."""
    item = next(iter(typing.get_args(arguments[0]) or arguments), Any) if arguments else Any
    if item in (Any, np.floating) or isinstance(item, TypeVar):
        return Tensor()
    if item in (bool, int, float) or getattr(item, "__name__", "") in DTYPES:
        return Tensor(np.dtype(item).name)  # type: ignore[call-overload]
    raise _NoShape


def _atom(cls: object) -> Atom:
    if isinstance(cls, enum.EnumType) and len(cls):
        return Atom(cls)
    if isinstance(cls, type) and cls in _ATOMS:
        return Atom(_ATOMS[cls])
    raise _NoShape


def _entries(cls: type, key: Shape, value: Shape) -> Entries:
    entries = Entries(cls, key, value)
    if cls is defaultdict and entries.factory not in _FACTORIES:
        raise _NoShape
    return entries


def choice_of(shapes: Iterable[Shape]) -> Shape:
    """Returns the shape of a value that has any of these. They must be all numbers or all dataclasses, beside None."""
    options = tuple(dict.fromkeys(option for shape in shapes for option in options_of(shape)))
    present = [option for option in options if option != NONE]
    are_records = all(dataclasses.is_dataclass(getattr(option, "cls", None)) for option in present)
    if len(present) > 1 and not (are_records or all(option in _NUMBERS for option in present)):
        raise _NoShape
    return options[0] if len(options) == 1 else Choice(options)


def options_of(shape: Shape) -> tuple[Shape, ...]:
    """Returns the options of a choice, and any other shape as the only one."""
    return shape.options if isinstance(shape, Choice) else (shape,)


def shape_of_value(value: object) -> Shape | None:
    """Returns a shape that holds a constant or a parameter unchanged, or None if there is none."""
    try:
        return _shape_of_all([value])
    except (_NoShape, RecursionError):
        return None


def _shape_of_all(values: list[Any]) -> Shape:
    """Returns one shape for all of these. Where there are none, as in an empty list, it takes them for ints."""
    by_class: defaultdict[type, list[object]] = defaultdict(list)
    for value in values:
        by_class[type(value)].append(value)
    shapes = [_shape_of_alike(cls, alike) for cls, alike in by_class.items()]
    return choice_of(sorted(shapes, key=str)) if shapes else Atom(int)


def _shape_of_alike(cls: type, values: list[Any]) -> Shape:
    """Returns one shape for values that all have the class `cls`."""
    if cls is np.ndarray:
        (dtype, ndim), *others = {(array.dtype.name, array.ndim) for array in values}
        if others or dtype not in DTYPES or not ndim:
            raise _NoShape
        return Tensor(dtype, ndim)
    lengths = set(map(len, values)) if cls is tuple else set()
    if is_record_class(cls) or (len(lengths) == 1 and 0 < max(lengths) <= _MOST_MEMBERS):
        columns = zip(*map(members_of, values), strict=True)
        return Members(cls, tuple(_shape_of_all(list(column)) for column in columns))
    if cls in (list, tuple, set, frozenset):
        return Items(cls, _shape_of_all([item for items in values for item in items]))
    if cls in (dict, Counter):
        keys = _shape_of_all([key for mapping in values for key in mapping])
        return Entries(cls, keys, _shape_of_all([item for mapping in values for item in mapping.values()]))
    if issubclass(cls, np.generic):  # which would come back as Python's number
        raise _NoShape
    if issubclass(cls, datetime):
        return _atom(datetime)
    return _atom(timedelta if issubclass(cls, timedelta) else cls)


def is_plain_tuple(cls: type) -> bool:
    """Tells whether a subclass of `tuple` compares, adds and iterates as any tuple does."""
    return all(getattr(cls, f"__{name}__", None) is getattr(tuple, f"__{name}__", None) for name in _TUPLE_METHODS)


def is_record_class(cls: object) -> bool:
    """Tells whether a class is a named tuple or a dataclass whose instances are no more than their members."""
    if not isinstance(cls, type):
        return False
    if issubclass(cls, tuple):
        return hasattr(cls, "_fields") and is_plain_tuple(cls)
    if not dataclasses.is_dataclass(cls) or issubclass(cls, enum.Enum):
        return False
    is_plain = cls.__new__ is object.__new__ and cls.__getattribute__ is object.__getattribute__
    sets_plainly = is_frozen(cls) or cls.__setattr__ is object.__setattr__
    return is_plain and sets_plainly and not hasattr(cls, "__getattr__")


def is_frozen(cls: Any) -> bool:
    """Tells whether the members of a tuple or a dataclass can't be set."""
    return issubclass(cls, tuple) or bool(cls.__dataclass_params__.frozen)


def member_names(cls: Any) -> tuple[str, ...]:
    """Returns the names of the members of a named tuple or a dataclass, in order."""
    return _member_names(cls)


@functools.lru_cache(maxsize=256)
def _member_names(cls: Any) -> tuple[str, ...]:
    return tuple(cls._fields if issubclass(cls, tuple) else (field.name for field in dataclasses.fields(cls)))


def compared_names(cls: Any) -> list[str]:
    """Returns the names of the members by which a dataclass is compared."""
    return [field.name for field in dataclasses.fields(cls) if field.compare]


def is_generated(method: object) -> bool:
    """Tells whether a method was made from text, as `dataclass` makes them."""
    return isinstance(method, types.FunctionType) and method.__code__.co_filename == "<string>"


def members_of(record: object) -> tuple[Any, ...]:
    """Returns the members of a tuple or a dataclass."""
    return record if isinstance(record, tuple) else tuple(getattr(record, name) for name in member_names(type(record)))


def make_record(cls: type, members: Iterable[object]) -> Any:
    """Builds a tuple or a dataclass from its members, without running a constructor that the class may have."""
    if issubclass(cls, tuple):
        return tuple.__new__(cls, members)
    record = object.__new__(cls)
    for name, member in zip(member_names(cls), members, strict=True):
        object.__setattr__(record, name, member)
    return record


def parts_of(shape: Shape) -> tuple[Shape, ...]:
    """Returns the shapes that lie directly inside one."""
    match shape:
        case Members(_, parts) | Choice(parts):
            return parts
        case Items(_, item):
            return (item,)
        case Entries(_, key, value):
            return key, value
    return ()


def nested_shapes(shape: Shape) -> list[Shape]:
    """Returns the shape itself, and then every shape inside it, at any depth."""
    return [shape, *(inner for part in parts_of(shape) for inner in nested_shapes(part))]


def is_mutable(shape: Shape) -> bool:
    """Tells whether a value, or any part of it, can be changed in place."""
    match shape:
        case Tensor() | Entries():
            return True
        case Items(cls) if cls in (list, set):
            return True
        case Members(cls) if not is_frozen(cls):
            return True
    return any(map(is_mutable, parts_of(shape)))


def users_classes(shape: Shape) -> list[type]:
    """Returns the enums, named tuples and dataclasses in a shape."""
    classes = [part.cls for part in nested_shapes(shape) if isinstance(part, Atom | Members)]
    return [cls for cls in classes if cls is not tuple and cls not in _ATOMS]


def empty(shape: Shape) -> object:
    """Returns the empty container, the duration of zero or the flag without bits. Any other shape gives None."""
    match shape:
        case Items(cls) | Entries(cls) if cls is not defaultdict:
            return cls()
        case Entries():
            return defaultdict(shape.factory)
        case Tensor(dtype, ndim):
            return np.zeros((0,) * ndim, dtype)
        case Atom(cls) if cls is timedelta or issubclass(cls, enum.Flag):
            return cls(0)
    return None
