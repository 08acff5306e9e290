"""Builds rows of arcs on disk. The edges are first split by block, and each block is then sorted on its own."""

import array
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from vertexflow.engine.arrays import Degrees, Offsets, VertexNumbers
from vertexflow.engine.budget.budget import RESIDENT_BYTES, Budget, block_bounds
from vertexflow.engine.budget.scratch import ArrayFile, PickleFile
from vertexflow.engine.directory.layout import Layout
from vertexflow.engine.directory.sharded import count_incoming
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.edges import NO_ROWS, Columns, Duplicates, EdgeList, join, split_by_owner
from vertexflow.engine.partition.rows import build_rows
from vertexflow.engine.worker import Job, Worker, all_gather, exchange
from vertexflow.io.categories import from_codes, is_ordered

_SORTING_BYTES = 96  # for each arc of a block while it is sorted, without its columns
_COLUMN_COPIES = 4  # that sorting makes of a block's columns
_LEAST_ARCS = 1024  # that are sorted or that arrive at once, however small the room
# Each batch is written in a piece for each block, so small blocks would take time in the square of their number. If
# the room makes more than `_FEW_BLOCKS`, a block may take up to `_RESERVE_BYTES` of the budget's reserve instead.
_FEW_BLOCKS = 64
_RESERVE_BYTES = 2**22


