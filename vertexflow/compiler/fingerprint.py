"""A digest of everything that a kernel's machine code depends on, which is the key to both caches."""

import dataclasses
import enum
import functools
import hashlib
import sys
import types
from pathlib import Path
from typing import Any

import numpy as np

from vertexflow.compiler.frames import Frame
from vertexflow.model.combiners import Combiner
from vertexflow.model.kinds import Scalar, is_plain_tuple
from vertexflow.model.outputs import Aggregator, KeyedAggregator

_PACKAGE = Path(__file__).parent.parent
_CORE = ("vertexflow.engine", "vertexflow.compiler", "vertexflow.model")
_STEADY = {"vertexflow", "numpy", "numba", "pandas", "scipy", "networkx", *sys.stdlib_module_names}
_SIMPLE = (bool, int, float, complex, bytes, type(None), type(...), np.generic, enum.Enum)


def is_core(module: str | None) -> bool:
    return (module or "").startswith(_CORE)


@functools.cache
def _core_source() -> bytes:
    files = sorted(file for name in _CORE for file in (_PACKAGE / name.split(".")[1]).rglob("*.py"))
    return hashlib.blake2b(b"".join(file.read_bytes() for file in files)).digest()


class Fingerprint:
    """Walks values, functions with the globals that they name, and classes with their members."""

    _portable = False

    def __init__(self, *roots: Any) -> None:
        self.names: set[str] = set()  # every attribute and global that users' code names
        self.texts: set[str] = set()  # every string constant
        self.borrowed: list[Any] = []  # arrays that the machine code points into
        self._parts: list[Any] = []
        self._modules: list[types.ModuleType] = []  # the user's own
        self._seen: dict[int, tuple[int, Any]] = {}
        for root in roots:
            self._add(root)
        if "getattr" in self.names:
            self.names |= self.texts
        followed: set[tuple[int, str]] = set()
        while news := [
            (n, name)
            for n, module in enumerate(self._modules)
            for name in sorted(self.names & vars(module).keys())
            if (n, name) not in followed
        ]:
            followed.update(news)
            for number, name in news:  # so that `config.LIMIT` is read as well as `LIMIT`
                self._parts.append(name)
                self._add(vars(self._modules[number])[name])
        text = repr(self._parts).encode(errors="backslashreplace")
        self.key = hashlib.blake2b(text if self._portable else _core_source() + text, digest_size=16).hexdigest()

    def _add(self, value: Any) -> None:
        note = self._parts.append
        if isinstance(value, _SIMPLE):
            note(repr(value))
        elif isinstance(value, str):
            note((value,))
            self.texts.add(value)
        elif isinstance(value, tuple | frozenset):
            self._add(type(value))
            note(len(value))
            for item in value if isinstance(value, tuple) else sorted(value, key=repr):
                self._add(item)
        elif isinstance(value, Frame):
            self._add_frame(value)
        elif id(value) in self._seen:
            note(self._seen[id(value)][0])
        else:
            self._seen[id(value)] = len(self._seen), value
            self._add_object(value)

    def _add_frame(self, frame: Frame) -> None:
        cls, note, members = type(frame), self._parts.append, vars(frame)
        if not is_core(cls.__module__):
            self._add(cls)
        note(f"{cls.__module__} {cls.__name__} {frame.moves} {' '.join(frame._index)}")
        for name in frame._index:
            kind = type(member := members[name])
            if kind is int or kind is bool or kind is str or member is None:
                note(0 if kind is int else (member,))
            elif kind is Scalar:
                note([member.dtype])
            elif isinstance(member, Frame):
                self._add_frame(member)
            elif isinstance(member, np.ndarray):
                note([member.dtype.num])
            else:
                self._add(member)

    def _add_object(self, value: Any) -> None:
        note = self._parts.append
        if isinstance(value, types.FunctionType):
            self._add_function(value)
        elif isinstance(value, type):
            self._add_class(value)
        elif isinstance(value, property):
            self._add((value.fget, value.fset))
        elif isinstance(value, staticmethod | classmethod):
            self._add((type(value), value.__func__))
        elif isinstance(value, np.ndarray):
            note((value.dtype.str, value.shape, hashlib.blake2b(value.tobytes()).digest()))
            if value.nbytes > 10**6 or not value.flags.c_contiguous:  # Numba copies the others into the code
                note(value.ctypes.data)
                self.borrowed.append(value)
        elif dataclasses.is_dataclass(value) and is_core(type(value).__module__):
            self._add((type(value), *vars(value).values()))
        elif hasattr(type(value), "py_func") or "py_func" in getattr(value, "__dict__", ()):  # a kernel
            self._add(value.py_func)
        elif isinstance(value, types.ModuleType) and value.__name__.partition(".")[0] not in _STEADY:
            note(value.__name__)
            self._modules.append(value)
        elif isinstance(value, types.ModuleType | types.BuiltinFunctionType | np.ufunc | np.dtype):
            note((getattr(value, "__module__", ""), getattr(value, "__name__", None) or str(value)))
        else:
            note(type(value).__name__)

    def _name_of(self, named: Any) -> Any:
        return named.__name__ if self._portable else (named.__module__, named.__qualname__)

    def _add_class(self, cls: type) -> None:
        self._parts.append((self._name_of(cls), getattr(cls, "_fields", None)))
        generated = "_generated" in vars(cls)
        if not generated and (is_core(cls.__module__) or cls.__module__ in ("builtins", "typing", "numpy")):
            return
        for base in cls.__bases__:
            self._add(base)
        if issubclass(cls, tuple):
            self._add((*getattr(cls, "_field_defaults", {}).items(), *[False] * (not is_plain_tuple(cls))))
        for name, member in sorted(vars(cls).items()):
            if not name.startswith("__") and (name != "master" or self._portable):
                self._parts.append(name)
                self._add(member)

    def _add_function(self, function: types.FunctionType) -> None:
        self._parts.append(self._name_of(function))
        root = (function.__module__ or "").partition(".")[0]
        if root in ("numpy", "numba", "pandas", "scipy", "networkx", "collections"):
            return
        for cell in function.__closure__ or ():
            self._add(cell.cell_contents if cell != types.CellType() else None)
        if is_core(function.__module__):
            return
        self._add((function.__defaults__, tuple((function.__kwdefaults__ or {}).items())))
        names = self._add_code(function.__code__)
        self.names.update(names)
        for name in names:
            if name in function.__globals__:
                self._parts.append(name)
                self._add(function.__globals__[name])

    def _add_code(self, code: types.CodeType) -> list[str]:
        self._parts.append((code.co_code, code.co_names, code.co_varnames, code.co_freevars))
        if not self._portable:
            self._parts.append((code.co_filename, code.co_firstlineno, code.co_linetable, code.co_argcount))
        names = list(code.co_names)
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                names += self._add_code(constant)
            else:
                self._add(constant)
        return list(dict.fromkeys(names))


def hash_text(text: str) -> tuple[int, int]:
    """The two words that stand for a string in native code."""
    words = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()
    return int.from_bytes(words[:8], signed=True), int.from_bytes(words[8:], signed=True)


class Meaning(Fingerprint):
    """A digest of what a program or a value means, which is the same wherever its file lies and on any release."""

    _portable = True

    def _add(self, value: Any) -> None:
        if isinstance(value, list | set | dict) and id(value) not in self._seen:
            self._seen[id(value)] = len(self._seen), value
            items = list(value.items() if isinstance(value, dict) else value)
            value = tuple(items if isinstance(value, list) else sorted(items, key=repr))
        elif isinstance(value, np.ndarray):
            value = (
                value.shape,
                value.tolist() if value.dtype == object else hashlib.blake2b(value.tobytes()).digest(),
            )
        elif isinstance(value, np.generic):
            value = value.item()
        elif isinstance(value, Combiner | Aggregator | KeyedAggregator):
            value = getattr(value, "name", None) or tuple(vars(value).values())[:2]
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            value = tuple(getattr(value, field.name) for field in dataclasses.fields(value))
        super()._add(value)
