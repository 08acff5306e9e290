"""Makes the key to both caches of machine code: a digest of everything that a function's code depends on."""

import dataclasses
import enum
import functools
import hashlib
import sys
import types
import uuid
import weakref
from collections.abc import Collection
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler import origins
from vertexflow.compiler.dialects import is_engine_code
from vertexflow.compiler.frames import Frame
from vertexflow.compiler.kernel_function import KernelFunction
from vertexflow.compiler.numba.jitted import Jitted, Overload, foreign_overloads, is_embedded
from vertexflow.compiler.origins import Namespace, is_core
from vertexflow.compiler.references import Import, references_of
from vertexflow.compiler.walk import ATOMS, Walk, digest_items, digest_of, is_dunder
from vertexflow.model.combiners import Combiner
from vertexflow.model.kinds import Scalar
from vertexflow.model.schema import PROGRAM_METHODS

# With more items than this in its global lists, dicts and instances, a program is compiled as soon as identified.
_MOST_ITEMS = 200_000
# A call of an installed package can lead to all of it, and to all that it imports, which would take a minute to walk.
_MOST_LIBRARY_PARTS = 500  # functions, classes and modules

_dispatcher_tokens: "weakref.WeakKeyDictionary[object, str]" = weakref.WeakKeyDictionary()


@functools.cache
def _core_source() -> bytes:
    """Returns a digest of the engine's source, which stands for all of its functions and classes."""
    package = Path(__file__).parent.parent
    files = sorted(file for name in origins.CORE for file in (package / name.split(".")[1]).rglob("*.py"))
    return hashlib.blake2b(b"".join(file.read_bytes() for file in files)).digest()


