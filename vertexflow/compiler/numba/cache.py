"""Keeps machine code on disk, keyed by content. Writes are atomic, so any number of workers may share it."""

import contextlib
import fcntl
import gc
import hashlib
import os
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import cloudpickle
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

MOST_ENTRIES = 4000  # bounds the folder's size: beyond it, the quarter that was read longest ago is deleted
_NAME_BYTES = 16  # of the digest that names an entry
_CHECKSUM_BYTES = hashlib.sha256().digest_size  # with which an entry starts, so that a damaged one is never loaded
# A worker waits up to 20 s for another to compile the same code. Then it compiles it too, as that one may be stuck.
_LOCK_TRIES = 1000
_SECONDS_BETWEEN_TRIES = 0.02
_NUMBA_SETTINGS = ("BOUNDSCHECK", "DISABLE_JIT")  # those of its environment variables that change what code does


class Compiled(NamedTuple):
    """This is a compiled function that Python can call, with the user's lines at which it can fail."""

    entry: Callable[..., object]
    sites: tuple[Site, ...]


def _folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("VERTEXFLOW_CACHE") or Path(home, "vertexflow"))


@global_compiler_lock  # type: ignore[untyped-decorator]
def load_or_compile(key: str, function: Callable[..., object], examples: tuple[object, ...]) -> Compiled:
    """Returns the machine code that is stored under this key, which is compiled and stored if there is none."""
    context = cpu_target.target_context
    rtsys.initialize(context)
    settings = [getattr(numba.config, name) for name in _NUMBA_SETTINGS]
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    platform = versions, settings, context.codegen().magic_tuple()
    path = _folder() / hashlib.blake2b(repr((key, platform)).encode(), digest_size=_NAME_BYTES).hexdigest()
    if found := _load(path, context):
        return found
    with _turn_to_compile(path):
        return _load(path, context) or _compile_and_store(path, key, function, examples)


@global_compiler_lock  # type: ignore[untyped-decorator]
def compile_afresh(function: Callable[..., object], examples: tuple[object, ...]) -> Compiled:
    """Returns machine code that neither comes from the disk nor goes there."""
    rtsys.initialize(cpu_target.target_context)
    result, sites = _compile(uuid.uuid4().hex, function, examples)  # the key names its symbols, which must not clash
    return Compiled(result.entry_point, sites)


def _load(path: Path, context: BaseContext) -> Compiled | None:
    """Returns the code in an entry, or None if that is missing or damaged."""
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if hashlib.sha256(content).digest() == checksum:
            reduced, sites = cloudpickle.loads(content)
            return Compiled(CompileResult._rebuild(context, *reduced).entry_point, sites)
    return None


@contextlib.contextmanager
def _turn_to_compile(path: Path) -> Iterator[None]:
    """Holds a lock on an entry, if it can be had, since a node's workers all want the same code at once.

    Entries whose names start alike share a lock file, so that those files stay few.
    """
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = stack.enter_context(path.with_name(f"lock-{path.name[:2]}").open("ab"))
            for _ in range(_LOCK_TRIES):
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                time.sleep(_SECONDS_BETWEEN_TRIES)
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
        with contextlib.suppress(OSError):  # a read-only or full disk costs only the time to compile again
            _store(path, cloudpickle.dumps((result._reduce(), sites)))
    return Compiled(result.entry_point, sites)


def _store(path: Path, content: bytes) -> None:
    """Writes an entry, and deletes old ones if there are too many."""
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(hashlib.sha256(content).digest() + content)
    os.replace(file.name, path)
    entries = list(path.parent.glob("[0-9a-f]" * (2 * _NAME_BYTES)))
    if len(entries) > MOST_ENTRIES:
        for entry in sorted(entries, key=os.path.getatime)[: MOST_ENTRIES // 4]:
            entry.unlink()
