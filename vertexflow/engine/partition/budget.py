"""A worker's memory budget, and the arrays that it keeps on disk to stay within it.

Such an array is a mapped file with no name, so it cannot outlive the process. Loops go through the rows a
window at a time and `admit` each, and the pages are let go whenever the admitted windows fill their room.
"""

import contextlib
import ctypes
import mmap
import os
import pickle
import re
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import psutil
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.errors import InputError, StorageError

RESERVE = 48 * 10**6  # for readers, payloads, compiled code and the allocators' slack
_LEAST_ROOM = 2**16
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


def parse_size(size: Any) -> int:
    found = re.fullmatch(r"(\d+\.?\d*) *([kmgt]i?|)b?", str(size).strip().lower())
    if not found:
        raise InputError(f'memory is a number of bytes, or a size such as "256MB" or "2 GiB", not {size!r}')
    return int(float(found[1]) * _UNITS[found[2]])


def _megabytes(size: int) -> str:
    return f"{-(-size // 10**6)}MB"


def available_memory() -> int:
    """What the machine, or the container where that is less, can still give."""
    free = int(psutil.virtual_memory().available)
    with contextlib.suppress(OSError, ValueError):  # no container, or one without a limit
        group = Path("/sys/fs/cgroup")
        counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        free = min(free, int((group / "memory.max").read_text()) - int(counts["anon"]))
    return free


def check_fit(name: str, needed: int) -> None:
    """For a graph without a budget, as its edges come in."""
    if needed > 2**28 and needed > (free := available_memory()):
        raise InputError(
            f"{name} does not fit in memory: building it needs at least {_megabytes(needed)} more, and "
            f'{_megabytes(free)} are free. Give a budget, such as memory="{_megabytes(free // 2)}", or more machines'
        )


@contextlib.contextmanager
def _on_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"cannot keep the graph in {tempfile.gettempdir()}: {error}. TMPDIR chooses another folder"
        ) from None


class Budget:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.bytes_read = 0
        self.room = 0  # for admitted windows
        self._maps: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
        self._admitted: dict[Any, int] = {}
        self._filled = 0

    def require(self, size: int, what: str) -> int:
        """Raises unless there is room for so many bytes. Returns what is left."""
        spare = self.limit - RESERVE - size
        if spare < _LEAST_ROOM:
            needed = _megabytes(RESERVE + size + _LEAST_ROOM)
            raise InputError(
                f"memory={_megabytes(self.limit)} is too small: {what} needs at least {needed} on each worker"
            )
        return spare

    def admit(self, key: Any, size: int) -> None:
        """Before a loop reads a window of that many bytes."""
        if key not in self._admitted:
            if self._filled + size > self.room:
                self.release()
            self._admitted[key] = size
            self._filled += size
            self.bytes_read += size

    def take_bytes_read(self) -> int:
        count, self.bytes_read = self.bytes_read, 0
        return count

    def release(self) -> None:
        for mapped in list(self._maps):
            mapped.madvise(mmap.MADV_DONTNEED)  # written pages go to the file
        self._admitted, self._filled = {}, 0

    def tidy(self) -> None:
        """Also has the allocators give back what they hold for later."""
        self.release()
        pa.default_memory_pool().release_unused()
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)

    def map(self, file: IO[bytes], dtype: Any) -> NDArray[Any]:
        """The file's content as an array. Closes the file."""
        with _on_disk(), file:
            file.flush()
            if not os.fstat(file.fileno()).st_size:
                return np.zeros(0, dtype)
            mapped = mmap.mmap(file.fileno(), 0)
        self._maps.add(mapped)
        return np.frombuffer(mapped, dtype)

    def zeros(self, shape: Any, dtype: Any) -> NDArray[Any]:
        size, shelf = int(np.prod(shape)) * np.dtype(dtype).itemsize, Shelf()
        for start in range(0, size, 2**20):  # written out, as a full disk would kill a process that filled a hole
            shelf.append(np.zeros(min(2**20, size - start), np.uint8))
        return self.map(shelf.file, dtype).reshape(shape)

    def in_place_of(self, untouched: NDArray[Any]) -> NDArray[Any]:
        return untouched if untouched.dtype == object else self.zeros(untouched.shape, untouched.dtype)

    def keep(self, array: NDArray[Any]) -> NDArray[Any]:
        """A copy on disk."""
        shelf = Shelf()
        shelf.append(array)
        return self.map(shelf.file, array.dtype)


class Shelf:
    """A file with no name, written from start to end."""

    def __init__(self) -> None:
        with _on_disk():
            self.file = tempfile.TemporaryFile(prefix="vertexflow-")  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def append(self, data: Any) -> None:
        with _on_disk():
            self.file.write(data)

    def put(self, value: Any) -> int:
        """Returns where to `get` it from."""
        place = self.file.seek(0, os.SEEK_END)
        with _on_disk():
            pickle.dump(value, self.file, protocol=5)
            self.file.flush()
        return place

    def get(self, place: int) -> Any:
        self.file.seek(place)
        return pickle.load(self.file)


def window_cuts(first: int, degrees: NDArray[Any], arcs: int) -> NDArray[Any]:
    """Slots that cut the rows from `first` into windows of about that many arcs. A row counts as four."""
    work = np.cumsum(degrees + 4, dtype=np.int64)
    inner = np.searchsorted(work, np.arange(arcs, work[-1] if len(work) else 0, arcs), side="right")
    cuts: NDArray[Any] = first + np.unique(np.concatenate([[0], inner, [len(degrees)]]))
    return cuts if len(cuts) > 1 else cuts.repeat(2)
