"""Deals out rows that the driver holds in memory, or can count."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from vertexflow.errors import ClusterError, InputError
from vertexflow.io.columns import TABLE_ROWS
from vertexflow.io.roles.choice import vertex_roles
from vertexflow.io.source import MOST_VERTICES, RowSet

COPY_BYTES = 32 << 20  # A table up to this size is copied, so that the user's later edits can't reach it.
# Odd, so that no change of one word is lost modulo 2**64.
_MULTIPLIERS = np.random.default_rng(0).integers(2**63, size=4096, dtype=np.uint64) * 2 + 1


class TableRows:
    """A `RowSet` over a table that may share its memory with the user's.

    A small table is copied. A large one is checksummed, so that an edit shows if it must be read again.
    """

    def __init__(self, table: pa.Table, owner: object = None) -> None:
        small = table.nbytes <= COPY_BYTES
        self._table = copy_table(table) if small else table
        self._checksum = None if small else _checksum(table)
        self._owner = None if small else owner  # kept alive, so that pandas copies before it writes

    def __len__(self) -> int:
        return len(self._table)

    def deal(self, count: int) -> Sequence[Iterable[pa.Table]]:
        if self._checksum is not None and self._checksum != _checksum(self._table):
            raise ClusterError("The table has been edited in place since the graph was made from it")
        rows = len(self._table)
        return [_Slice(self._table[rows * i // count : rows * (i + 1) // count]) for i in range(count)]


@dataclass(frozen=True)
class _Slice:
    """One worker's rows of a table."""

    table: pa.Table

    def __iter__(self) -> Iterator[pa.Table]:
        for start in range(0, max(len(self.table), 1), TABLE_ROWS):
            yield self.table.slice(start, TABLE_ROWS)

    def __reduce__(self) -> tuple[object, ...]:
        # A pickled slice would take along the whole of each buffer that it points into.
        # It goes as arrays, because Ray sends a table in a form that loses the type of a column of objects.
        return _slice_of, ([column.chunk(0) for column in copy_table(self.table).columns], self.table.column_names)


def _slice_of(columns: list[pa.Array], names: list[str]) -> _Slice:
    return _Slice(pa.table(columns, names))


def copy_table(table: pa.Table) -> pa.Table:
    """Copies a table into buffers of its own, with one chunk for each column."""
    columns = [pa.concat_arrays(column.chunks or [pa.nulls(0, column.type)]) for column in table.columns]
    return pa.table(columns, table.column_names)


def _checksum(table: pa.Table) -> int:
    """Sums up a table's numbers at the speed of memory. Each word is weighed by its position, so a shuffle shows."""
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


def numbered_vertices(counts: Sequence[int], first: int, origin: str) -> RowSet:
    """Returns vertices whose ids count up from `first`. Two counts are the sides of a bipartite graph."""
    if sum(counts) > MOST_VERTICES:
        raise InputError(f"{origin} has {sum(counts):,} vertices, and the limit is {MOST_VERTICES:,}")
    return _Numbered([range(first, first + count) for count in counts])


@dataclass(frozen=True)
class _Numbered:
    """A `RowSet` of consecutive ids, which is also the type of its own parts."""

    sides: list[range]

    def deal(self, count: int) -> Sequence[Iterable[pa.Table]]:
        return [
            _Numbered([ids[len(ids) * i // count : len(ids) * (i + 1) // count] for ids in self.sides])
            for i in range(count)
        ]

    def __iter__(self) -> Iterator[pa.Table]:
        for side, ids in enumerate(self.sides):
            table = pa.table({"id": np.arange(ids.start, ids.stop)})
            yield table.append_column("side", [np.full(len(ids), side)]) if len(self.sides) > 1 else table


def checked_vertices(table: pa.Table) -> pa.Table:
    """Returns a table of vertices as the loader takes it, with the ids checked and in front."""
    return vertex_roles(table.column_names, "vertices").apply(table, lambda row: f"vertices, row {row}")
