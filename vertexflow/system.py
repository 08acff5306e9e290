"""Holds every call that only Linux, or only Unix, has. Each function says what it does where its call is missing.

The functions look for the call and not for the system's name, as C libraries and sandboxes differ too.
"""

import ctypes
import errno
import functools
import math
import mmap
import os
import re
import signal
import sys
import time
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import NamedTuple

import proclimits
import psutil

HAS_ABSTRACT_SOCKETS = sys.platform == "linux"  # Unix sockets that have a name and no file
# This says whether a process with threads can fork and go on without `exec`, which macOS's libraries do not allow.
CAN_FORK = sys.platform == "linux"

_SIGNAL_AT_PARENTS_DEATH = 1  # PR_SET_PDEATHSIG, an option of `prctl`
_SCHEDSTAT_BYTES = 100  # enough for the three counts in a thread's `schedstat` file
_OOM_KILLS = re.compile(r"^oom_kill (\d+)$", re.MULTILINE)


# Cores


def usable_cores() -> int:
    """Returns how many cores this process can keep busy, under its affinity and any quota, which is rounded up."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = proclimits.get_cpu_limit()
    return cores if quota is None else max(1, min(cores, math.ceil(quota)))


def yield_core() -> None:
    """Lets any other thread that is ready have this core."""
    if hasattr(os, "sched_yield"):
        os.sched_yield()
    else:
        time.sleep(0)


class RunQueue:
    """Tells how long the thread that made this has been ready to run and without a core."""

    def __init__(self) -> None:
        self._file: int | None = None
        with suppress(OSError):
            self._file = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
            weakref.finalize(self, os.close, self._file)

    def seconds(self) -> float:
        """Returns the whole wait so far, or 0 where the system does not count it."""
        if self._file is None:
            return 0.0
        _running, waiting, _turns = os.pread(self._file, _SCHEDSTAT_BYTES, 0).split()
        return int(waiting) / 1e9


# Memory


def available_memory() -> int:
    """Returns the bytes that the machine can still give, or that a limit on a group of this process leaves if fewer."""
    free = int(psutil.virtual_memory().available)
    budget = proclimits.get_memory_budget()
    return free if budget is None else min(free, budget.limit, budget.available + _active_file_cache())


def _active_file_cache() -> int:
    """Returns the bytes of recently read files that count against the tightest memory limit.

    `proclimits` takes them to be in use, but the kernel drops them on demand. A container that has read a large file
    twice would seem full.
    """
    with suppress(OSError):
        if group := proclimits.describe().memory_limit_level:
            counts = dict(line.split() for line in Path(group, "memory.stat").read_text().splitlines())
            return int(counts.get("total_active_file") or counts.get("active_file", "0"))  # in cgroup v1, and in v2
    return 0


def memory_limit() -> int:
    """Returns the bytes that the machine has, or that a limit on a group of this process allows if fewer."""
    budget = proclimits.get_memory_budget()
    return int(psutil.virtual_memory().total) if budget is None else budget.limit


class OomKills(NamedTuple):
    """Says in which file Linux counts the processes of a group that it has killed for memory, and how many it had."""

    path: str
    before: int

    def have_risen_in(self, text: str) -> bool:
        """Tells whether a later text of the file has a higher count."""
        return any(int(count) > self.before for count in _OOM_KILLS.findall(text))


def count_oom_kills() -> OomKills | None:
    """Returns the count for this process's group, or else for the machine. It is None where neither is kept."""
    groups = proclimits.describe().memory_source
    names = ("memory.events", "memory.oom_control")  # in cgroup v2, and in v1
    for path in [*(f"{group}/{name}" for group in (groups.levels if groups else ()) for name in names), "/proc/vmstat"]:
        with suppress(OSError):
            if found := _OOM_KILLS.search(Path(path).read_text()):
                return OomKills(path, int(found[1]))
    return None


def held_memory() -> int:
    """Returns the bytes that this process has in memory."""
    return int(psutil.Process().memory_info().rss)


def address_space_limit() -> int | None:
    """Returns the bytes that `ulimit -v` lets this process map, or None if it has no such limit."""
    try:
        import resource
    except ImportError:
        return None
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return None if limit == resource.RLIM_INFINITY else limit


def trim_heap() -> None:
    """Has C's allocator give back what is free. Only glibc's can."""
    if trim := getattr(_c_library(), "malloc_trim", None):
        trim(ctypes.c_size_t(0))


def release_pages(mapped: mmap.mmap) -> None:
    """Takes the pages of a mapped file out of this process's memory. Windows is left to do so when it runs short."""
    if hasattr(mmap, "MADV_DONTNEED"):
        mapped.madvise(mmap.MADV_DONTNEED)


