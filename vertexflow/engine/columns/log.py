"""Collects the rows that a lane appends while a loop runs, such as messages and output."""

import ctypes
import weakref
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Counter, Frame
from vertexflow.compiler.intrinsics import Callback, call_back
from vertexflow.engine.columns.by_kind import make_column
from vertexflow.engine.columns.column import Codec, Column
from vertexflow.engine.columns.copies import opened, sealer
from vertexflow.model.kinds import Kind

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

    def take_entries(self) -> Any:
        """Empties the log, and returns the rows for `extend` in a forked process, or a false value if it had none."""
        size, self.size = self.size, 0
        return (size, self.rows.copy_rows(np.arange(size))) if size else 0

    def extend(self, entries: Any) -> None:
        """Adds the rows that `take_entries` has returned, of which there must be some."""
        count, copied = entries
        stop = self.size + count
        if stop > self.capacity:
            self.rows.grow(2 * stop)
            self.capacity = 2 * stop
        self.rows.paste_rows(np.arange(self.size, stop), copied)
        self.size = stop

    def drain(self, outside: bool = False) -> pa.Array:
        """Returns the rows so far, as `Column.take` does, and empties the log."""
        size, self.size = self.size, 0
        return self.rows.take(slice(0, size), outside)


class InterpretedLog(Log):
    """An interpreted run keeps the rows in a list, and writes the column for all of them at once."""

    def __init__(self, rows: Column) -> None:
        super().__init__(rows)
        self._size, self._seal = self.counter_view("size"), sealer(rows.kind)
        self._waiting: list[object] = []

    def append(self, row: object) -> None:
        self._waiting.append(self._seal(row))
        self._size[0] += 1

    def take_entries(self) -> Any:
        entries, self.size = self._waiting.copy(), 0
        self._waiting.clear()
        return entries

    def extend(self, entries: Any) -> None:
        self._waiting += entries
        self.size += len(entries)

    def drain(self, outside: bool = False) -> pa.Array:
        rows = list(map(opened, self.take_entries()))
        column = make_column(self.rows.kind, len(rows), self.rows.codec, self.rows.label)
        column.hold(slice(0, len(rows)), rows)
        return column.take(slice(0, len(rows)), outside)


def log_of(kind: Kind, codec: Codec, label: str) -> Log:
    """Returns an empty log, for rows that are read only when it is drained."""
    return (Log if codec.compiled else InterpretedLog)(make_column(kind, 0, codec, label))
