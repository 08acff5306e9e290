"""Collects the rows that a lane appends while a loop runs, such as messages and output."""

import ctypes
import weakref
from contextlib import suppress

import pyarrow as pa

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Counter, Frame
from vertexflow.compiler.intrinsics import Callback, call_back
from vertexflow.engine.columns.column import Column

_FIRST_CAPACITY = 256  # rows, so that a short log calls back only once


class Log(Frame):
    """A log is a column that grows. Compiled code calls back into Python for more room, so NumPy owns all memory."""

    size = Counter()
    capacity = Counter()
    rows: Column
    grow: int  # the address of the callback

    def __init__(self, rows: Column) -> None:
        rows.let_grow()
        log = weakref.proxy(self)

        def grow() -> int:
            capacity = 2 * log.capacity + _FIRST_CAPACITY
            with suppress(MemoryError):  # which compiled code can't pass on. `append` finds that there is no room.
                log.rows.grow(capacity)
                log.capacity = capacity
            return 0

        callback = Callback(grow)
        super().__init__(rows=rows, size=0, capacity=0, grow=ctypes.cast(callback, ctypes.c_void_p).value)
        self._callback = callback  # keeps that address valid

    @engine_code
    def append(self, row: object) -> None:
        """Adds a value that has been through the column's `check`."""
        if self.size == self.capacity:
            call_back(self.grow)
            if self.size == self.capacity:
                raise MemoryError("no room for more messages or rows")
        self.rows[self.size] = row
        self.size += 1

    def drain(self, outside: bool = False) -> pa.Array:
        """Returns the rows so far, as `Column.take` does, and empties the log."""
        size, self.size = self.size, 0
        return self.rows.take(slice(0, size), outside)
