"""Loads a graph within a memory budget. The edges are read from disk a few times, and are never all in memory."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from vertexflow.engine.arrays import Degrees, VertexNumbers
from vertexflow.engine.budget.blocks import BudgetedMemory
from vertexflow.engine.budget.budget import Budget
from vertexflow.engine.budget.rows import UnsortedRows, regrouped
from vertexflow.engine.budget.scratch import PickleFile
from vertexflow.engine.directory.layout import Layout
from vertexflow.engine.directory.numbering import Numbering
from vertexflow.engine.directory.sharded import sum_at_holders
from vertexflow.engine.loading.load import (
    InputSpec,
    SeenIds,
    agree_on_columns,
    find_ids,
    joined_like,
    mergeable_columns,
    send_columns_to_owners,
)
from vertexflow.engine.loading.ranking import IdColumn
from vertexflow.engine.partition.census import Census, tally
from vertexflow.engine.partition.edges import Columns, Duplicates, EdgeList
from vertexflow.engine.partition.mirrors import MirrorSurvey
from vertexflow.engine.partition.partition import Partition, Placement
from vertexflow.engine.partition.partitioning import Sketch, assign_owners
from vertexflow.engine.partition.topology import Topology
from vertexflow.engine.partition.weights import narrowed
from vertexflow.engine.pickled import whole
from vertexflow.engine.worker import Job, Worker
from vertexflow.io.categories import is_ordered
from vertexflow.io.source import Share

BYTES_PER_VERTEX = 72  # at the height of a load, which is while the vertices are laid out
_HASHED_BYTES = 120  # more, for each id that is looked up in a hash table
_BYTES_PER_ROW = 200  # that an edge takes while its batch is ranked and sent
_LEAST_BATCH_ROWS = 1024  # however small the budget is
# Of `BYTES_PER_VERTEX`, this much is free for batches while the edges are ranked, and this much after the layout.
_SPARE_BYTES_WHILE_RANKING = 24
_SPARE_BYTES_AFTER_LAYOUT = 16


class _EdgesAsRead:
    """The first pass writes the edges to disk as they are read, and keeps only their distinct ids in memory."""

    def __init__(self, share: Share, budget: Budget, name: str) -> None:
        self._file = PickleFile[list[pa.Array]]()
        self._offsets: list[int] = []
        self.ends = IdColumn(), IdColumn()
        self.samples: dict[str, list[pa.Array]] = {}  # of each type that a column comes in
        for table in share.edges():
            self._add(table)
            for end, column in zip(self.ends, ("source", "target"), strict=True):
                end.append(table[column])
                _require(budget, end.compact(), bool(end.hashed_types), end.pieces, name)

    def _add(self, table: pa.Table) -> None:
        named = zip(table.column_names, map(whole, table.columns), strict=True)
        columns = [narrowed(column) if name == "weight" else column for name, column in named]
        # A slice is copied, as its pickle would take along all that it points into.
        self._offsets.append(self._file.put([c.take(np.arange(len(c))) if c.offset else c for c in columns]))
        for name, column in zip(table.column_names[2:], columns[2:], strict=True):
            _note_type(self.samples.setdefault(name, []), column)

    def tables(self) -> Iterator[list[pa.Array]]:
        """Reads back the columns of each table, the sources and the targets first."""
        return map(self._file.get, self._offsets)


class _RankedEdges:
    """The second pass writes the edges again in even batches, and counts their ends, which are indices into `seen`."""

    def __init__(self, as_read: _EdgesAsRead, seen: SeenIds, types: Columns, spec: InputSpec, batch_rows: int) -> None:
        self._file = PickleFile[EdgeList]()
        self._offsets: list[int] = []
        self.counts: Degrees = np.zeros(len(seen.ranks), np.int32)
        for sources, targets, *others in regrouped(as_read.tables(), batch_rows):
            columns = {name: joined_like(pieces, types[name]) for name, pieces in zip(types, others, strict=True)}
            tails, heads = (
                seen.sides[side].find(joined_like(pieces, seen.sides[side].items)) + seen.offset(side)
                for side, pieces in zip(spec.end_sides, (sources, targets), strict=True)
            )
            tally(tails, self.counts)
            tally(heads, self.counts)
            self._offsets.append(self._file.put(EdgeList(tails, heads, columns)))

    def between(self, numbers: VertexNumbers, duplicates: Duplicates, census: Census) -> Iterator[EdgeList]:
        """Reads back the batches with these numbers for the indices of their ends, and shows each to the census."""
        for edges in map(self._file.get, self._offsets):
            edges = EdgeList(numbers[edges.tails], numbers[edges.heads], mergeable_columns(edges, duplicates))
            census.see_edges(edges, list(edges.columns))
            yield edges


def load_within_budget(worker: Worker, share: Share, spec: InputSpec, placement: Placement) -> Job[Partition]:
    """Returns the worker's partition as `load` does, but with its arcs on disk.

    The layout is made after two passes over the edges. A third sends them to their owners, who sort them into rows.
    """
    assert placement.memory is not None
    budget = Budget(placement.memory)
    budget.require(0, "any graph")
    as_read = _EdgesAsRead(share, budget, spec.name)
    types = yield from agree_on_columns(worker, as_read.samples, spec.name)
    budget.tidy()
    ids, seen, ranks, vertex_columns = yield from find_ids(worker, share, spec, *as_read.ends)
    del as_read.ends
    held = max(len(seen.ranks), sum(len(side.shard.items) for side in ids.sides))
    arrays = [*(side.items for side in seen.sides), *vertex_columns.values()]
    budget.room = _require(budget, held, ids.opaque, arrays, spec.name) // 2
    batch_rows = max(_LEAST_BATCH_ROWS, (budget.room + _SPARE_BYTES_WHILE_RANKING * held) // _BYTES_PER_ROW)
    ranked, end_ranks = _RankedEdges(as_read, seen, types, spec, batch_rows), budget.keep(seen.ranks)
    del as_read, seen, arrays
    ids = yield from ids.resharded(ids.starts, budget.keep)
    budget.tidy()
    degrees: Degrees = yield from sum_at_holders(worker, ids.starts, end_ranks, ranked.counts)
    del ranked.counts
    sketch = Sketch(ids.starts, degrees, None, ranks, vertex_columns)
    numbering = yield from assign_owners(worker, placement, sketch, budget.keep)
    degrees = yield from _degrees_of_own(numbering, sketch)
    del sketch
    if not np.array_equal(ids.starts, numbering.starts):
        ids = yield from ids.resharded(numbering.starts, budget.keep)
    vertex_columns = yield from send_columns_to_owners(numbering, ranks, vertex_columns)
    budget.room += _SPARE_BYTES_AFTER_LAYOUT * held
    budget.tidy()
    census = Census(ids, numbering, spec.directed)
    batches = ranked.between(budget.keep(numbering.numbers.take(end_ranks)), spec.duplicates, census)
    unsorted = UnsortedRows(worker, budget, numbering.starts, degrees, both_ends=not spec.directed)
    del degrees
    layout, topology = yield from _build_topology(worker, numbering, unsorted, batches, census, spec)
    budget.require(BYTES_PER_VERTEX * layout.size, f"loading {spec.name}")
    memory = BudgetedMemory(topology, budget)
    memory.take_bytes_read()  # which no run has read
    memory.tidy()
    partition = Partition.of(worker, replace(placement, derived=True), ids, numbering, layout, topology, memory)
    return replace(partition, columns=vertex_columns)


def _degrees_of_own(numbering: Numbering, sketch: Sketch) -> Job[Degrees]:
    """Returns the degrees of the worker's own vertices by slot, from the shards by rank."""
    worker, first = numbering.ranks.worker, int(sketch.starts[numbering.ranks.worker.index])
    numbers = numbering.numbers.take(np.arange(first, first + len(sketch.degrees), dtype=np.int32))
    return (yield from sum_at_holders(worker, numbering.starts, numbers, sketch.degrees))


