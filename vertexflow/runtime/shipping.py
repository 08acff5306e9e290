"""Pickles the user's code for workers that cannot import it, or would import an older version."""

import enum
import functools
import io
import marshal
import pickle
import sys
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

from cloudpickle import cloudpickle

from vertexflow.engine import classes
from vertexflow.errors import ProgramError

_CachedFunction = type(functools.cache(len))
# An enum makes these for itself from its members.
_ENUM_TABLES = {"_generate_next_value_", "_member_names_", "_member_map_", "_member_type_", "_value2member_map_"}


def by_value(obj: object) -> bytes:
    """What `pickle.loads` turns into a copy of `obj`, with the user's code and its globals as they are now.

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


class Shipped:
    """Is unpickled as the object that it holds the pickle of."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled

    def __reduce__(self) -> Any:
        return pickle.loads, (self._pickled,)

    def open(self) -> Any:
        """Returns a new copy of the object, as a worker would get it."""
        return pickle.loads(self._pickled)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._seen: list[Any] = []

    def reducer_override(self, obj: Any) -> Any:
        self._seen.append(obj)
        if isinstance(obj, CodeType):
            return marshal.loads, (marshal.dumps(obj),)  # cloudpickle drops the file's name, which errors need
        if isinstance(obj, ModuleType) and classes.is_users(obj):
            # The contents are state and not arguments, as modules may refer to each other.
            contents = {k: v for k, v in vars(obj).items() if k not in ("__builtins__", "__loader__", "__spec__")}
            return ModuleType, (obj.__name__,), contents
        if isinstance(obj, type) and classes.travels_by_value(obj):
            return _reduce_class(obj)
        if isinstance(obj, enum.Enum):
            return classes.reduce_member(obj)
        if isinstance(obj, FunctionType) and _by_user(obj):
            return self._dynamic_function_reduce(obj)
        if isinstance(obj, TypeVar) and _by_user(obj):
            return cloudpickle._make_typevar, cloudpickle._decompose_typevar(obj)
        if isinstance(obj, _CachedFunction) and _by_user(obj):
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


def _reduce_class(cls: type) -> tuple[Any, ...]:
    """Reduces a class to an empty one and its members, which may refer back to it."""
    if issubclass(cls, enum.Enum):
        values = {name: member._value_ for name, member in cls.__members__.items()}
        make, arguments = (
            cloudpickle._make_skeleton_enum,
            (cls.__bases__, cls.__name__, cls.__qualname__, values, cls.__module__),
        )
        state = cloudpickle._class_getstate(cls)[0]
        state = {name: value for name, value in state.items() if name not in values and name not in _ENUM_TABLES}
        attributes = {name: _own_attributes(member) for name, member in cls.__members__.items()}
    else:
        make, arguments = cloudpickle._make_skeleton_class, cloudpickle._class_getnewargs(cls)[:-2]
        state, attributes = cloudpickle._class_getstate(cls)[0], {}
    empty = make, arguments, classes.token_of(cls), cls.__qualname__
    return _empty_class, empty, (state, attributes), None, None, _fill_class


def _own_attributes(member: enum.Enum) -> dict[str, Any]:
    """Returns what the enum's `__init__` has stored on a member."""
    return {name: value for name, value in vars(member).items() if not (name.startswith("_") and name.endswith("_"))}


def _empty_class(make: Callable[..., type], arguments: tuple[Any, ...], token: str | None, qualname: str) -> type:
    cls = make(*arguments, None, None)  # without the id by which cloudpickle would find and overwrite another
    cls.__qualname__ = qualname
    return classes.adopt(token, cls) if token else cls


def _fill_class(cls: Any, contents: tuple[dict[str, Any], dict[str, dict[str, Any]]]) -> None:
    state, attributes = contents
    if not classes.is_original(cls):
        cloudpickle._class_setstate(cls, (state, {}))
        for name, own in attributes.items():
            vars(cls[name]).update(own)


def _cached(parameters: dict[str, Any], function: Any) -> Any:
    return functools.lru_cache(**parameters)(function)


def _by_user(obj: Any) -> bool:
    return classes.is_users(sys.modules.get(obj.__module__))
