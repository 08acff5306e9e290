"""Tables that are held in the driver's memory."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from vertexflow.errors import ClusterError
from vertexflow.io.columns import TABLE_ROWS

COPY_BYTES = 32 << 20
_MULTIPLIERS = np.random.default_rng(0).integers(2**63, size=4096, dtype=np.uint64) * 2 + 1


class TableRows:
    """A table that may share its memory with the user's. A small one is copied, and a large one watched."""

    def __init__(self, table: pa.Table, owner: object = None) -> None:
        small = table.nbytes <= COPY_BYTES
        self._table = copy(table) if small else table
        self._checksum = None if small else _checksum(table)
        self._owner = None if small else owner  # kept alive, so that pandas copies before it writes

    def deal(self, count: int) -> Sequence[Iterable[pa.Table]]:
        if self._checksum is not None and self._checksum != _checksum(self._table):
            raise ClusterError("The table has been edited in place since the graph was made from it")
        rows = len(self._table)
        return [_Slice(self._table[rows * i // count : rows * (i + 1) // count]) for i in range(count)]


@dataclass(frozen=True)
class _Slice:
    table: pa.Table

    def __iter__(self) -> Iterator[pa.Table]:
        for start in range(0, max(len(self.table), 1), TABLE_ROWS):
            yield self.table.slice(start, TABLE_ROWS)

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled slice would take along the whole of each buffer that it points into.
        # It goes as arrays, because Ray sends a table in a form that loses the type of a column of objects.
        return _slice_of, ([column.chunk(0) for column in copy(self.table).columns], self.table.column_names)


def _slice_of(columns: list[pa.Array], names: list[str]) -> _Slice:
    return _Slice(pa.table(columns, names))


def copy(table: pa.Table) -> pa.Table:
    columns = [pa.concat_arrays(column.chunks or [pa.nulls(0, column.type)]) for column in table.columns]
    return pa.table(columns, table.column_names)


def _checksum(table: pa.Table) -> int:
    """Runs at the speed of memory. Each word is weighed by its position, so a shuffle shows too."""
    total = 0
    for column in table.columns:
        if not pa.types.is_primitive(column.type):
            continue  # only plain numbers are ever views of a NumPy array
        for buffer in {b.address: b for chunk in column.chunks for b in chunk.buffers() if b}.values():
            data = np.frombuffer(buffer, np.uint8)
            whole = len(data) - len(data) % _MULTIPLIERS.nbytes
            sums = data[:whole].view(np.uint64).reshape(-1, len(_MULTIPLIERS)) @ _MULTIPLIERS
            total = zlib.crc32(sums.tobytes() + data[whole:].tobytes(), total)
    return total
