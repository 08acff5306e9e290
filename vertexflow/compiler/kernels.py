"""Functions that run as machine code, compiled once for each content and kept in memory and on disk."""

import functools
import operator
import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.failures import Interpolated, Site
from vertexflow.compiler.fingerprint import Fingerprint, is_core
from vertexflow.compiler.frames import Frame
from vertexflow.compiler.walk import digest_items

P = ParamSpec("P")
R = TypeVar("R")


class Native(NamedTuple):
    entry: Callable[..., Any]  # releases the GIL
    sites: tuple[Site, ...]  # by status code
    borrowed: tuple["Borrowed", ...]


class Borrowed(NamedTuple):
    """A global array that machine code points into, which must be kept as long as the code."""

    array: NDArray[Any]
    digest: bytes  # of its items, when the code was compiled

    def can_stand_for(self, wanted: NDArray[Any], may_change: bool) -> bool:
        """Returns whether the code also serves for `wanted`, which has the items that it was compiled for."""
        if self.array.__array_interface__ == wanted.__array_interface__:
            return True
        return not may_change and digest_items(self.array) == self.digest


_ADDRESS = operator.attrgetter("address")
_loaded: dict[str, Native] = {}
_lock = threading.RLock()
_compiling = [0.0]
# A child that was forked in the middle of another thread's compiling would wait for that thread for ever.
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def working_clock() -> float:
    """Seconds, without those that this process has spent on compiling and loading machine code."""
    return time.perf_counter() - _compiling[0]


def _native(function: Callable[..., Any], examples: tuple[Any, ...], shapes: Any, globals_may_change: bool) -> Native:
    """Returns machine code from memory, from disk or from the compiler.

    A program's globals stay as they are while its loops run, but the caller of a kernel may change them at any time.
    """
    fingerprint = Fingerprint(function, shapes)
    key, arrays = fingerprint.key, fingerprint.borrowed
    with _lock:
        if key in _loaded:
            pairs = zip(_loaded[key].borrowed, arrays, strict=True)
            if all(borrowed.can_stand_for(array, globals_may_change) for borrowed, array in pairs):
                return _loaded[key]
        began = time.perf_counter()
        from vertexflow.compiler.numba.cache import compile_afresh, load_or_compile  # Numba is slow to import

        if key and fingerprint.outlasts_process and not arrays:
            entry, sites = load_or_compile(key, function, examples)
        else:
            entry, sites = compile_afresh(function, examples)
        native = Native(entry, sites, tuple(Borrowed(array, digest_items(array)) for array in arrays))
        if key:
            _loaded[key] = native
        _compiling[0] += time.perf_counter() - began
        return native


def _shape(value: Any) -> Any:
    """Returns what of an argument the machine code depends on."""
    if isinstance(value, np.ndarray):
        dtype = value.dtype
        return dtype if dtype.names else dtype.str, value.ndim, value.flags.c_contiguous
    cls = type(value)
    if cls is int:
        return int if value < 2**63 else np.uint64
    if cls is float or cls is bool or value is None:
        return cls
    if isinstance(value, tuple):
        return cls, *map(_shape, value)
    if isinstance(value, Frame | str) or callable(value):
        return value
    if isinstance(value, np.generic):
        return (value.dtype,)
    from numba import typeof  # for a list, say, whose items have a type too

    return (str(typeof(value)),)


class Kernel(Generic[P, R]):
    """Compiles a function of arrays and numbers when it is first called. It then runs without the GIL.

    A kernel is never interpreted, and has Numba's meaning rather than NumPy's. Only its indices and its arithmetic on
    single numbers are checked.
    """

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
            native = self._natives[shapes] = _native(self.py_func, arguments, shapes, globals_may_change=True)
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
        shapes = tuple(map(_shape, examples)) if compiled else None
        self._native = _native(function, examples, shapes, globals_may_change=False) if compiled else None

    def __call__(self, *arguments: Any) -> Any:
        frames, rest = arguments[: self._frames], arguments[self._frames :]
        if self._native is None:
            return self._function(*[frame.twin() for frame in frames], *rest)
        try:
            return self._native.entry(*map(_ADDRESS, frames), *rest)
        except Exception as error:
            code = frames[0].failure_code
            error.site = self._native.sites[code - 2] if code >= 2 else None  # type: ignore[attr-defined]
            raise
