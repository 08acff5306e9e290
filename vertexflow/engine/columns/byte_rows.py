"""Holds a run of bytes of any length in each row, for the texts, arrays and packed values of a compiled run.

A short run lies in the row's own words, so that it needs no memory of its own. `NativeColumn` has the layout.
"""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import BYTE_ROW_WORDS
from vertexflow.compiler.intrinsics import clear_row, read_row, write_row
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.arrays import Array, Indices, Offsets
from vertexflow.engine.columns.column import Codec, Column, Selection, indices
from vertexflow.io.categories import decoded
from vertexflow.model.kinds import Kind

Bytes = NDArray[np.uint8]
Words = NDArray[np.int64]


class ByteRows(Column):
    """Holds a run of bytes in each row. A subclass says what the bytes mean."""

    data: Words
    lends: bool

    def __init__(
        self, kind: Kind, size: int, codec: Codec, label: str, writable: bool, lends: bool, **more: object
    ) -> None:
        data = np.zeros((size, BYTE_ROW_WORDS), np.int64)
        super().__init__(kind, codec, label, writable, data=data, lends=lends, **more)
        self._owned = [data]
        _clear(data[:0])  # compiled now, as a finalizer must not wait for the compiler
        weakref.finalize(self, lambda owned: _clear(owned[0]), self._owned).atexit = False

    def gather(self, rows: Selection) -> tuple[Offsets, Bytes]:
        """Returns where the bytes of each of these rows start and end, and all of them laid end to end."""
        sizes = self.data[rows, 0]
        offsets = np.zeros(len(sizes) + 1, np.int64)
        np.cumsum(sizes, out=offsets[1:])
        flat = np.empty(offsets[-1], np.uint8)
        _gather(self.data, indices(rows), offsets, flat)
        return offsets, flat

    def scatter(self, rows: Selection, offsets: Offsets, flat: Array) -> None:
        """Gives each of these rows a copy of its range of items."""
        in_bytes = offsets.astype(np.int64) * flat.itemsize
        _scatter(self.data, indices(rows), in_bytes, np.ascontiguousarray(flat).view(np.uint8))

    def replace_arrays(self, change: Callable[[Array], Array]) -> None:
        super().replace_arrays(change)
        self._owned[0] = self.data

    def lend(self) -> None:
        self.lends = True


@Kernel
@engine_code
def _gather(data: Words, rows: Indices, offsets: Offsets, flat: Bytes) -> None:
    for index in range(len(rows)):
        read_row(data, rows[index], flat, offsets[index])


@Kernel
@engine_code
def _scatter(data: Words, rows: Indices, offsets: Offsets, flat: Bytes) -> None:
    for index in range(len(rows)):
        write_row(data, rows[index], flat, offsets[index], offsets[index + 1] - offsets[index])


@Kernel
@engine_code
def _clear(data: Words) -> None:
    for row in range(len(data)):
        clear_row(data, row)


def checked_text(column: Column, value: object) -> str:
    """Returns the plain text of a string, which may be an id or an enum's member, and raises for any other value."""
    if not isinstance(value, str):
        raise column.refusal(value)
    return str.__str__(value)


def as_text(column: Column, values: pa.Array) -> pa.Array:
    """Returns Arrow values as large strings, and raises if they are no text."""
    values = decoded(values)
    if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
        return values.cast(pa.large_string())
    return pa.array([checked_text(column, value) for value in values.to_pylist()], pa.large_string())


class Texts(ByteRows):
    """Holds strings as UTF-8."""

    def __getitem__(self, row: int) -> str:
        text: str = self.take(slice(row, row + 1))[0].as_py()
        return text

    def __setitem__(self, row: int, value: str) -> None:
        self.put(slice(row, row + 1), pa.array([value], pa.large_string()))

    def check(self, value: object) -> str:
        return checked_text(self, value)

    def take(self, rows: Selection, outside: bool = False) -> pa.Array:
        offsets, flat = self.gather(rows)
        return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(flat))

    def put(self, rows: Selection, values: pa.Array, outside: bool = False) -> None:
        if len(values):
            values = as_text(self, values)
            _, offsets, flat = values.buffers()
            bounds: Any = np.frombuffer(offsets, np.int64)[values.offset : values.offset + len(values) + 1]
            self.scatter(rows, bounds, np.frombuffer(flat or b"", np.uint8))
