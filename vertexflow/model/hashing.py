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
from vertexflow.model.shapes import is_generated

_Namespace = dict[str, object]  # the globals of a module
_CONSTRUCTORS = ("__init__", "__post_init__")

_runs_by_namespace: Counter[int] = Counter()  # by `id`: how many runs need `program_hash` in those globals
_lock = threading.Lock()  # guards that count, and `hash` in the globals
_being_hashed: list[object] = []  # is empty unless `stable_hash`, on any thread, is calling a value's own `__hash__`


class _Hashed:
    """Stands for an item of a tuple or a frozenset, so that Python combines the items' hashes as it always does."""

    def __init__(self, item: object) -> None:
        self._hash = stable_hash(item)

    def __hash__(self) -> int:
        return self._hash


def stable_hash(value: Any) -> int:
    """Returns a hash that is the same in every process. That of a number, or of a tuple of numbers, is Python's."""
    cls: Any = type(value)  # A type checker takes `cls.__hash__` for the hash of the class itself.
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
    if dataclasses.is_dataclass(cls) and is_generated(cls.__hash__):
        hashed = [field for field in dataclasses.fields(cls) if (field.compare if field.hash is None else field.hash)]
        return stable_hash(tuple(getattr(value, field.name) for field in hashed))
    _being_hashed.append(value)
    try:
        return hash(value)
    finally:
        _being_hashed.pop()


def program_hash(value: object, /) -> int:
    """Returns what `hash(value)` gives in a program, which is usually `stable_hash(value)`.

    Where a set or a dict will use the answer, it is Python's own hash. The container may have been filled outside the
    run, and would otherwise no longer find its keys.
    """
    caller = sys._getframe(1)
    if _may_store_hash(caller) or _is_asked_by_container(caller):
        return builtins.hash(value)
    return stable_hash(value)


def _may_store_hash(caller: types.FrameType) -> bool:
    """Tells whether the caller is making an object whose own `__hash__` may later return what is computed now."""
    code = caller.f_code
    if code.co_name not in _CONSTRUCTORS or not code.co_argcount:
        return False
    method = type(caller.f_locals[code.co_varnames[0]]).__hash__
    return isinstance(method, types.FunctionType) and not is_generated(method)


def _is_asked_by_container(caller: types.FrameType) -> bool:
    """Tells whether the call comes from a `__hash__` method, other than one that `stable_hash` has called."""
    if caller.f_code.co_name == "__hash__" and not _being_hashed:  # which spares the usual case a walk up the stack
        return True
    frame, is_in_hash_method = caller, False
    while frame.f_back:
        if frame.f_code is stable_hash.__code__:
            return False
        if frame.f_code.co_name == "__hash__":
            is_in_hash_method = True
        frame = frame.f_back
    return is_in_hash_method


@contextmanager
def stable_hashing(*roots: object) -> Iterator[None]:
    """Makes `hash` mean `program_hash` for a while, in the modules where code that the roots reach calls it."""
    with _lock:
        # A module that has its own `hash` keeps it.
        namespaces = [space for space in _calling_hash(roots) if space.setdefault("hash", program_hash) is program_hash]
        _runs_by_namespace.update(map(id, namespaces))
    try:
        yield
    finally:
        with _lock:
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
    """Tells whether a module is Vertexflow's, Python's or an installed package's, whose `hash` is left alone."""
    package = str(namespace.get("__name__", "")).partition(".")[0]
    is_installed = "site-packages" in str(namespace.get("__file__") or "")
    return package == "vertexflow" or package in sys.stdlib_module_names or is_installed


def _names_in(code: types.CodeType) -> set[str]:
    """Returns the globals and attributes that code names, with those of the functions inside it."""
    inner = [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
    return set(code.co_names).union(*map(_names_in, inner))
