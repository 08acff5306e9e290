"""The `hash` that programs see, which has one value in every process.

Python salts the hash of text anew in each process, and takes that of None from its address.
"""

import builtins
import dataclasses
import datetime
import enum
import functools
import hashlib
import inspect
import sys
import threading
import types
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from vertexflow.model.identity import Id

_Namespace = dict[str, Any]
_CONSTRUCTORS = ("__init__", "__post_init__")

_runs_by_namespace: Counter[int] = Counter()
_lending = threading.Lock()


class _Hashed:
    """Stands for an item of a tuple or a frozenset, so that Python combines the items' hashes as it always does."""

    def __init__(self, item: object) -> None:
        self._hash = stable_hash(item)

    def __hash__(self) -> int:
        return self._hash


def stable_hash(value: Any) -> int:
    """Returns a hash that is the same in every process. That of a number, or of a tuple of numbers, is Python's."""
    cls: Any = type(value)
    if cls is Id:
        return stable_hash(value.original)
    if isinstance(value, str | bytes):
        data = value.encode(errors="surrogatepass") if isinstance(value, str) else value
        return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), signed=True)
    if cls.__hash__ is tuple.__hash__:
        return hash(tuple(map(_Hashed, value)))
    if cls.__hash__ is frozenset.__hash__:
        return hash(frozenset(map(_Hashed, value)))
    if value is None or (isinstance(value, float) and value != value):
        return stable_hash(str(value))
    if cls.__hash__ is enum.Enum.__hash__:
        return stable_hash(value._name_)
    if isinstance(value, datetime.date | datetime.time) and getattr(value, "tzinfo", None) is None:
        return stable_hash(value.isoformat())
    if dataclasses.is_dataclass(cls) and _is_generated(cls.__hash__):
        hashed = [field for field in dataclasses.fields(cls) if (field.compare if field.hash is None else field.hash)]
        return stable_hash(tuple(getattr(value, field.name) for field in hashed))
    return hash(value)


def _is_generated(method: object) -> bool:
    return isinstance(method, types.FunctionType) and method.__code__.co_filename == "<string>"


def program_hash(value: object, /) -> int:
    """Is `hash` to a program. Where a set or a dict is asking, it gives Python's own, by which they were filled."""
    caller = frame = sys._getframe(1)
    if caller.f_code.co_name in _CONSTRUCTORS and caller.f_code.co_argcount:
        made = caller.f_locals[caller.f_code.co_varnames[0]]
        method = type(made).__hash__
        if isinstance(method, types.FunctionType) and not _is_generated(method):  # which may return what is stored now
            return builtins.hash(value)
    for_container = False
    while frame.f_back and frame.f_code is not stable_hash.__code__:
        for_container = for_container or frame.f_code.co_name == "__hash__"
        frame = frame.f_back
    return builtins.hash(value) if for_container and frame.f_code is not stable_hash.__code__ else stable_hash(value)


@contextmanager
def stable_hashing(*roots: object) -> Iterator[None]:
    """Makes `hash` mean `program_hash` for a while, in the modules where code that the roots reach calls it."""
    with _lending:
        namespaces = [space for space in _calling_hash(roots) if space.setdefault("hash", program_hash) is program_hash]
        _runs_by_namespace.update(map(id, namespaces))
    try:
        yield
    finally:
        with _lending:
            for space in namespaces:
                _runs_by_namespace[id(space)] -= 1
                if not _runs_by_namespace[id(space)]:
                    del _runs_by_namespace[id(space)], space["hash"]


def _calling_hash(roots: tuple[object, ...]) -> list[_Namespace]:
    """Returns the globals of each function that names `hash`, among those that the roots reach outside libraries."""
    found: dict[int, _Namespace] = {}
    seen: dict[int, object] = {}
    waiting = list(roots)
    while waiting:
        value = waiting.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, types.FunctionType):
            if _is_library(value.__globals__):
                waiting.append(vars(value).get("__wrapped__"))
                continue
            names = _names_in(value.__code__)
            if "hash" in names:
                found[id(value.__globals__)] = value.__globals__
            named = [value.__globals__[name] for name in names & value.__globals__.keys()]
            named += [cell.cell_contents for cell in value.__closure__ or () if cell != types.CellType()]
            waiting += [*named, *(value.__defaults__ or ())]
        else:
            waiting += _code_in(value)
    return list(found.values())


def _code_in(value: object) -> list[object]:
    """Returns what may lead from an object to more of the user's functions."""
    if isinstance(value, type):
        return [*vars(value).values(), *value.__bases__] if value.__module__ != "builtins" else []
    if isinstance(value, types.ModuleType):
        return [] if _is_library(vars(value)) else list(vars(value).values())
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, functools.partial):
        return [value.func, *value.args]
    if inspect.ismethod(value) or isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, list | tuple | dict):
        return [item for item in (value.values() if isinstance(value, dict) else value) if callable(item)]
    return [type(value), getattr(value, "__dict__", {}).get("__wrapped__")]


def _is_library(namespace: _Namespace) -> bool:
    package = namespace.get("__name__", "").partition(".")[0]
    return (
        package == "vertexflow"
        or package in sys.stdlib_module_names
        or "site-packages" in (namespace.get("__file__") or "")
    )


def _names_in(code: types.CodeType) -> set[str]:
    inner = [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
    return set(code.co_names).union(*map(_names_in, inner))
