"""Lets workers take from their own copy of a library what the driver cannot send of it.

Such a library, an editable install for one, looks like the user's own code. All that sets it apart is that it was
imported from another folder than the program.
"""

import functools
import importlib
import sys
from collections.abc import Callable
from pathlib import Path

from cloudpickle import cloudpickle

from vertexflow.engine import classes
from vertexflow.engine.libraries import import_root


def folder_of(module: str) -> Path | None:
    """Returns the folder from which one of the user's modules was imported, and None for any other module."""
    found = sys.modules.get(module)
    file = getattr(found, "__file__", None)
    if module == "__main__":
        spec = getattr(found, "__spec__", None)  # which has its real name under `python -m`
        return import_root(spec.name if spec else module, file) if file else Path.cwd()
    return import_root(module, file) if file and classes.is_users(found) else None


def sent_or_borrowed(value: object, module: str, path: str) -> object:
    """Returns the value if it can be pickled, and else what is unpickled as the worker's own `module.path`."""
    try:
        cloudpickle.dumps(value)
    except Exception:  # a class may refuse with any error
        return Call(_borrow, module, path, type(value).__name__)
    return value


class Call:
    """Is unpickled as the result of `function(*arguments)`."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self._reduction = function, arguments

    def __reduce__(self) -> tuple[object, ...]:
        return self._reduction


def _borrow(module: str, path: str, kind: str) -> object:
    """Returns this process's own value of a library's global, which must be of the same class as the driver's."""
    problem = f"`{module}.{path}` (a {kind}) cannot be sent to the workers"
    try:
        value = functools.reduce(getattr, path.split("."), importlib.import_module(module))
    except (ImportError, AttributeError) as error:
        raise ImportError(f"{problem}, and they cannot import it: {error}") from None
    if type(value).__name__ != kind:
        raise ImportError(f"{problem}, and what they import in its place is a {type(value).__name__}")
    return value
