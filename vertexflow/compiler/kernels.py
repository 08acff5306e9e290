"""Runs functions as machine code, which is compiled once for each content and kept in memory and on disk."""

import functools
import operator
import threading
import time
import weakref
from collections.abc import Callable, Hashable
from typing import Any, Generic, NamedTuple, NoReturn, ParamSpec, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.failures import FIRST_SITE_STATUS, Interpolated, Located, Site
from vertexflow.compiler.fingerprint import Fingerprint
from vertexflow.compiler.frames import Frame
from vertexflow.compiler.kernel_function import KernelFunction
from vertexflow.compiler.origins import is_core
from vertexflow.compiler.walk import digest_items
from vertexflow.system import at_fork

P = ParamSpec("P")
R = TypeVar("R")


class BorrowedArray(NamedTuple):
    """Machine code points into this global array, so it must be kept as long as the code."""

    array: NDArray[np.generic]
    digest: bytes  # of its items, when the code was compiled

    def can_stand_for(self, wanted: NDArray[np.generic], may_change: bool) -> bool:
        """Tells whether the code also serves for `wanted`, which has the items that it was compiled for."""
        if self.array.__array_interface__ == wanted.__array_interface__:
            return True
        return not may_change and digest_items(self.array) == self.digest


class MachineCode(NamedTuple):
    """This is one function, compiled for one set of argument types and loaded into the process."""

    entry: Callable[..., Any]  # releases the GIL
    sites: tuple[Site, ...]  # the lines at which it can fail, in the order of their status codes
    address: int  # for other compiled code
    borrowed: tuple[BorrowedArray, ...]

    def site_for(self, status: int) -> Site | None:
        """Returns the user's line that a failure's status code stands for, or None if the engine's own code failed."""
        return self.sites[status - FIRST_SITE_STATUS] if status >= FIRST_SITE_STATUS else None


_address_of = operator.attrgetter("address")
_loaded: dict[str, MachineCode] = {}  # by the key of its fingerprint
_seconds_compiling = 0.0
_lock = threading.RLock()
# A child that was forked in the middle of another thread's compiling would wait for that thread for ever.
at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def working_clock() -> float:
    """Returns a time in seconds from a clock that stands still while this process compiles or loads machine code."""
    return time.perf_counter() - _seconds_compiling


def _machine_code(
    function: Callable[..., object], examples: tuple[object, ...], signature: Hashable, globals_may_change: bool
) -> MachineCode:
    """Returns machine code from memory, from disk or from the compiler.

    A program's globals stay as they are while its loops run, but the caller of a kernel may change them at any time.
    """
    global _seconds_compiling
    fingerprint = Fingerprint(function, signature)
    key, arrays = fingerprint.key, fingerprint.borrowed
    with _lock:
        if key in _loaded:
            pairs = zip(_loaded[key].borrowed, arrays, strict=True)
            if all(borrowed.can_stand_for(array, globals_may_change) for borrowed, array in pairs):
                return _loaded[key]
        began = time.perf_counter()
        from vertexflow.compiler.numba.cache import compile_afresh, load_or_compile  # Numba is slow to import

        if key and fingerprint.outlasts_process and not arrays:
            compiled = load_or_compile(key, function, examples)
        else:
            compiled = compile_afresh(function, examples)
        borrowed = tuple(BorrowedArray(array, digest_items(array)) for array in arrays)
        code = MachineCode(compiled.entry, compiled.sites, compiled.address, borrowed)
        if key:
            _loaded[key] = code
        _seconds_compiling += time.perf_counter() - began
        return code


def _type_key(value: object) -> Hashable:
    """Returns all about an argument that its machine code depends on. For the usual ones it does not ask Numba."""
    if isinstance(value, np.ndarray):
        dtype = value.dtype
        return dtype if dtype.names else dtype.str, value.ndim, value.flags.c_contiguous
    if type(value) is int:
        return int if value < 2**63 else np.uint64
    cls: type = type(value)
    if cls is float or cls is bool or value is None:
        return cls
    if isinstance(value, tuple):
        return cls, *map(_type_key, value)
    if isinstance(value, Frame | str) or callable(value):
        return value
    if isinstance(value, np.generic):
        return (value.dtype,)
    from vertexflow.compiler.numba.arguments import type_of_argument  # for a list, say, whose items have a type too

    return (str(type_of_argument(value)),)


class Kernel(KernelFunction, Generic[P, R]):
    """Compiles a function of arrays and numbers when it is first called. It then runs without the GIL.

    A kernel is never interpreted, and has Numba's meaning rather than NumPy's. Only its indices and its arithmetic on
    single numbers are checked.
    """

    def __init__(self, function: Callable[P, R]) -> None:
        self.py_func: Callable[P, R] = function
        self._versions: dict[Hashable, MachineCode] = {}  # by the types of the arguments
        functools.update_wrapper(self, function)
        if not is_core(function.__module__):
            _users_kernels.add(self)

    def __reduce__(self) -> tuple[object, ...]:
        return Kernel, (self.py_func,)

    def entry_for(self, *arguments: object) -> Callable[P, R]:
        """Returns the machine code for arguments like these, which is quicker to call than the kernel."""
        signature = tuple(map(_type_key, arguments))
        code = self._versions.get(signature)
        if code is None:
            code = _machine_code(self.py_func, arguments, signature, globals_may_change=True)
            self._versions[signature] = code
        return code.entry

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> R:
        try:
            result: R = self.entry_for(*arguments)(*arguments, **keywords)
        except Interpolated as error:
            raise error.rebuild() from None
        return result

    def _forget_code(self) -> None:
        self._versions = {}


_users_kernels: "weakref.WeakSet[Kernel[..., Any]]" = weakref.WeakSet()


def forget_globals() -> None:
    """Makes each user's kernel look at its globals again when it is next called."""
    for kernel in list(_users_kernels):
        kernel._forget_code()


class Loop:
    """Runs one of the engine's functions, compiled or interpreted. Its arguments are frames, and then any others.

    It is compiled at once, for arguments like the `examples`. An exception from compiled code is made `Located`.
    If there is a `fail`, it is called with any exception and the first frame, to raise another in its place.
    """

    def __init__(
        self,
        function: Callable[..., object],
        *examples: object,
        compiled: bool,
        fail: Callable[[Exception, Any], NoReturn] | None = None,
    ) -> None:
        self._function, self._fail = function, fail
        self._frame_count = sum(isinstance(example, Frame) for example in examples)
        self._native: MachineCode | None = None
        if compiled:
            self._native = _machine_code(function, examples, tuple(map(_type_key, examples)), globals_may_change=False)

    def __call__(self, *arguments: Any) -> Any:
        frames, others = arguments[: self._frame_count], arguments[self._frame_count :]
        try:
            if self._native is None:
                return self._function(*[frame.twin() for frame in frames], *others)
            return self._native.entry(*map(_address_of, frames), *others)
        except Exception as error:
            self.report(error, frames[0])
            raise

    @property
    def address(self) -> int:
        """Returns the address at which compiled code can call this loop, which must be compiled."""
        assert self._native
        return self._native.address

    def report(self, error: Exception, first_frame: Frame) -> None:
        """Locates an error from a call with this first frame, and passes it to any `fail`."""
        if self._native:
            cast(Located, error).site = self._native.site_for(first_frame.failure_code)
        if self._fail:
            self._fail(error, first_frame)
