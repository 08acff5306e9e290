"""Imports the drawing libraries on demand, as they are slow to import and need not be installed."""

import importlib
from types import ModuleType

from vertexflow.errors import Error


def require(module: str) -> ModuleType:
    """Returns the module, or raises an `Error` that says what to install."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise Error(f"this needs {package}: install it, or Vertexflow's `notebook` extra") from error
