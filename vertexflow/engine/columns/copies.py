"""Copies the interpreter's objects, so that no vertex sees another's changes, and gives them their declared numbers."""

import copy
import enum
import functools
import operator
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
from vertexflow.engine.columns.exact import Copy, classes_of, exact_first, record_copier
from vertexflow.model.combiners import BUILT_IN, Combiner
from vertexflow.model.identity import Id, TextId
from vertexflow.model.kinds import Kind, Packed, Record, is_native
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
    member_names,
    members_of,
    parts_of,
)

_UNCHANGING = frozenset({
    NoneType, bool, int, float, complex, str, TextId, Id, bytes, range, Decimal, Fraction, UUID,
    date, datetime, time, timedelta, pd.Timestamp, pd.Timedelta,
})  # fmt: skip
_WITH_PARTS = (list, set, dict, tuple, np.ndarray)
_CONTAINERS: dict[type, Copy] = {list: list.copy, set: set.copy, dict: dict.copy}


class Sealed:
    """Holds a value that could be changed. Each reader gets `copy(value)`."""

    __slots__ = ("copy", "value")

    def __init__(self, copy: Copy, value: object) -> None:
        self.copy, self.value = copy, value


def opened(item: object) -> Any:
    """Returns a new copy of a `Sealed` value, and any other as it is."""
    return item.copy(item.value) if type(item) is Sealed else item


def copier_of(value: Any) -> Copy | None:
    """Returns the quickest function that copies all of a value, or None if nothing can change the value."""
    cls: Any = type(value)
    if cls in _UNCHANGING or _cannot_change(value):
        return None
    if cls in _CONTAINERS and _none_can_change(value) and (cls is not dict or _none_can_change(value.values())):
        return _CONTAINERS[cls]
    if _is_record(cls) and (state := getattr(value, "__dict__", None)) and _none_can_change(state.values()):
        return _with_same_members
    return copy.deepcopy


def sealed(value: object) -> object:
    """Returns a value as it is if nothing can change it, and else a `Sealed` copy. Only a nested one is pickled."""
    copy_of = copier_of(value)
    if copy_of is copy.deepcopy:  # which is slower, and would let through what can't reach another worker
        return Sealed(classes.loads, classes.dumps(value))
    return Sealed(copy_of, copy_of(value)) if copy_of else value


_is_record: Callable[[object], bool] = functools.lru_cache(maxsize=256)(is_record_class)


def _cannot_change(value: Any) -> bool:
    cls: type = type(value)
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


def sealer(kind: Kind) -> Copy:
    """Returns a function that does what `sealed` does, after it has given a checked value its declared numbers."""
    if isinstance(kind, Record) and not is_native(kind):
        return _record_sealer(kind)
    if not isinstance(kind, Packed):
        return _same if is_native(kind) else sealed
    conform, copy_again = conformer(kind.shape), _copier(kind.shape)

    def seal(value: object) -> object:
        try:
            own = conform(value)
        except Misfit:
            return sealed(value)
        return Sealed(copy_again, own) if copy_again else own

    return seal


def _same(value: object) -> object:
    return value


def _record_sealer(kind: Record) -> Copy:
    seals = [sealer(member) for member in kind.members]

    def seal(record: tuple[object, ...]) -> object:
        members = kind.make(map(operator.call, seals, record))
        return Sealed(_with_members_opened, members) if Sealed in map(type, members) else members

    return seal


def _with_members_opened(record: tuple[object, ...]) -> object:
    return tuple.__new__(type(record), map(opened, record))


def sealer_for_one(kind: Kind) -> Copy:
    """Returns a `sealer` for values that will be read only once, which needs no second copy of those that fit."""
    if not isinstance(kind, Packed):
        return sealer(kind)
    conform = _general_conformer(kind.shape)

    def seal(value: object) -> object:
        try:
            return conform(value)
        except Misfit:
            return sealed(value)

    return exact_first(kind.shape, seal)


def _copier(shape: Shape) -> Copy | None:
    """Returns the quickest way to copy a value that has been conformed, or None if it needs no copy."""
    if not is_mutable(shape):
        return None
    if isinstance(shape, Choice) or any(map(is_mutable, parts_of(shape))):
        return conformer(shape)
    if isinstance(shape, Members):
        return record_copier(shape.cls)
    method: Copy = np.ndarray.copy if isinstance(shape, Tensor) else vars(shape)["cls"].copy
    return method


def conformer(shape: Shape) -> Copy:
    """Returns a function that copies a value as packing and unpacking it would: an int becomes a declared float.

    It raises `Misfit` for a value that only the interpreter can hold.
    """
    return exact_first(shape, _general_conformer(shape))


def _general_conformer(shape: Shape) -> Copy:
    match shape:
        case Atom(cls):
            return functools.partial(_conformed_atom, cls, classes_of(shape))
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
    return value if _cannot_change(value) else _refuse()


def _members_conformer(shape: Members) -> Copy:
    cls, conforms = shape.cls, [conformer(member) for member in shape.members]

    def conform(value: Any) -> object:
        if type(value) is not cls or len(getattr(value, "__dict__", None) or members_of(value)) != len(conforms):
            _refuse()
        return make_record(cls, map(operator.call, conforms, members_of(value)))

    return conform


def _container_conformer(shape: Items | Entries) -> Copy:
    cls, parts = shape.cls, parts_of(shape)
    conform_item, conform_value = conformer(parts[0]), conformer(parts[-1])

    def conform_items(items: Any) -> object:
        if type(items) is not cls:
            _refuse()
        return cls(map(conform_item, items))

    def conform_entries(entries: Any) -> object:
        if type(entries) is not cls:
            _refuse()
        twin = entries.copy()  # which keeps the factory of a `defaultdict`
        twin.clear()
        dict.update(twin, zip(map(conform_item, entries), map(conform_value, entries.values()), strict=True))
        return twin

    return conform_items if isinstance(shape, Items) else conform_entries


def function_of(combiner: Combiner, kind: Kind, compiled: bool) -> Callable[[Any, Any], Any]:
    """Returns a combiner's function. The user's own is given copies, as it might change a vertex's fields."""
    if compiled or combiner in BUILT_IN or is_native(kind):
        return combiner.function
    seal, function = sealer_for_one(kind), combiner.function
    return lambda a, b: function(opened(seal(a)), opened(seal(b)))


def changeable_parts(values: Iterable[Any]) -> dict[int, object]:
    """Returns, by `id`, the lists, sets, dicts, arrays and dataclasses that are these values or lie in them."""
    found: dict[int, object] = {}
    waiting = list(values)
    while waiting:
        value = waiting.pop()
        if id(value) in found or not (isinstance(value, _WITH_PARTS) or _is_record(type(value))):
            continue
        found[id(value)] = value
        if isinstance(value, dict | list | tuple):
            parts = value.values() if isinstance(value, dict) else value
            waiting += () if _UNCHANGING.issuperset(map(type, parts)) else parts
        elif not isinstance(value, set | np.ndarray):
            waiting += [getattr(value, name, None) for name in member_names(type(value))]
    return found
