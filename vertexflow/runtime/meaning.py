"""Makes a digest of what a program or a value means, which is the same wherever its file lies and in every release.

Checkpoints store it. A change to what it adds, or to `compiler/walk.py`, needs a new `identity.DIGEST_VERSION`.
"""

import functools
import hashlib
import importlib.machinery
import os
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.compiler import origins
from vertexflow.compiler.kernels import Kernel
from vertexflow.compiler.origins import Namespace
from vertexflow.compiler.references import Import
from vertexflow.compiler.walk import ATOMS, Walk, digest_items, digest_of, is_dunder
from vertexflow.engine import classes
from vertexflow.model.combiners import BUILT_IN, Combiner
from vertexflow.model.outputs import Aggregator, KeyedAggregator, Table
from vertexflow.model.state import ColumnDefault

_CODE_FILES = (".py", *importlib.machinery.EXTENSION_SUFFIXES)


class Meaning(Walk):
    """Digests in `key` all that a program can read from these roots, on a worker or in `master`, compiled or not.

    The packages in `own` hold the program. They are read as the user's code is, even if they are installed.
    """

    def __init__(self, *roots: object, own: frozenset[str] = frozenset(), label: str = "") -> None:
        super().__init__()
        self.libraries: dict[str, str] = {}  # the version of each other package that it uses
        self._own, self._label = own, label
        self._visit(roots)
        self._add_process_settings()
        self.key = digest_of(self._parts)

    def _add_process_settings(self) -> None:
        """Adds the environment variables that the code names, and the command line if it reads that."""
        if not self.names.isdisjoint({"environ", "getenv"}):
            self._add({name: os.environ[name] for name in sorted(self.texts.intersection(os.environ))})
        if {"sys", "argv"} <= self.names:
            self._add(tuple(sys.argv[1:]))

    def _is_foreign(self, namespace: Namespace) -> bool:
        """Tells whether a module belongs to an installed package that is not one of the program's own."""
        return origins.is_library(namespace) and origins.package_of(namespace["__name__"]) not in self._own

    def _note_library(self, module: str | None) -> None:
        """Records the version of a module's package. One that is not the platform's also gets a digest of its files."""
        package = origins.package_of(module)
        if package in origins.DEPENDENCIES:
            self.libraries[package] = origins.version_of(package)
        elif package not in sys.stdlib_module_names and package != "typing_extensions":
            namespace = origins.namespace_of(package)
            files = _digest_code(*namespace.get("__path__", ()) or [namespace.get("__file__") or ""])
            self.libraries[package] = f"{origins.version_of(package)} ({files})".lstrip()

    def _add_name(self, module: str, name: str) -> None:
        self._note_library(module)
        self._parts.append(["platform", module, name])

    def _add_extension(self, module: str | None, name: str) -> None:
        if not origins.namespace_of(origins.package_of(module)):
            self._give_up("is not written in Python")
        else:
            self._add_name(module or "", name)

    def _add_foreign_module(self, module: types.ModuleType) -> None:
        if self._is_foreign(vars(module)):
            self._note_library(module.__name__)
        super()._add_foreign_module(module)

    def _add_users_function(self, function: types.FunctionType) -> None:
        known = len(self.unidentified)
        super()._add_users_function(function)
        if self._is_foreign(function.__globals__) and not function.__closure__:
            # The library's files say what it does with the locks and handles that it keeps for itself.
            self._note_library(function.__globals__["__name__"])
            del self.unidentified[known:]

    def _add_users_class(self, cls: type) -> None:
        module = cls.__module__
        if self._is_foreign(origins.namespace_of(module)) and origins.is_found_at(cls, module, cls.__qualname__):
            self._add_name(module, cls.__qualname__)
            self._add_members({n: v for n, v in vars(cls).items() if type(v) in ATOMS and not is_dunder(n)})
        else:
            super()._add_users_class(cls)

    def _add_import(self, statement: Import, namespace: Namespace) -> None:
        try:
            module = __import__(statement.module, dict(namespace), None, statement.members, statement.level)
        except Exception:  # the program may never come to this statement, or may catch the error
            self._parts.append(["no module"])
        else:
            self._add_binding(statement.module, module)

    def _add_numbers(self, array: NDArray[np.generic]) -> None:
        self._parts.append(digest_items(array))

    def _add_instance(self, value: object) -> None:
        package = origins.package_of(type(value).__module__)
        if value is os.environ:
            self.names.add("environ")
        elif isinstance(value, pa.Array | pa.ChunkedArray):  # whose buffers hold more than its items
            self._add((value.type, value.to_pylist()))
        elif package == "pandas" and (content := _pandas_content(value)):
            self._add((type(value), *content))
        else:
            super()._add_instance(value)

    # The engine's parts go by their public names, which later releases keep.

    def _add_engine_function(self, function: types.FunctionType) -> None:
        self._parts.append(["vertexflow", function.__name__])

    def _add_engine_class(self, cls: type) -> None:
        self._parts.append(["vertexflow", "" if cls.__name__.startswith("_") else cls.__name__])

    def _add_engine_object(self, value: object) -> None:
        if any(value is combiner for combiner in BUILT_IN):
            self._parts.append(["vertexflow", repr(value)])
        elif isinstance(value, Combiner):
            self._add(("combiner", value.function, value.identity))
        elif isinstance(value, Aggregator | KeyedAggregator):
            self._add((type(value), value.combiner, value.persistent))
        elif isinstance(value, Table):
            self._add(("table", value.row))
        elif isinstance(value, ColumnDefault):
            self._add(("column", value.name, value.missing))
        elif isinstance(value, Kernel):
            self._add(("kernel", value.py_func))
        else:
            self._give_up(f"holds a {type(value).__name__}")


class Content(Meaning):
    """Digests an object that a graph holds, alike on the driver and on a worker. Its class counts only by its name."""

    def _add_users_class(self, cls: type) -> None:
        self._parts.append(["class", cls.__name__])

    def _reducer_of(self, cls: type) -> Callable[[Any], Any] | None:
        return None if classes.is_adopted(cls) else super()._reducer_of(cls)


def _pandas_content(value: object) -> tuple[object, ...] | None:
    """Returns what a user sees of a frame, a series or an index. How pandas lays it out depends on its history."""
    import pandas as pd  # slow to import, but already loaded if one of its objects is here

    if isinstance(value, pd.DataFrame):
        return value.index, value.columns, value.attrs or None, *(column.array for _, column in value.items())
    if isinstance(value, pd.Series):
        return value.index, value.name, value.attrs or None, value.array
    if isinstance(value, pd.MultiIndex):
        return tuple(value.get_level_values(level) for level in range(value.nlevels))
    if isinstance(value, pd.Index):
        return value.name, getattr(value, "freqstr", None), value.array
    if isinstance(value, pd.Categorical):
        return value.categories, value.ordered, value.codes
    if isinstance(value, pd.api.extensions.ExtensionArray):
        is_numpy = isinstance(value, pd.arrays.NumpyExtensionArray) or isinstance(value.dtype, np.dtype)
        return repr(value.dtype), np.array(value, None if is_numpy else object)
    return None


@functools.cache
def _digest_code(*paths: str) -> str:
    """Returns a digest of the code in a package's folders or file, as its version does not always change with that."""
    files = [file for path in filter(None, paths) for file in (Path(path), *sorted(Path(path).rglob("*")))]
    digest = hashlib.blake2b(digest_size=8)
    for file in files:
        if file.name.endswith(_CODE_FILES) and file.is_file():
            with file.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()