class Fingerprint(Walk):
    """Describes all that compiled code can reach from some functions, classes and frames."""

    def __init__(self, *roots: object) -> None:
        super().__init__()
        self.outlasts_process = True  # whether the key would mean the same code in another process
        self.codes: list[types.CodeType] = []  # of all the functions that it has walked through
        self._arrays: list[NDArray[np.generic]] = []
        self._items_left = _MOST_ITEMS
        self._depth_in_data = 0  # how many lists, dicts and instances the current value lies in
        self.is_complete = True  # whether it has followed all the code of installed packages
        self._library_parts_left = _MOST_LIBRARY_PARTS
        self._own_packages = {origins.package_of(getattr(root, "__module__", None)) for root in roots}
        self._visit(roots)
        if self.any_attribute:
            self.names |= self.texts

    @functools.cached_property
    def key(self) -> str | None:
        """Returns the digest, or None if the code reads something that can't be identified by its content."""
        if self.unidentified:
            return None
        return digest_of([_core_source(), self._parts, [digest_items(array) for array in self._arrays]])

    @property
    def objects(self) -> dict[int, object]:
        """Returns the functions, classes and other objects that it has met, by their `id`."""
        return {number: value for number, (_, value) in self._seen.items()}

    @property
    def borrowed(self) -> list[NDArray[np.generic]]:
        """Returns the arrays that the machine code points into. It has copies of the others."""
        return [array for array in self._arrays if not is_embedded(array)]

    def _add_named_members(self) -> None:
        """Also adds the overloads that the code may call, and whatever those name in turn."""
        super()._add_named_members()
        waiting = list(foreign_overloads()) if self.names else []
        while due := [overload for overload in waiting if self._may_call(overload)]:
            for overload in due:
                waiting.remove(overload)
                self._add_overload(overload)
            super()._add_named_members()

    def _may_call(self, overload: Overload) -> bool:
        """Tells whether the code that has been seen so far could reach an overload."""
        target = overload.target
        name = target if isinstance(target, str) else getattr(target, "__name__", None)
        if isinstance(target, types.FunctionType) and not origins.is_platform(target.__globals__):
            return id(target) in self._seen
        return name in self.names or id(target) in self._seen or getattr(target, "__module__", None) == "_operator"

    def _add_overload(self, overload: Overload) -> None:
        """Adds an overload, and keeps the code off the disk.

        Numba keeps what it first made of an overload, from globals that may have changed since.
        """
        self.outlasts_process = False
        self._parts.append(["overload", overload.number])
        self._add(overload.implementation)

    def _stops_at(self, namespace: Namespace) -> bool:
        """Counts one more part of a module, if that is a library's, and tells whether the limit has been passed."""
        if not origins.is_library(namespace) or origins.package_of(namespace["__name__"]) in self._own_packages:
            return False
        self._library_parts_left -= 1
        if self._library_parts_left < 0 and self.is_complete:
            self.is_complete = False
            self._give_up("leads to too much code of installed packages")
        return not self.is_complete

    def _add_users_function(self, function: types.FunctionType) -> None:
        if self._stops_at(function.__globals__):
            self._add_closure(function)  # as it may be a decorator's wrapper of the user's code
        else:
            super()._add_users_function(function)

    def _add_module(self, module: types.ModuleType, whole: bool) -> None:
        namespace = vars(module)
        if origins.is_platform(namespace) or not self._stops_at(namespace):
            super()._add_module(module, whole)

    def _add_jitted(self, jitted: Jitted) -> None:
        super()._add_jitted(jitted)
        self._parts.append(["loops", jitted.loops])
        if _reads_variables(jitted.function):  # whose values at the time that Numba compiled it are not known
            self.outlasts_process = False
            self._parts.append(["dispatcher", _dispatcher_tokens.setdefault(jitted.dispatcher, uuid.uuid4().hex)])

    def _add_code(self, code: types.CodeType) -> None:
        self.codes.append(code)
        self._parts.append(["lines", code.co_filename, code.co_firstlineno, code.co_linetable])  # which errors name
        super()._add_code(code)

    def _waits_to_be_named(self, cls: type, name: str, member: object) -> bool:
        """Holds back all that the engine does not call itself, so what only `master` reads is no part of the key."""
        if is_dunder(name):
            return super()._waits_to_be_named(cls, name, member)
        is_entry = name in PROGRAM_METHODS and name != "master"
        return not (is_entry or type(member) in ATOMS or name == "_fields")

    def _add_object(self, value: object) -> None:
        if isinstance(value, Frame):
            self._add_frame(value)
        elif not is_core(type(value).__module__) or isinstance(value, tuple | enum.Enum):
            super()._add_object(value)
        elif self._is_new(value):
            self._add_engine_object(value)

    def _add_users_class(self, cls: type) -> None:
        if self._stops_at(origins.namespace_of(cls.__module__)):
            return
        if "_generated" not in vars(cls):
            super()._add_users_class(cls)
            self._add(vars(cls).get("__match_args__"))
            return
        # A view that the engine has made from a user's class. Its rules only word the errors of code that is refused.
        members = {name: member for name, member in vars(cls).items() if not name.startswith("__") and name != "_rules"}
        self._parts.append(["view", cls.__qualname__, len(cls.__bases__), *members])
        for part in (*cls.__bases__, *members.values()):
            self._add(part)

    def _add_frame(self, frame: Frame) -> None:
        """Adds the layout of a frame and its constants. Its integers and the items of its arrays are data."""
        cls, members = type(frame), dict(frame.members())
        note = self._parts.append  # Each run describes its frames anew, so their usual members bypass `_add`.
        note(["frame", cls.__module__, cls.__name__, frame.grows, *members])
        if not is_core(cls.__module__):
            self._add(cls)
        for member in members.values():
            kind = type(member)
            if kind is int:
                note(0)
            elif kind is bool or kind is str or member is None:
                note(member)
            elif type(member) is Scalar:
                note([member.dtype])
            elif isinstance(member, Frame):
                self._add_frame(member)
            elif isinstance(member, np.ndarray):
                note([member.dtype.num])
            else:
                self._add(member)

    def _add_instance(self, value: object) -> None:
        self._depth_in_data += 1
        if self._items_left < 0 and not isinstance(value, np.ndarray):
            self._give_up("is too large")
        else:
            super()._add_instance(value)
        self._depth_in_data -= 1

    def _add_items(self, kind: str, items: Collection[object]) -> None:
        if self._depth_in_data:
            self._items_left -= len(items)
            if len(items) > _MOST_ITEMS:
                self._give_up("is too large")
                return
        super()._add_items(kind, items)

    def _in_order(self, items: Collection[object]) -> list[object]:
        if len(items) > _MOST_ITEMS:
            return list(items)  # which `_add_items` gives up on
        arrays = len(self._arrays)
        ordered = super()._in_order(items)
        del self._arrays[arrays:]
        return ordered

    def _add_numbers(self, array: NDArray[np.generic]) -> None:
        self._parts.append(["layout", array.flags.c_contiguous, array.flags.f_contiguous, array.flags.aligned])
        self._arrays.append(array)  # hashed only if the key is asked for

    def _add_name(self, module: str, name: str) -> None:
        self._parts.append(["platform", module, name, origins.version_of(origins.package_of(module))])

    def _add_extension(self, module: str | None, name: str) -> None:
        self._give_up("is not written in Python")

    def _add_import(self, statement: Import, namespace: Namespace) -> None:
        if statement.level == 0 and statement.module in sys.modules:
            self._add_binding(statement.module, sys.modules[statement.module])
        else:
            self._give_up(f"imports {statement.module}")

    def _add_engine_function(self, function: types.FunctionType) -> None:
        """Adds a function by its name. Among the names of its attributes is the mark `@engine_code`, if it has that."""
        if is_engine_code(function) and not is_core(function.__globals__["__name__"]):  # so `_core_source` lacks it
            self._add_users_function(function)
            return
        code = function.__code__
        parameters = code.co_varnames[: code.co_argcount]  # by which generated methods differ
        self._parts.append(
            ["engine", function.__module__, function.__qualname__, code.co_firstlineno, *parameters, *vars(function)]
        )
        self._add_closure(function)
        if function.__defaults__:
            self._add(function.__defaults__)

    def _add_engine_class(self, cls: type) -> None:
        self._parts.append(["engine", cls.__module__, cls.__qualname__])

    def _add_engine_object(self, value: object) -> None:
        self._add(type(value))
        if isinstance(value, KernelFunction):
            self._add(value.py_func)
        elif isinstance(value, Combiner):
            self._add((value.function, value.identity))
        elif not is_core(type(value).__module__):
            self._give_up(f"holds a {type(value).__name__}")
        elif dataclasses.is_dataclass(value):
            self._add(tuple(vars(value).values()))
        # Compiled code reaches the engine's other objects through frames, and can't read them itself.


def _reads_variables(function: types.FunctionType) -> bool:
    """Returns whether a function reads a closure, or any global other than the platform's modules."""
    namespace = function.__globals__
    values = [namespace[name] for name in references_of(function.__code__).globals if name in namespace]
    is_constant = [isinstance(value, types.ModuleType) and origins.is_platform(vars(value)) for value in values]
    return bool(function.__closure__) or not all(is_constant)
