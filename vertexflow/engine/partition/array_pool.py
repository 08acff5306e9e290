"""Keeps one run's arrays for the next, as the first touch of a fresh page can cost more than a pass over it."""

import weakref
from collections import deque
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from vertexflow.engine.arrays import Flags

Item = TypeVar("Item", bound=np.generic)

_SHORTEST = 2**15  # items. The allocator reuses the memory of shorter arrays by itself.
_MOST_VERTICES_PER_ITEM = 8  # an array with fewer items is not pooled. Statuses that are read as words just qualify.
_MOST_ITEMS_PER_VERTEX = 2  # a longer array is mostly for mirrors, and pages that a run never touches should stay free


class ArrayPool:
    """The pool lends arrays of about an item per vertex, and keeps up to `most` that nothing refers to any more."""

    def __init__(self, own: int, slots: int, most: int) -> None:
        self.column_lengths = own, slots  # those that recur from run to run
        longest = min(slots + 1, _MOST_ITEMS_PER_VERTEX * own)
        self._lengths = range(max(_SHORTEST, own // _MOST_VERTICES_PER_ITEM), longest + 1) if most else range(0)
        self._free: deque[Flags] = deque(maxlen=most)

    def empty(self, length: int, dtype: type[Item] | np.dtype[Item] | str) -> NDArray[Item]:
        """Returns an array whose items are left as they happen to be."""
        if length not in self._lengths:
            return np.empty(length, dtype)
        memory = self._take(length * np.dtype(dtype).itemsize)
        array = np.frombuffer(memory.data, dtype)  # through a buffer, so that its views refer to it and not to `memory`
        weakref.finalize(array, _give_back, weakref.ref(self._free), memory).atexit = False
        return array

    def zeros(self, length: int, dtype: type[Item] | np.dtype[Item] | str) -> NDArray[Item]:
        """Returns an array of zeros."""
        if length not in self._lengths:
            return np.zeros(length, dtype)
        array = self.empty(length, dtype)
        array.fill(0)
        return array

    def _take(self, size: int) -> Flags:
        """Returns free memory of exactly so many bytes, or else new memory."""
        for _ in range(len(self._free)):
            memory = self._free.pop()
            if len(memory) == size:
                return memory
            self._free.appendleft(memory)
        return np.empty(size, np.uint8)


def _give_back(pool: "weakref.ref[deque[Flags]]", memory: Flags) -> None:
    if (free := pool()) is not None:
        free.append(memory)
