"""Pickles the user's code for workers that cannot import it, or would import an older version."""

import enum
import functools
import io
import marshal
import pickle
import sys
from collections.abc import Callable, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any, Generic, TypeAlias, TypeVar

from cloudpickle import cloudpickle

from vertexflow.engine import classes
from vertexflow.errors import ProgramError

T = TypeVar("T")

_Members: TypeAlias = dict[str, object]
_Reduction: TypeAlias = tuple[object, ...]
"""Tells pickle how to make an object again, in the form of `__reduce__`."""

_CachedFunction = type(functools.cache(len))
# An enum makes these for itself from its members.
_ENUM_TABLES = {"_generate_next_value_", "_member_names_", "_member_map_", "_member_type_", "_value2member_map_"}
# These say how this process imported a module, and a copy of it does without them.
_IMPORT_DETAILS = ("__builtins__", "__loader__", "__spec__")


def by_value(obj: object) -> bytes:
    """Returns a pickle of `obj`, with the user's code and its globals as they are now.

    Each load makes new functions and new classes of programs. Other classes, which values may be instances of, exist
    once in each process: a load brings a worker's copy up to date, and leaves the driver's original alone.
    """
    file = io.BytesIO()
    pickler = _Pickler(file)
    try:
        pickler.dump(obj)
    except Exception as error:
        raise ProgramError(f"{pickler.culprit()} cannot be sent to the workers: {error}") from error
    return file.getvalue()


class Shipped(Generic[T]):
    """Holds a value as `by_value` pickles it now. A worker that unpickles this gets the value itself."""

    def __init__(self, value: T) -> None:
        self._pickled = by_value(value)

    def __reduce__(self) -> _Reduction:
        return pickle.loads, (self._pickled,)

    def open(self) -> T:
        """Returns a new copy of the value, as a worker would get it."""
        value: T = pickle.loads(self._pickled)
        return value


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles by value all that the user wrote, even where cloudpickle would only name it."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._seen: list[object] = []  # every object so far, for `culprit`

    def reducer_override(self, obj: object) -> object:
        self._seen.append(obj)
        if isinstance(obj, CodeType):
            return marshal.loads, (marshal.dumps(obj),)  # cloudpickle drops the file's name, which errors need
        if isinstance(obj, ModuleType) and classes.is_users(obj):
            # The contents are state and not arguments, as modules may refer to each other.
            contents = {name: value for name, value in vars(obj).items() if name not in _IMPORT_DETAILS}
            return ModuleType, (obj.__name__,), contents
        if isinstance(obj, type) and classes.travels_by_value(obj):
            return _reduce_class(obj)
        if isinstance(obj, enum.Enum):
            return classes.reduce_member(obj)
        if isinstance(obj, FunctionType) and _is_users(obj):
            return self._dynamic_function_reduce(obj)
        if isinstance(obj, TypeVar) and _is_users(obj):
            return cloudpickle._make_typevar, cloudpickle._decompose_typevar(obj)
        if isinstance(obj, _CachedFunction) and _is_users(obj):
            return _cached, (obj.cache_parameters(), obj.__wrapped__)
        return super().reducer_override(obj)

    def culprit(self) -> str:
        """Describes the object that pickling stopped at, by the nearest name that refers to it."""
        last = self._seen[-1]
        for holder in reversed(self._seen):
            names = holder.__globals__ if isinstance(holder, FunctionType) else getattr(holder, "__dict__", {})
            for name, value in names.items():
                if value is last:
                    return f"`{name}` (a {type(last).__name__})"
        return f"a {type(last).__name__}"


def _reduce_class(cls: type) -> _Reduction:
    """Reduces a class to an empty one that is filled afterwards, as its members may refer back to it."""
    members = cloudpickle._class_getstate(cls)[0]
    enum_attributes = {}
    if issubclass(cls, enum.Enum):
        values = {name: member._value_ for name, member in cls.__members__.items()}
        make = cloudpickle._make_skeleton_enum
        arguments = cls.__bases__, cls.__name__, cls.__qualname__, values, cls.__module__
        members = {name: value for name, value in members.items() if name not in values and name not in _ENUM_TABLES}
        enum_attributes = {name: _own_attributes(member) for name, member in cls.__members__.items()}
    else:
        make = cloudpickle._make_skeleton_class
        arguments = cloudpickle._class_getnewargs(cls)[:-2]  # `_empty_class` supplies the last two
    empty = make, arguments, classes.token_of(cls), cls.__qualname__
    # Pickle calls `_fill_class(_empty_class(*empty), contents)`. A class has no list items and no dict items.
    contents = members, enum_attributes
    return _empty_class, empty, contents, None, None, _fill_class


def _own_attributes(member: enum.Enum) -> _Members:
    """Returns what the enum's `__init__` has stored on a member."""
    return {name: value for name, value in vars(member).items() if not (name.startswith("_") and name.endswith("_"))}


def _empty_class(make: Callable[..., type], arguments: tuple[object, ...], token: str | None, qualname: str) -> type:
    """Returns a new class without members, or the class that this process already has for the token."""
    cls = make(*arguments, None, None)  # without the id by which cloudpickle would find and overwrite another
    cls.__qualname__ = qualname
    return classes.adopt(token, cls) if token else cls


def _fill_class(cls: Any, contents: tuple[_Members, dict[str, _Members]]) -> None:
    """Gives a class its members, and those of an enum their attributes. The user's original is left alone."""
    members, enum_attributes = contents
    if not classes.is_original(cls):
        cloudpickle._class_setstate(cls, (members, {}))
        for name, attributes in enum_attributes.items():
            vars(cls[name]).update(attributes)


def _cached(parameters: Mapping[str, Any], function: Callable[..., T]) -> Callable[..., T]:
    """Returns the function behind a new and empty cache."""
    cached: Callable[..., T] = functools.lru_cache(**parameters)(function)
    return cached


def _is_users(obj: object) -> bool:
    """Tells whether a function or a type variable was defined in one of the user's own modules."""
    return classes.is_users(sys.modules.get(obj.__module__))
