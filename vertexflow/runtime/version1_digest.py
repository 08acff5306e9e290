"""Computes the digests in the checkpoints of Vertexflow 0.1, exactly as that release did.

They leave out much that a program can read. `version1_gaps.py` says what, so that such a checkpoint is refused.
"""

import dataclasses
import enum
import hashlib
import sys
import types
from typing import Any

import numpy as np

from vertexflow.compiler.origins import is_core
from vertexflow.engine.run.protocol import RunSpec
from vertexflow.model.combiners import Combiner
from vertexflow.model.outputs import Aggregator, KeyedAggregator
from vertexflow.model.shapes import is_plain_tuple
from vertexflow.runtime.version1_gaps import Reading, gaps_in

# The modules, functions and classes from these packages are digested by their names alone.
_NAMED_MODULES = {"vertexflow", "numpy", "numba", "pandas", "scipy", "networkx", *sys.stdlib_module_names}
_NAMED_FUNCTIONS = ("numpy", "numba", "pandas", "scipy", "networkx", "collections")
_NAMED_CLASSES = ("builtins", "typing", "numpy")
_SIMPLE = (bool, int, float, complex, bytes, type(None), type(...), enum.Enum)


class Version1Identity:
    """Holds the digests that 0.1 would have stored for a run, and what they fail to cover."""

    def __init__(self, spec: RunSpec) -> None:
        schema = spec.schema
        code = Version1Digest(schema.cls.__name__, schema.cls, schema.vertex, schema.edge)
        parameters = {name: Version1Digest(name, value) for name, value in spec.parameters.items()}
        self.code = code.key
        self.parameters = {name: digest.key for name, digest in parameters.items()}
        self.gaps = gaps_in([reading for digest in (code, *parameters.values()) for reading in digest.readings], schema)


class Version1Digest:
    """Walks values, functions with the globals that they name, and classes with their members."""

    def __init__(self, label: str, *roots: object) -> None:
        self.readings: list[Reading] = []  # every value that was met
        self._path: list[Reading] = []  # from a root to the value that is being added
        self._names: set[str] = set()  # every attribute and global that the code names
        self._texts: set[str] = set()  # every string, any of which `getattr` might take for a name
        self._parts: list[object] = []
        self._modules: list[types.ModuleType] = []  # whose members count once code names them
        self._seen: dict[int, tuple[int, object]] = {}  # by id: a number in the order of meeting, and the object
        for root in roots:
            self._add(root, label)
        if "getattr" in self._names:
            self._names |= self._texts
        self._add_module_members()
        self.key = hashlib.blake2b(repr(self._parts).encode(errors="backslashreplace"), digest_size=16).hexdigest()

    def _add_module_members(self) -> None:
        """Adds each member of a module that the code names, until no new code names anything new."""
        followed: set[tuple[int, str]] = set()
        while due := [
            (number, name)
            for number, module in enumerate(self._modules)
            for name in sorted(self._names & vars(module).keys())
            if (number, name) not in followed
        ]:
            followed.update(due)
            for number, name in due:
                self._add_named(name, vars(self._modules[number])[name])

    def _add_named(self, name: str, value: object) -> None:
        self._parts.append(name)
        self._add(value, name)

    def _add(self, value: object, name: str | None = None) -> None:
        holder = self._path[-1] if self._path else None
        self._path.append(Reading(value, name, holder))
        self.readings.append(self._path[-1])
        self._add_simplified(self._simplified(value))
        self._path.pop()

    def _simplified(self, value: object) -> object:
        """Returns the plain content of a container, an array or a declaration, and any other value as it is."""
        if isinstance(value, list | set | dict) and id(value) not in self._seen:
            self._seen[id(value)] = len(self._seen), value
            items = list(value.items() if isinstance(value, dict) else value)
            return tuple(items if isinstance(value, list) else sorted(items, key=repr))
        if isinstance(value, np.ndarray):
            return value.shape, value.tolist() if value.dtype == object else hashlib.blake2b(value.tobytes()).digest()
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, Combiner):
            return getattr(value, "name", None) or (value.function, value.identity)
        if isinstance(value, Aggregator | KeyedAggregator):
            return value.combiner, value.persistent
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return tuple(getattr(value, field.name) for field in dataclasses.fields(value))
        return value

    def _add_simplified(self, value: object) -> None:
        if isinstance(value, _SIMPLE):
            self._parts.append(repr(value))
        elif isinstance(value, str):
            self._parts.append((value,))
            self._texts.add(value)
        elif isinstance(value, tuple | frozenset):
            self._add(type(value))
            self._parts.append(len(value))
            for item in value if isinstance(value, tuple) else sorted(value, key=repr):
                self._add(item)
        elif id(value) in self._seen:
            self._parts.append(self._seen[id(value)][0])
        else:
            self._seen[id(value)] = len(self._seen), value
            self._add_object(value)

    def _add_object(self, value: Any) -> None:
        if isinstance(value, types.FunctionType):
            self._add_function(value)
        elif isinstance(value, type):
            self._add_class(value)
        elif isinstance(value, property):
            self._add((value.fget, value.fset))
        elif isinstance(value, staticmethod | classmethod):
            self._add((type(value), value.__func__))
        elif hasattr(type(value), "py_func") or "py_func" in getattr(value, "__dict__", ()):
            self._add(value.py_func)
        elif isinstance(value, types.ModuleType) and value.__name__.partition(".")[0] not in _NAMED_MODULES:
            self._parts.append(value.__name__)
            self._modules.append(value)
        elif isinstance(value, types.ModuleType | types.BuiltinFunctionType | np.ufunc | np.dtype):
            self._parts.append((getattr(value, "__module__", ""), getattr(value, "__name__", None) or str(value)))
            self._path[-1].by_name = True
        else:
            self._parts.append(type(value).__name__)
            self._path[-1].by_name = True

    def _add_class(self, cls: type) -> None:
        self._parts.append((cls.__name__, getattr(cls, "_fields", None)))
        if is_core(cls.__module__) or cls.__module__ in _NAMED_CLASSES:
            self._path[-1].by_name = True
            return
        for base in cls.__bases__:
            self._add(base)
        if issubclass(cls, tuple):
            defaults = tuple(getattr(cls, "_field_defaults", {}).items())
            self._add(defaults if is_plain_tuple(cls) else (*defaults, False))
        for name, member in sorted(vars(cls).items()):
            if not name.startswith("__"):
                self._add_named(name, member)

    def _add_function(self, function: types.FunctionType) -> None:
        self._parts.append(function.__name__)
        if (function.__module__ or "").partition(".")[0] in _NAMED_FUNCTIONS:
            self._path[-1].by_name = True
            return
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            self._add(cell.cell_contents if cell != types.CellType() else None, name)
        if is_core(function.__module__):
            return
        self._add((function.__defaults__, tuple((function.__kwdefaults__ or {}).items())))
        names = self._add_code(function.__code__)
        self._names.update(names)
        for name in names:
            if name in function.__globals__:
                self._add_named(name, function.__globals__[name])

    def _add_code(self, code: types.CodeType) -> list[str]:
        """Adds code with the code nested in it, and returns the attributes and globals that they name."""
        self._parts.append((code.co_code, code.co_names, code.co_varnames, code.co_freevars))
        names = list(code.co_names)
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                names += self._add_code(constant)
            else:
                self._add(constant)
        return list(dict.fromkeys(names))
