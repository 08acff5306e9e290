"""Keeps machine code on disk, keyed by content. Writes are atomic, so any number of workers may share it."""

import contextlib
import gc
import hashlib
import os
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, cast

import cloudpickle
import filelock
import llvmlite
import numba
import numpy as np
from numba.core.base import BaseContext
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.cpython import hashing  # noqa: F401 (defines symbols that stored code may link to)

from vertexflow.compiler.failures import Site
from vertexflow.compiler.numba.cache_folders import cache_folders, is_trusted

MOST_ENTRIES = 4000  # bounds the folder's size: beyond it, the quarter that was read longest ago is deleted
_NAME_BYTES = 16  # of the digest that names an entry
_CHECKSUM_BYTES = hashlib.sha256().digest_size  # with which an entry starts, so that a damaged one is never loaded
_SECONDS_TO_WAIT = 20  # for another worker to compile the same code. Then this one does too, as that may be stuck.
_SECONDS_BETWEEN_TRIES = 0.02  # of the lock, which is short beside the time that compiling takes
_NUMBA_SETTINGS = ("BOUNDSCHECK", "DISABLE_JIT")  # those of its environment variables that change what code does


class Compiled(NamedTuple):
    """This is a compiled function that Python can call, with the user's lines at which it can fail."""

    entry: Callable[..., object]
    sites: tuple[Site, ...]
    address: int  # at which other compiled code can call it

    @staticmethod
    def of(result: CompileResult, sites: tuple[Site, ...]) -> "Compiled":
        return Compiled(result.entry_point, sites, result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


@global_compiler_lock  # type: ignore[untyped-decorator]
def load_or_compile(key: str, function: Callable[..., object], examples: tuple[object, ...]) -> Compiled:
    """Returns the machine code that is stored under this key, which is compiled and stored if there is none."""
    context = cpu_target.target_context
    rtsys.initialize(context)
    settings = [getattr(numba.config, name) for name in _NUMBA_SETTINGS]
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    platform = versions, settings, context.codegen().magic_tuple()
    name = hashlib.blake2b(repr((key, platform)).encode(), digest_size=_NAME_BYTES).hexdigest()
    folders = cache_folders()
    for folder in folders.readable:
        if found := _load(folder / name, context):
            return found
    if folders.writable is None:
        return cast(Compiled, compile_afresh(function, examples))  # mypy loses its type to the decorator
    path = folders.writable / name
    with _turn_to_compile(path):
        return _load(path, context) or _compile_and_store(path, key, function, examples)


@global_compiler_lock  # type: ignore[untyped-decorator]
def compile_afresh(function: Callable[..., object], examples: tuple[object, ...]) -> Compiled:
    """Returns machine code that neither comes from the disk nor goes there."""
    rtsys.initialize(cpu_target.target_context)
    result, sites = _compile(uuid.uuid4().hex, function, examples)  # the key names its symbols, which must not clash
    return Compiled.of(result, sites)


def _load(path: Path, context: BaseContext) -> Compiled | None:
    """Returns the code in an entry, or None if that is missing, damaged or open to other users."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        if not is_trusted(os.fstat(file.fileno())):  # as its folder may have been replaced since that was checked
            return None
        stored = file.read()
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if _checksum(path, content) == checksum:
            reduced, sites = cloudpickle.loads(content)
            return Compiled.of(CompileResult._rebuild(context, *reduced), sites)
    return None


def _checksum(path: Path, content: bytes) -> bytes:
    """Returns a digest of an entry's name and content, so that one entry can't pass for another."""
    return hashlib.sha256(path.name.encode() + content).digest()


@contextlib.contextmanager
def _turn_to_compile(path: Path) -> Iterator[None]:
    """Holds a lock on an entry, if it can be had, since a node's workers all want the same code at once.

    Entries whose names start alike share a lock file, so that those files stay few.
    """
    with contextlib.ExitStack() as stack:
        lock = filelock.FileLock(path.with_name(f"lock-{path.name[:2]}"))
        with contextlib.suppress(OSError, NotImplementedError):  # a timeout, or a file system without locks
            stack.enter_context(lock.acquire(timeout=_SECONDS_TO_WAIT, poll_interval=_SECONDS_BETWEEN_TRIES))
        if gc.isenabled():  # the compiler makes many objects and little garbage
            gc.disable()
            stack.callback(gc.enable)
        yield


def _compile(
    key: str, function: Callable[..., object], examples: tuple[object, ...]
) -> tuple[CompileResult, tuple[Site, ...]]:
    from vertexflow.compiler.numba.unit import compile_entry

    cpu_target.target_context.refresh()  # slow, and of no use to stored code
    return compile_entry(key, function, examples)


def _compile_and_store(path: Path, key: str, function: Callable[..., object], examples: tuple[object, ...]) -> Compiled:
    result, sites = _compile(key, function, examples)
    if not result.library.has_dynamic_globals:  # which are addresses in this process
        with contextlib.suppress(OSError):  # a full disk costs only the time to compile again
            _store(path, cloudpickle.dumps((result._reduce(), sites)))
    return Compiled.of(result, sites)


def _store(path: Path, content: bytes) -> None:
    """Writes an entry, and deletes old ones if there are too many."""
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:  # which takes along what a full disk has cut short
        draft = Path(folder, path.name)
        draft.write_bytes(_checksum(path, content) + content)
        draft.chmod(0o600)
        draft.replace(path)
    entries = list(path.parent.glob("[0-9a-f]" * (2 * _NAME_BYTES)))
    if len(entries) > MOST_ENTRIES:
        for entry in sorted(entries, key=os.path.getatime)[: MOST_ENTRIES // 4]:
            entry.unlink()