def _build_topology(
    worker: Worker,
    numbering: Numbering,
    unsorted: UnsortedRows,
    batches: Iterator[EdgeList],
    census: Census,
    spec: InputSpec,
) -> Job[tuple[Layout, Topology]]:
    survey = MirrorSurvey(numbering, spec.directed)
    yield from unsorted.fill(batches, survey.see)
    layout = yield from survey.layout()
    del survey
    out, columns = unsorted.sorted(layout, spec.duplicates, functools.partial(census.see_rows, layout))
    return layout, (yield from census.topology(worker, layout, out, columns, order_by=list(columns)))


def _require(budget: Budget, count: int, hashed: bool, arrays: list[pa.Array], name: str) -> int:
    """Raises unless the budget holds a load of `count` vertices and these arrays. Returns the bytes left over."""
    extra = 2 * sum(array.nbytes for array in arrays if not pa.types.is_integer(array.type))
    return budget.require(count * (BYTES_PER_VERTEX + _HASHED_BYTES * hashed) + extra, f"loading {name}")


def _note_type(samples: list[pa.Array], column: pa.Array) -> None:
    """Adds the column's first row to `samples`, unless one there has the same type and the same categories."""
    first = column.take(np.arange(min(1, len(column))))
    alike = (sample for sample in samples if (sample.type, len(sample)) == (first.type, len(first)))
    if not any(not is_ordered(first.type) or sample.dictionary.equals(first.dictionary) for sample in alike):
        samples.append(first)
