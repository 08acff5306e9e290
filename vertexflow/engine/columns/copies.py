"""Copies the interpreter's objects, so that no vertex sees another's changes, and gives them their declared numbers."""

import copy
import enum
import functools
from collections.abc import Callable, Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from types import NoneType
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

from vertexflow.compiler.packing import Misfit
from vertexflow.engine import classes
from vertexflow.model.identity import Id, TextId
from vertexflow.model.shapes import (
    Atom,
    Choice,
    Entries,
    Items,
    Members,
    Shape,
    Tensor,
    is_frozen,
    is_mutable,
    is_record_class,
    make_record,
    members_of,
    parts_of,
)

Copy = Callable[[Any], Any]

_UNCHANGING = frozenset({
    NoneType, bool, int, float, complex, str, TextId, bytes, range, Decimal, Fraction, UUID,
    date, datetime, time, timedelta, pd.Timestamp, pd.Timedelta,
})  # fmt: skip
_CONTAINERS = (list, set, dict)


class Sealed:
    """Holds a value that could be changed. `open()` returns a new copy of it."""

    __slots__ = ("open",)

    def __init__(self, open: Callable[[], object]) -> None:
        self.open = open


def sealed(value: Any) -> object:
    """Returns a value as it is if nothing can change it, and else a `Sealed` copy. Only a nested one is pickled."""
    cls = type(value)
    if cls in _UNCHANGING or _cannot_change(value):
        return value
    if cls in _CONTAINERS and _none_can_change(value) and (cls is not dict or _none_can_change(value.values())):
        return Sealed(value.copy().copy)
    if _is_record(cls) and _none_can_change(state := getattr(value, "__dict__", {0: value}).values()) and state:
        return Sealed(functools.partial(_with_same_members, _with_same_members(value)))
    return Sealed(functools.partial(classes.loads, classes.dumps(value)))


_is_record = functools.lru_cache(maxsize=256)(is_record_class)


def _cannot_change(value: Any) -> bool:
    cls = type(value)
    if cls is tuple or cls is frozenset:
        return _none_can_change(value)
    if _is_record(cls) and is_frozen(cls):
        return _none_can_change(vars(value).values() if getattr(value, "__dict__", None) else members_of(value))
    return cls in _UNCHANGING or isinstance(value, enum.Enum | np.number | np.bool)


def _none_can_change(items: Iterable[object]) -> bool:
    return _UNCHANGING.issuperset(map(type, items)) or all(map(_cannot_change, items))


def _with_same_members(record: object) -> object:
    """Returns a shallow copy of a dataclass that has a `__dict__`, far faster than `copy.copy` does."""
    twin = object.__new__(type(record))
    twin.__dict__.update(record.__dict__)
    return twin


def sealer(shape: Shape) -> Copy:
    """Returns a function that does what `sealed` does, after it has given a value of this shape its declared numbers."""
    conform, copy_again = conformer(shape), _copier(shape)

    def seal(value: object) -> object:
        try:
            own = conform(value)
        except Misfit:
            return sealed(value)
        return Sealed(functools.partial(copy_again, own)) if copy_again else own

    return seal


def _copier(shape: Shape) -> Copy | None:
    """Returns the quickest way to copy a value that has been conformed, or None if it needs no copy."""
    if not is_mutable(shape):
        return None
    if isinstance(shape, Choice) or any(map(is_mutable, parts_of(shape))):
        return conformer(shape)
    if isinstance(shape, Members):
        return copy.copy if hasattr(shape.cls, "__slots__") else _with_same_members
    return np.ndarray.copy if isinstance(shape, Tensor) else vars(shape)["cls"].copy  # type: ignore[no-any-return]


def conformer(shape: Shape) -> Copy:
    """Returns a function that copies a value as packing and unpacking it would: an int becomes a declared float.

    It raises `Misfit` for a value that only the interpreter can hold.
    """
    match shape:
        case Atom(cls):
            return functools.partial(_conformed_atom, cls, _classes_of(shape))
        case Members():
            return _members_conformer(shape)
        case Items() | Entries():
            return _container_conformer(shape)
        case Tensor():
            return lambda array: array.copy() if type(array) is np.ndarray and not array.dtype.hasobject else _refuse()
    by_class = {getattr(option, "cls", np.ndarray): conformer(option) for option in shape.options}
    usual = next(conform for cls, conform in by_class.items() if cls is not NoneType)
    return lambda value: by_class.get(type(value.item() if isinstance(value, np.number) else value), usual)(value)


def _refuse() -> Any:
    raise Misfit("a value is not of its declared type")


def _classes_of(shape: Shape) -> frozenset[type]:
    """Returns the classes of the values that a shape takes as they are."""
    if not isinstance(shape, Atom):
        return frozenset()
    return frozenset({Id: (int, str, TextId), str: (str, TextId)}.get(shape.cls, (shape.cls,)))


def _conformed_atom(cls: type, as_they_are: frozenset[type], value: Any) -> object:
    if type(value) in as_they_are:
        return value
    is_whole = type(value) in (int, bool) or isinstance(value, np.integer | np.bool)
    if cls is float and (is_whole or isinstance(value, np.floating)):
        return float(value)
    if cls is bool and isinstance(value, np.bool):
        return bool(value)
    if cls in (int, Id) and is_whole:
        return int(value)
    if type(value) is Id:  # which would come back from another worker as the user's own
        return value.original
    return value if _cannot_change(value) else _refuse()


def _members_conformer(shape: Members) -> Copy:
    cls, conforms = shape.cls, [conformer(member) for member in shape.members]
    usual = tuple(int if part == Atom(Id) else part.cls if isinstance(part, Atom) else None for part in shape.members)
    is_tuple, has_dict = issubclass(cls, tuple), not hasattr(cls, "__slots__")

    def conform(value: Any) -> object:
        if type(value) is not cls:
            _refuse()
        members = value if is_tuple else value.__dict__.values() if has_dict else members_of(value)
        if tuple(map(type, members)) == usual and (is_tuple or has_dict):
            return value if is_tuple else _with_same_members(value)
        if len(members) != len(conforms):
            _refuse()
        return make_record(cls, [each(member) for each, member in zip(conforms, members_of(value), strict=True)])

    return conform


def _container_conformer(shape: Items | Entries) -> Copy:
    cls, parts = shape.cls, parts_of(shape)
    conform_item, conform_value = conformer(parts[0]), conformer(parts[-1])
    are_items_right, are_values_right = _classes_of(parts[0]).issuperset, _classes_of(parts[-1]).issuperset

    def conform_items(items: Any) -> object:
        if type(items) is not cls:
            _refuse()
        return cls(items if are_items_right(map(type, items)) else map(conform_item, items))

    def conform_entries(entries: Any) -> object:
        if type(entries) is not cls:
            _refuse()
        twin = entries.copy()
        if not (are_items_right(map(type, entries)) and are_values_right(map(type, entries.values()))):
            twin.clear()
            dict.update(twin, zip(map(conform_item, entries), map(conform_value, entries.values()), strict=True))
        return twin

    return conform_items if isinstance(shape, Items) else conform_entries
