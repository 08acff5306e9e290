"""Builds rows of arcs on disk. The edges are first split by block, and each block is then sorted on its own."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from vertexflow.engine.arrays import Degrees
from vertexflow.engine.budget.budget import Budget, block_bounds
from vertexflow.engine.budget.scratch import ArrayFile, PickleFile
from vertexflow.engine.directory.layout import Layout
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.edges import (
    NO_ROWS,
    Columns,
    Duplicates,
    EdgeList,
    join,
    send_to_owners,
    split_by_owner,
)
from vertexflow.engine.partition.rows import build_rows
from vertexflow.engine.worker import Job, Worker, all_gather
from vertexflow.io.categories import from_codes, is_ordered

_SORTING_BYTES = 96  # for each arc of a block while it is sorted, without its columns
_COLUMN_COPIES = 4  # that sorting makes of a block's columns
_LEAST_SORTED_ARCS = 1024  # in a block, however small the room


def build_rows_on_disk(
    worker: Worker,
    budget: Budget,
    layout: Layout,
    batches: Iterator[EdgeList],
    degrees: Degrees,
    both_ends: bool,
    duplicates: Duplicates = "keep",
    inspect: Callable[[Adjacency, Columns], None] | None = None,
) -> Job[tuple[Adjacency, Columns]]:
    """Does what `send_to_owners` and then `build_rows` do, for edges that come in batches and don't fit in memory.

    There must be at least one batch, and no own row may have more arcs than its item of `degrees`. `inspect` is called
    with each block while that is in memory.
    """
    own = layout.rows(worker.index)
    batch: EdgeList | None = next(batches)
    assert batch is not None
    no_edges = batch.take(NO_ROWS)
    column_bytes = sum(column.nbytes for column in batch.columns.values()) // max(1, len(batch.tails))
    arcs = max(_LEAST_SORTED_ARCS, 2 * budget.room // (_SORTING_BYTES + _COLUMN_COPIES * column_bytes))
    bounds = block_bounds(own.start, degrees, arcs)
    # In this layout each block is an owner, and so are the other workers' slots before them and after them.
    by_block = Layout(np.concatenate([[0], bounds, [len(layout.ranks)]]), layout.ranks, layout.slots)
    file = PickleFile[EdgeList]()
    offsets_by_block: list[list[int]] = [[] for _ in bounds[1:]]
    while any((yield from all_gather(worker, batch is not None))):
        edges = yield from send_to_owners(worker, layout, batch or no_edges.take(NO_ROWS), both_ends)
        for offsets, rows in zip(offsets_by_block, split_by_owner(by_block, edges, both_ends)[1:-1], strict=True):
            if len(rows):
                offsets.append(file.put(edges.take(rows)))
        batch = next(batches, None)

    def sorted_blocks() -> Iterator[tuple[Adjacency, Columns]]:
        for (first, stop), offsets in zip(itertools.pairwise(bounds.tolist()), offsets_by_block, strict=True):
            edges = join([no_edges, *map(file.get, offsets)])
            adjacency, columns = build_rows(worker, layout, edges, both_ends, duplicates, rows=range(first, stop))
            if inspect:
                inspect(adjacency, columns)
            yield adjacency, columns

    budget.tidy()
    return write_rows(budget, own, len(layout.ranks), sorted_blocks())


def write_rows(
    budget: Budget, own: range, size: int, blocks: Iterable[tuple[Adjacency, Columns]]
) -> tuple[Adjacency, Columns]:
    """Joins the rows of one or more blocks on disk. Together they are the rows `own` of a graph of `size` slots."""
    offsets, neighbors, arcs = ArrayFile(), ArrayFile(), ArrayFile()
    files: dict[str, _ColumnFile] = {}
    count = 0
    offsets.append(np.zeros(own.start + 1, np.int64))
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
    offsets.append(np.zeros(size - own.stop, np.int64))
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
