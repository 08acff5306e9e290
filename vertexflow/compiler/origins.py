"""Tells whose a module, a function or a class is: the engine's, the platform's, a library's or the user's.

The platform is Python's standard library and the packages that Vertexflow depends on. Its code is known by its name
and version. All other code is known by its content.
"""

import functools
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from vertexflow.compiler.failures import is_installed

CORE = ("vertexflow.engine", "vertexflow.compiler", "vertexflow.model")
DEPENDENCIES = frozenset({"dateutil", "llvmlite", "networkx", "numba", "numpy", "pandas", "pyarrow", "pytz", "scipy"})
_WRITTEN_AS_USERS_WOULD = ("vertexflow.programs", "vertexflow.partitioners")
_IMMUTABLE_TYPE = 1 << 8  # the flag of a class that is written in C

Namespace = Mapping[str, Any]
"""The globals of a module. They tell a function's origin better than `__module__`, which decorators overwrite."""


def is_core(module: str | None) -> bool:
    """Returns whether a module is one of those whose functions make up the engine's compiled loops."""
    return (module or "").startswith(CORE)


@functools.cache
def is_vertexflows(module: str | None) -> bool:
    """Returns whether a module is part of Vertexflow, and not one of the programs that come with it."""
    return package_of(module) == "vertexflow" and not (module or "").startswith(_WRITTEN_AS_USERS_WOULD)


def package_of(module: object) -> str:
    """Returns the top package of a `__module__`, which some extensions set to a module and not to its name."""
    return str(getattr(module, "__name__", module) or "").partition(".")[0]


def namespace_of(module: str | None) -> Namespace:
    """Returns the globals of an imported module, or nothing if there is no module of that name."""
    return getattr(sys.modules.get(module or ""), "__dict__", {})


def is_platform(namespace: Namespace) -> bool:
    """Returns whether a module is the platform's. A user's `graphlib.py` is not, whatever its name says."""
    package = package_of(namespace.get("__name__"))
    if package not in sys.stdlib_module_names:
        return package in DEPENDENCIES or package == "typing_extensions"
    if file := namespace.get("__file__"):
        return is_installed(file)
    return getattr(namespace.get("__spec__"), "origin", None) in ("built-in", "frozen")


def is_library(namespace: Namespace) -> bool:
    """Returns whether a module belongs to an installed package other than Vertexflow."""
    file = namespace.get("__file__")
    return file is not None and is_installed(file) and package_of(namespace.get("__name__")) != "vertexflow"


def is_extension(cls: type) -> bool:
    """Returns whether a class is written in C, so that it has no bytecode to read."""
    return bool(cls.__flags__ & _IMMUTABLE_TYPE)


def is_platform_class(cls: type) -> bool:
    """Returns whether the platform defines a class, as opposed to making it for the user, as `make_dataclass` does."""
    return is_platform(namespace_of(cls.__module__)) and (
        is_extension(cls) or is_found_at(cls, cls.__module__, cls.__qualname__)
    )


def is_platform_function(function: object) -> bool:
    """Returns whether the platform offers a callable under the name that it bears, and did not make it for the user."""
    module, name = getattr(function, "__module__", None), getattr(function, "__qualname__", "")
    return is_platform(namespace_of(module)) and is_found_at(function, module, name)


def home_of_ufunc(ufunc: np.ufunc) -> str | None:
    """Returns the platform's module that offers a ufunc, or None if the user has made it."""
    return next((home for home in ("numpy", "scipy.special") if is_found_at(ufunc, home, ufunc.__name__)), None)


def is_found_at(value: object, module: str | None, qualified_name: str) -> bool:
    """Returns whether importing this name from this module gives this very object."""
    found: object = sys.modules.get(module or "")
    for name in qualified_name.split("."):
        found = getattr(found, name, None)
    return found is value


def version_of(package: str) -> str:
    """Returns the version of an imported package, or "" if it states none."""
    return str(namespace_of(package).get("__version__", ""))