class UnsortedRows:
    """Does what `send_to_owners` and then `build_rows` do, for edges that come in batches and don't fit in memory.

    `starts` has each worker's first number. No own row may have more arcs than its item of `degrees`.
    """

    def __init__(self, worker: Worker, budget: Budget, starts: Offsets, degrees: Degrees, both_ends: bool) -> None:
        self._worker, self._budget, self._starts = worker, budget, starts
        self._degrees, self._both_ends = degrees, both_ends
        self._file = PickleFile[EdgeList]()

    def fill(
        self, batches: Iterator[EdgeList], inspect: Callable[[VertexNumbers, VertexNumbers], None] | None = None
    ) -> Job[None]:
        """Sends one or more batches of edges between numbers to their owners, which file them by block.

        `inspect` is called with the ends of those that come here.
        """
        worker, batch = self._worker, next(batches, None)
        assert batch is not None
        self._no_edges = batch.take(NO_ROWS)
        column_bytes = sum(column.nbytes for column in batch.columns.values()) // max(1, len(batch.tails))
        arc_bytes = _SORTING_BYTES + _COLUMN_COPIES * column_bytes
        in_reserve = min(int(self._degrees.sum(dtype=np.int64)) // _FEW_BLOCKS, _RESERVE_BYTES // arc_bytes)
        arcs = max(_LEAST_ARCS, in_reserve, 2 * self._budget.room // arc_bytes)
        batches = _joined_up_to(batches, in_reserve)
        self._bounds = block_bounds(self._degrees, arcs)
        del self._degrees
        # The first and the last of these ranges are other workers' numbers.
        ranges = np.concatenate([[0], self._starts[worker.index] + self._bounds, self._starts[-1:]])
        self._offsets = [array.array("q") for _ in self._bounds[1:]]  # in the file, by block

        counts = np.zeros(len(self._offsets), np.int64)  # of each block's edges

        def file(edges: EdgeList) -> None:
            if inspect:
                inspect(edges.tails, edges.heads)
            for block, rows in enumerate(split_by_owner(ranges, edges, self._both_ends)[1:-1]):
                if len(rows):
                    self._offsets[block].append(self._file.put(edges.take(rows)))
                    counts[block] += len(rows)

        while (yield from self._send(batch, max(_LEAST_ARCS, arcs // 2), file)):
            batch = None  # which frees it before the next is made
            batch = next(batches, None)
        if counts.max() > 2 * arcs:  # as a row is sorted whole
            size = RESIDENT_BYTES * int(self._bounds[-1]) + arc_bytes * int(counts.max())
            self._budget.require(size, "sorting the edges of the vertex that has most")

    def _send(self, batch: EdgeList | None, most: int, file: Callable[[EdgeList], None]) -> Job[bool]:
        """Has the owners `file` a batch of each worker's edges. Returns False if no worker has any left.

        All may send to one owner, so this takes as many turns as it needs to bring none more than `most` at once.
        """
        worker, edges = self._worker, batch or self._no_edges
        if not worker.peers:
            file(edges)
            return batch is not None
        shares = split_by_owner(self._starts, edges, self._both_ends)
        incoming = yield from count_incoming(list(map(len, shares)))
        turns = max((yield from all_gather(worker, max(int(batch is not None), -(-incoming // most)))))
        for turn in range(turns):
            parts = [rows[len(rows) * turn // turns : len(rows) * (turn + 1) // turns] for rows in shares]
            received = yield from exchange([edges.take(rows) if len(rows) else None for rows in parts])
            file(join([self._no_edges, *filter(None, received)]))
        return turns > 0

    def sorted(
        self,
        layout: Layout,
        duplicates: Duplicates = "keep",
        inspect: Callable[[Adjacency, Columns], None] | None = None,
    ) -> tuple[Adjacency, Columns]:
        """Returns the rows and their arcs' columns, on disk. `inspect` is called with each block while in memory."""

        def blocks() -> Iterator[tuple[Adjacency, Columns]]:
            for bounds, offsets in zip(itertools.pairwise(self._bounds.tolist()), self._offsets, strict=True):
                edges = join([self._no_edges, *map(self._file.get, offsets)])
                edges.recode(layout.turn_into_slots)
                block = build_rows(self._worker, layout, edges, self._both_ends, duplicates, rows=range(*bounds))
                if inspect:
                    inspect(*block)
                yield block

        self._budget.tidy()
        return write_rows(self._budget, blocks())


def _joined_up_to(batches: Iterator[EdgeList], least: int) -> Iterator[EdgeList]:
    """Joins consecutive batches until they have at least so many edges."""
    group: list[EdgeList] = []
    for batch in batches:
        group.append(batch)
        del batch  # so that it is freed as soon as it has been filed
        if sum(len(edges.tails) for edges in group) >= least:
            group = [join(group)] if len(group) > 1 else group
            yield group.pop()
    if group:
        yield join(group)


def write_rows(budget: Budget, blocks: Iterable[tuple[Adjacency, Columns]]) -> tuple[Adjacency, Columns]:
    """Joins the rows of one or more blocks on disk. Together they are all the worker's rows."""
    offsets, neighbors, arcs = ArrayFile(), ArrayFile(), ArrayFile()
    files: dict[str, _ColumnFile] = {}
    count = 0
    offsets.append(np.zeros(1, np.int64))
    for block, columns in blocks:
        offsets.append(count + np.cumsum(block.degrees(), dtype=np.int64))
        neighbors.append(block.neighbors)
        arcs.append(block.arcs)
        count += block.count
        for name, column in columns.items():
            if name not in files:
                files[name] = _ColumnFile(column.type)
            files[name].append(column)
        budget.release()
    own = range(block.rows.stop)
    joined = Adjacency(budget.map(offsets, np.int64), budget.map(neighbors, np.int32), own, budget.map(arcs, np.int64))
    return joined, {name: file.mapped(budget) for name, file in files.items()}


class _ColumnFile:
    """Numbers without nulls become one mapped array, which compiled code can read. Other columns stay in pieces."""

    def __init__(self, typ: pa.DataType) -> None:
        self._categories: pa.Array | None = None  # of an ordered column, of which only the codes go to disk
        self._type = typ.index_type if is_ordered(typ) else typ
        is_number = pa.types.is_integer(self._type) or pa.types.is_floating(self._type)
        self._numbers = ArrayFile() if is_number else None
        self._pieces, self._piece_offsets = ArrayFile(), [0]

    def append(self, values: pa.Array) -> None:
        if is_ordered(values.type):
            self._categories, values = values.dictionary, values.indices
        if self._numbers and values.null_count:  # the first null turns all that came before into pieces
            numbers, self._numbers = self._numbers, None
            for chunk in numbers.chunks():
                self.append(pa.array(np.frombuffer(chunk, self._type.to_pandas_dtype())))
        if self._numbers:
            self._numbers.append(values.to_numpy())
        else:
            piece = pa.record_batch({"": values}).serialize()
            self._pieces.append(piece)
            self._piece_offsets.append(self._piece_offsets[-1] + len(piece))

    def mapped(self, budget: Budget) -> pa.Array:
        if self._numbers:
            return self._with_categories(pa.array(budget.map(self._numbers, self._type.to_pandas_dtype())))
        content, schema = pa.py_buffer(budget.map(self._pieces, np.uint8)), pa.schema({"": self._type})
        bounds = itertools.pairwise(self._piece_offsets)
        pieces = (pa.ipc.read_record_batch(content[first:stop], schema)[0] for first, stop in bounds)
        return pa.chunked_array([self._with_categories(piece) for piece in pieces])

    def _with_categories(self, stored: pa.Array) -> pa.Array:
        return stored if self._categories is None else from_codes(stored, self._categories)


def regrouped(tables: Iterable[Sequence[pa.Array]], rows: int) -> Iterator[list[list[pa.Array]]]:
    """Regroups one or more tables into batches of up to so many rows. Yields the pieces of each column of a batch."""
    group: list[Sequence[pa.Array]] = []
    count = 0
    for table in tables:
        for start in range(0, max(1, len(table[0])), rows):
            if count + min(rows, len(table[0]) - start) > rows:
                yield list(map(list, zip(*group, strict=True)))
                group, count = [], 0
            group.append([column[start : start + rows] for column in table])
            count += len(group[-1][0])
    yield list(map(list, zip(*group, strict=True)))