def release_shared_pages(path_prefix: str) -> None:
    """Takes the pages of all shared mappings from such a path out of this process's memory. Only Linux lists them."""
    madvise = getattr(_c_library(), "madvise", None)
    with suppress(OSError):
        for line in Path("/proc/self/maps").read_text(errors="replace").splitlines():
            if madvise and path_prefix in line and line.split()[1].endswith("s"):
                start, stop = (int(address, 16) for address in line.split()[0].split("-"))
                madvise(ctypes.c_void_p(start), ctypes.c_size_t(stop - start), mmap.MADV_DONTNEED)


# Forks


def _do_nothing() -> None:
    """Stands in for a hook that the caller has left out."""


def at_fork(
    *,
    before: Callable[[], object] = _do_nothing,
    after_in_parent: Callable[[], object] = _do_nothing,
    after_in_child: Callable[[], object] = _do_nothing,
) -> None:
    """Has these called around each fork of this process, on a system that forks."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=before, after_in_parent=after_in_parent, after_in_child=after_in_child)


@contextmanager
def forks(count: int, work: Callable[[], bytes]) -> Iterator[Callable[[float], list[bytes]]]:
    """Calls `work` in so many copies of this process, which end with the block. It needs `CAN_FORK`.

    The block gets a function that waits up to so many seconds, and returns the answers of those that succeeded.
    """
    children: dict[Connection, int] = {}
    waiting: list[Connection] = []

    def answers(seconds: float) -> list[bytes]:
        deadline, received = time.monotonic() + seconds, []
        while waiting and (ready := wait(waiting, deadline - time.monotonic())):
            for pipe in [pipe for pipe in waiting if pipe in ready]:
                waiting.remove(pipe)
                with suppress(EOFError, OSError):
                    received.append(pipe.recv_bytes())
        return received

    try:
        with suppress(OSError):  # as the system may have no room for another process
            for _ in range(count):
                pipe, child = _fork(work)
                children[pipe] = child
                waiting.append(pipe)
        yield answers
    finally:
        for pipe, child in children.items():
            with suppress(OSError):  # which says that another thread has reaped it
                if pipe in waiting:
                    os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
            pipe.close()


def _fork(work: Callable[[], bytes]) -> tuple[Connection, int]:
    """Returns the pipe on which a new child will answer, and its id."""
    reader, writer = Pipe(duplex=False)
    _flush_output()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Python warns of a fork with threads
        child = os.fork()
    if child:
        writer.close()
        return reader, child
    try:
        if library := _c_library():
            library.prctl(_SIGNAL_AT_PARENTS_DEATH, ctypes.c_ulong(signal.SIGKILL))
        _disable_descriptors(keep={0, 1, 2, writer.fileno()})
        answer = work()
        _flush_output()
        writer.send_bytes(answer)
    finally:
        os._exit(0)


def _flush_output() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()


def _disable_descriptors(keep: set[int]) -> None:
    """Makes each use of an inherited file or socket fail, as it would disturb the parent. The numbers stay taken."""
    useless = os.open("/", os.O_PATH)
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - keep:
        os.dup2(useless, descriptor)


def skip_native_exit_handlers() -> None:
    """Makes the process end once Python has finished, before the handlers that C code has registered so far.

    It keeps its exit status. Only glibc allows this, and elsewhere the handlers run.
    """
    library = _c_library()
    if library and hasattr(library, "on_exit"):
        library.on_exit(library._exit, None)


@functools.cache
def _c_library() -> ctypes.CDLL | None:
    """Returns the C functions that the process has loaded, or None on Windows, which opens libraries only by name."""
    try:
        return ctypes.CDLL(None)
    except (OSError, TypeError):
        return None


# Files


def user_id() -> int | None:
    """Returns the number of the user whose rights this process has, or None where users have no numbers."""
    return os.geteuid() if hasattr(os, "geteuid") else None


def open_files() -> set[str]:
    """Returns the paths of the ordinary files that this process has open, but for its standard streams."""
    files = psutil.Process().open_files()
    return {file.path for file in files if file.fd not in (0, 1, 2) and not file.path.startswith("/proc/")}


def sync_file(path: str) -> None:
    """Returns once a file's content is on its disk."""
    try:
        with open(path, "rb") as file:
            os.fsync(file.fileno())
    except OSError as error:
        if error.errno != errno.EBADF:  # with which Windows refuses a file that is not open for writing
            raise
        with open(path, "r+b") as writable:
            os.fsync(writable.fileno())


def copy_ownership(source: os.stat_result, target: str) -> None:
    """Gives a file the group and the owner of another, as far as that is allowed. Only root may give a file away."""
    if hasattr(os, "chown"):
        # The group and the owner take a call each, as only one may be allowed. A -1 changes nothing.
        for owner, group in (-1, source.st_gid), (source.st_uid, -1):
            with suppress(OSError):
                os.chown(target, owner, group)
