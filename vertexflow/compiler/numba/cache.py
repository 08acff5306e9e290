"""Machine code on disk, keyed by content. Writes are atomic, so any number of workers may share it."""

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
from typing import Any

import cloudpickle
import llvmlite
import numba
import numpy as np
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.cpython import hashing  # noqa: F401 (defines symbols that stored code may link to)

from vertexflow.compiler.failures import Site

MOST_ENTRIES = 4000
_NUMBA_SETTINGS = ("BOUNDSCHECK", "DISABLE_JIT")  # those of its environment variables that change what code does


def _folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("VERTEXFLOW_CACHE") or Path(home, "vertexflow"))


@global_compiler_lock  # type: ignore[untyped-decorator]
def load_or_compile(
    key: str, function: Callable[..., Any], examples: tuple[Any, ...]
) -> tuple[Callable[..., Any], tuple[Site, ...]]:
    """Returns the machine code that is stored under this key, which is compiled and stored if there is none."""
    context = cpu_target.target_context
    rtsys.initialize(context)
    settings = [getattr(numba.config, name) for name in _NUMBA_SETTINGS]
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    platform = versions, settings, context.codegen().magic_tuple()
    path = _folder() / hashlib.blake2b(repr((key, platform)).encode(), digest_size=16).hexdigest()
    if found := _load(path, context):
        return found
    with _turn(path):
        return _load(path, context) or _compile_and_store(path, key, function, examples)


@global_compiler_lock  # type: ignore[untyped-decorator]
def compile_afresh(
    function: Callable[..., Any], examples: tuple[Any, ...]
) -> tuple[Callable[..., Any], tuple[Site, ...]]:
    """Returns machine code that neither comes from the disk nor goes there."""
    rtsys.initialize(cpu_target.target_context)
    result, sites = _compile(uuid.uuid4().hex, function, examples)  # the key names its symbols, which must not clash
    return result.entry_point, sites


def _load(path: Path, context: Any) -> tuple[Callable[..., Any], tuple[Site, ...]] | None:
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            reduced, sites = cloudpickle.loads(stored[32:])
            return CompileResult._rebuild(context, *reduced).entry_point, sites
    return None


@contextlib.contextmanager
def _turn(path: Path) -> Iterator[None]:
    """A node's workers all want the same code at once: one compiles it, while the others wait, though not for ever."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = stack.enter_context(path.with_name(f"lock-{path.name[:2]}").open("ab"))
            for _ in range(1000):
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                time.sleep(0.02)
        if gc.isenabled():  # the compiler makes many objects and little garbage
            gc.disable()
            stack.callback(gc.enable)
        yield


def _compile(key: str, function: Callable[..., Any], examples: tuple[Any, ...]) -> tuple[Any, tuple[Site, ...]]:
    from vertexflow.compiler.numba.unit import compile_entry

    cpu_target.target_context.refresh()  # slow, and of no use to stored code
    return compile_entry(key, function, examples)


def _compile_and_store(
    path: Path, key: str, function: Callable[..., Any], examples: tuple[Any, ...]
) -> tuple[Callable[..., Any], tuple[Site, ...]]:
    result, sites = _compile(key, function, examples)
    if not result.library.has_dynamic_globals:
        with contextlib.suppress(OSError):  # a read-only or full disk costs only the time to compile again
            _store(path, cloudpickle.dumps((result._reduce(), sites)))
    return result.entry_point, sites


def _store(path: Path, content: bytes) -> None:
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(hashlib.sha256(content).digest() + content)
    os.replace(file.name, path)
    entries = list(path.parent.glob("[0-9a-f]" * 32))
    if len(entries) > MOST_ENTRIES:
        for entry in sorted(entries, key=os.path.getatime)[: MOST_ENTRIES // 4]:
            entry.unlink()
