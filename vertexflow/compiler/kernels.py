"""Functions that run as machine code, compiled once for each content and kept in memory and on disk."""

import functools
import operator
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar

import numpy as np

from vertexflow.compiler.failures import Interpolated, Site
from vertexflow.compiler.fingerprint import Fingerprint, is_core
from vertexflow.compiler.frames import Frame

P = ParamSpec("P")
R = TypeVar("R")


class Native(NamedTuple):
    entry: Callable[..., Any]  # releases the GIL
    sites: tuple[Site, ...]  # by status code
    borrowed: Any = None


_ADDRESS = operator.attrgetter("address")
_loaded: dict[str, Native] = {}
_lock = threading.RLock()
_compiling = [0.0]


def working_clock() -> float:
    """Seconds, without those that this process has spent on compiling and loading machine code."""
    return time.perf_counter() - _compiling[0]


def _native(function: Callable[..., Any], examples: tuple[Any, ...], shapes: Any) -> Native:
    fingerprint = Fingerprint(function, shapes)
    with _lock:
        if fingerprint.key not in _loaded:
            began = time.perf_counter()
            from vertexflow.compiler.cache import load_or_compile  # Numba is slow to import

            entry, sites = load_or_compile(fingerprint.key, function, examples)
            _loaded[fingerprint.key] = Native(entry, sites, fingerprint.borrowed)
            _compiling[0] += time.perf_counter() - began
        return _loaded[fingerprint.key]


def _shape(value: Any) -> Any:
    """What of an argument the machine code depends on."""
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.ndim, value.flags.c_contiguous
    if isinstance(value, tuple):
        return type(value), *map(_shape, value)
    return value if isinstance(value, Frame | str) else type(value)


class Kernel(Generic[P, R]):
    """A function of arrays and numbers that is compiled when first called, and runs without the GIL."""

    def __init__(self, function: Callable[P, R]) -> None:
        self.py_func = function
        self._natives: dict[Any, Native] = {}
        functools.update_wrapper(self, function)
        if not is_core(function.__module__):
            _users_kernels.add(self)

    def __reduce__(self) -> Any:
        return Kernel, (self.py_func,)

    def __call__(self, *arguments: P.args, **none: P.kwargs) -> R:
        shapes = tuple(map(_shape, arguments))
        native = self._natives.get(shapes)
        if native is None:
            native = self._natives[shapes] = _native(self.py_func, arguments, shapes)
        try:
            return native.entry(*arguments, **none)  # type: ignore[no-any-return]
        except Interpolated as error:
            raise error.rebuild() from None


_users_kernels: "weakref.WeakSet[Kernel[Any, Any]]" = weakref.WeakSet()


def forget_globals() -> None:
    """Makes each user's kernel look at its globals again when it is next called."""
    for kernel in list(_users_kernels):
        kernel._natives = {}


class Loop:
    """A function of frames and then other arguments, compiled for frames like the examples or interpreted.

    An exception from compiled code gets the user's line as its `site`.
    """

    def __init__(self, function: Callable[..., Any], *examples: Any, compiled: bool) -> None:
        self._function = function
        self._frames = sum(isinstance(example, Frame) for example in examples)
        self._native = _native(function, examples, tuple(map(_shape, examples))) if compiled else None

    def __call__(self, *arguments: Any) -> Any:
        frames, rest = arguments[: self._frames], arguments[self._frames :]
        if self._native is None:
            return self._function(*[frame.twin() for frame in frames], *rest)
        try:
            return self._native.entry(*map(_ADDRESS, frames), *rest)
        except Exception as error:
            code = frames[0]._words[0]
            error.site = self._native.sites[code - 2] if code >= 2 else None  # type: ignore[attr-defined]
            raise
