"""Is what NetworkX loads of the backend. The functions themselves are in `vertexflow.nx_backend`.

NetworkX calls `backend_info` whenever it is imported, and asks `should_run` before each call under `backend_priority`.
So this package lies outside `vertexflow`, which is slow to import, and imports that only for a call that it takes.
"""

import importlib
from collections.abc import Callable

from vertexflow_networkx.break_even import BREAK_EVEN, should_run

__all__ = ["backend_info", "can_run", "should_run"]


def backend_info() -> dict[str, object]:
    """Returns what NetworkX says of this backend in the documentation of its functions."""
    return {
        "backend_name": "vertexflow",
        "project": "Vertexflow",
        "package": "vertexflow",
        "short_summary": "Compiled graph algorithms, on all cores or on a Ray cluster.",
        "functions": {name: {} for name in BREAK_EVEN},
    }


def can_run(name: str, arguments: object, keywords: object) -> bool:
    """Accepts every call. Conversion is lazy, so each function declines for itself at no cost."""
    return True


def __getattr__(name: str) -> Callable[..., object]:
    """Returns a function of the backend. It imports nothing until it is called, as NetworkX looks before it asks."""
    if name not in BREAK_EVEN and name not in ("convert_from_nx", "convert_to_nx"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def call(*arguments: object, **keywords: object) -> object:
        return getattr(importlib.import_module("vertexflow.nx_backend"), name)(*arguments, **keywords)

    return call
