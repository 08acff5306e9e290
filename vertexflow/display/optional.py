"""The drawing libraries, which are slow to import and need not be installed."""

import importlib
from typing import Any

from vertexflow.errors import Error


def require(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise Error(f"this needs {package}: install it, or Vertexflow's `notebook` extra") from error
