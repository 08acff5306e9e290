"""Memory that one run leaves to the next. The first touch of a fresh page can cost more than a pass over it."""

import weakref
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray


class ArrayPool:
    """A graph's arrays of about one item per vertex, which come back here once nothing refers to them."""

    def __init__(self, vertices: int, most: int) -> None:
        self._lengths = range(max(2**15, vertices // 8), vertices + 2 if most else 0)
        self._free: deque[NDArray[Any]] = deque(maxlen=most)

    def empty(self, length: int, dtype: Any) -> NDArray[Any]:
        if length not in self._lengths:
            return np.empty(length, dtype)
        size = length * np.dtype(dtype).itemsize
        for _ in range(len(self._free)):
            block = self._free.pop()
            if len(block) == size:
                break
            self._free.appendleft(block)
        else:
            block = np.empty(size, np.uint8)
        array = np.frombuffer(block.data, dtype)  # through a buffer, so that its views keep it alive and not the block
        weakref.finalize(array, _give_back, weakref.ref(self._free), block).atexit = False
        return array

    def zeros(self, length: int, dtype: Any) -> NDArray[Any]:
        if length not in self._lengths:
            return np.zeros(length, dtype)
        array = self.empty(length, dtype)
        array.fill(0)
        return array


def _give_back(free: "weakref.ref[deque[NDArray[Any]]]", block: NDArray[Any]) -> None:
    if (blocks := free()) is not None:
        blocks.append(block)
