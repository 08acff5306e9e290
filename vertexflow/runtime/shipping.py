"""Pickles the user's code for workers that cannot import it, or would import an older version."""

import functools
import io
import marshal
import pickle
import sys
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

from cloudpickle import cloudpickle

from vertexflow.compiler.failures import is_installed
from vertexflow.errors import ProgramError

_CachedFunction = type(functools.cache(len))


def by_value(obj: object) -> bytes:
    """What `pickle.loads` turns into a copy of `obj`, with the user's code and its globals as they are now.

    Each load makes new classes, so it never changes the originals or an earlier copy.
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


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._seen: list[Any] = []

    def reducer_override(self, obj: Any) -> Any:
        self._seen.append(obj)
        if isinstance(obj, CodeType):
            return marshal.loads, (marshal.dumps(obj),)  # cloudpickle drops the file's name, which errors need
        if isinstance(obj, ModuleType) and _is_users(obj):
            # The contents are state and not arguments, as modules may refer to each other.
            contents = {k: v for k, v in vars(obj).items() if k not in ("__builtins__", "__loader__", "__spec__")}
            return ModuleType, (obj.__name__,), contents
        if isinstance(obj, type):
            reduced = cloudpickle._dynamic_class_reduce(obj) if _by_user(obj) else super().reducer_override(obj)
            return _untracked(reduced)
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


def _untracked(reduced: Any) -> Any:
    """Removes the id by which cloudpickle would find a class again, and overwrite its methods."""
    makers = (cloudpickle._make_skeleton_class, cloudpickle._make_skeleton_enum)
    if reduced is NotImplemented or reduced[0] not in makers:
        return reduced
    make, (*arguments, _, extra), *rest = reduced
    return make, (*arguments, None, extra), *rest


def _cached(parameters: dict[str, Any], function: Any) -> Any:
    return functools.lru_cache(**parameters)(function)


def _by_user(obj: Any) -> bool:
    return _is_users(sys.modules.get(obj.__module__))


def _is_users(module: ModuleType | None) -> bool:
    if module is None or module.__name__.partition(".")[0] == "vertexflow":
        return False
    if file := getattr(module, "__file__", None):
        return file.endswith(".py") and not is_installed(file)
    folders = list(getattr(module, "__path__", ()))  # a package without an __init__.py
    return bool(folders) and not any(map(is_installed, folders))
