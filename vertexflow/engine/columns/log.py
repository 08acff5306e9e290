"""Rows that a thread appends while a loop runs."""

import ctypes
import weakref

import pyarrow as pa

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Counter, Frame
from vertexflow.compiler.intrinsics import Callback, call_back
from vertexflow.engine.columns.column import Column


class Log(Frame):
    """A column that grows. Native code calls back into Python for more room, so NumPy owns all memory."""

    size = Counter()
    capacity = Counter()
    rows: Column
    grow: int

    def __init__(self, rows: Column) -> None:
        rows.let_move()
        log = weakref.proxy(self)

        def grow() -> int:
            log.rows.grow(2 * log.capacity + 256)
            log.capacity = 2 * log.capacity + 256
            return 0

        callback = Callback(grow)
        super().__init__(rows=rows, size=0, capacity=0, grow=ctypes.cast(callback, ctypes.c_void_p).value)
        self._callback = callback

    @engine_code
    def append(self, row: object) -> None:
        if self.size == self.capacity:
            call_back(self.grow)
            if self.size == self.capacity:
                raise MemoryError("no room for more messages or rows")
        self.rows[self.size] = row
        self.size += 1

    def drain(self, outside: bool = False) -> pa.Array:
        size, self.size = self.size, 0
        return self.rows.take(slice(0, size), outside)
