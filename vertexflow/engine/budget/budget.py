"""Keeps a worker within its memory budget, by means of arrays that are mapped from disk.

A page of such an array takes memory once it is read. So each block is admitted before it is read, and all pages are let
go whenever the admitted blocks fill their room.
"""

import mmap
import weakref
from collections.abc import Hashable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from vertexflow.engine.allocators import release_free_memory
from vertexflow.engine.arrays import Degrees, Offsets
from vertexflow.engine.budget.scratch import CHUNK_BYTES, ArrayFile
from vertexflow.engine.budget.sizes import in_megabytes
from vertexflow.errors import InputError
from vertexflow.system import release_pages

Item = TypeVar("Item", bound=np.generic)

RESERVE = 48 * 10**6  # bytes for readers, payloads, compiled code and the allocators' slack
RESIDENT_BYTES = 32  # for each slot, which stay in memory beside any other work
_LEAST_ROOM = 2**16  # bytes for blocks, without which no loop could go on
_ARCS_PER_ROW = 4  # a row takes about as much room in a block as so many arcs


class Budget:
    """A budget allows a worker `limit` bytes for one graph."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.room = 0  # bytes for admitted blocks. Each load and each run sets it from what it holds besides.
        self._bytes_read = 0
        self._maps: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
        self._admitted: set[Hashable] = set()
        self._filled = 0

    def require(self, size: int, what: str) -> int:
        """Returns how many bytes are left beside `size`, or raises `InputError` if too few are."""
        spare = self.limit - RESERVE - size
        if spare < _LEAST_ROOM:
            needed = in_megabytes(RESERVE + size + _LEAST_ROOM)
            raise InputError(
                f"memory={self.limit / 10**6:g}MB is too small: {what} needs at least {needed} on each worker"
            )
        return spare

    def admit(self, key: Hashable, size: int) -> None:
        """Makes room for so many bytes that are about to be read, unless those of this key are still in memory."""
        if key not in self._admitted:
            if self._filled + size > self.room:
                self.release()
            self._admitted.add(key)
            self._filled += size
            self._bytes_read += size

    def take_bytes_read(self) -> int:
        """Returns how many bytes have been admitted since the last call."""
        count, self._bytes_read = self._bytes_read, 0
        return count

    def release(self) -> None:
        """Lets go of the pages of all mapped arrays. Those that were written go to their files."""
        for mapped in list(self._maps):
            release_pages(mapped)
        self._admitted, self._filled = set(), 0

    def tidy(self) -> None:
        """Lets go of all mapped pages, and has the allocators give back what they hold for later."""
        self.release()
        release_free_memory()

    def map(self, file: ArrayFile, dtype: type[Item] | np.dtype[Item]) -> NDArray[Item]:
        """Closes a file, and returns its content as an array."""
        mapped = file.map()
        if mapped is None:
            return np.zeros(0, dtype)
        self._maps.add(mapped)
        return np.frombuffer(mapped, dtype)

    def zeros(self, length: int, dtype: type[Item] | np.dtype[Item]) -> NDArray[Item]:
        """Returns zeros on disk. They are written out, as a full disk would kill a process that filled a hole."""
        size, file = length * np.dtype(dtype).itemsize, ArrayFile()
        for start in range(0, size, CHUNK_BYTES):
            file.append(np.zeros(min(CHUNK_BYTES, size - start), np.uint8))
        return self.map(file, dtype)

    def keep(self, array: NDArray[Item]) -> NDArray[Item]:
        """Returns a copy on disk."""
        file = ArrayFile()
        file.append(array)
        return self.map(file, array.dtype)


def block_bounds(degrees: Degrees, arcs: int) -> Offsets:
    """Returns the slots that cut the worker's rows into blocks of about so many arcs. There is at least one."""
    work = np.add(degrees, _ARCS_PER_ROW, dtype=np.int64)
    np.cumsum(work, out=work)
    inner = np.searchsorted(work, np.arange(arcs, work[-1] if len(work) else 0, arcs), side="right")
    bounds: Offsets = np.unique(np.concatenate([[0], inner, [len(degrees)]]))
    return bounds if len(bounds) > 1 else bounds.repeat(2)
