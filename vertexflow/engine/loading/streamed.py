"""Loads a graph within a memory budget. The edges are read from disk a few times, and are never all in memory."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from vertexflow.engine.arrays import Degrees
from vertexflow.engine.budget.blocks import BudgetedMemory
from vertexflow.engine.budget.budget import Budget
from vertexflow.engine.budget.rows import build_rows_on_disk, regrouped
from vertexflow.engine.budget.scratch import PickleFile
from vertexflow.engine.directory.ids import Ids
from vertexflow.engine.directory.layout import Layout
from vertexflow.engine.loading.load import (
    InputSpec,
    agree_on_columns,
    find_ids,
    joined_like,
    mergeable_columns,
    send_columns_to_owners,
)
from vertexflow.engine.loading.ranking import IdColumn
from vertexflow.engine.partition.census import Census, sum_over_workers, tally
from vertexflow.engine.partition.edges import Columns, Duplicates, EdgeList
from vertexflow.engine.partition.partition import Partition, Placement
from vertexflow.engine.partition.partitioning import lay_out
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
    """The second pass writes the edges again in even batches, with ranks for ends, and counts their degrees."""

    def __init__(self, as_read: _EdgesAsRead, ids: Ids, types: Columns, spec: InputSpec, batch_rows: int) -> None:
        self._file = PickleFile[EdgeList]()
        self._offsets: list[int] = []
        self.degrees: Degrees = np.zeros(ids.count, np.int32)  # by rank
        for sources, targets, *others in regrouped(as_read.tables(), batch_rows):
            columns = {name: joined_like(pieces, types[name]) for name, pieces in zip(types, others, strict=True)}
            sides = zip(spec.end_sides, (sources, targets), strict=True)
            tails, heads = (ids.find(joined_like(pieces, ids.sides[side]), side) for side, pieces in sides)
            tally(tails, self.degrees)
            tally(heads, self.degrees)
            self._offsets.append(self._file.put(EdgeList(tails, heads, columns)))

    def between_slots(self, layout: Layout, duplicates: Duplicates, census: Census) -> Iterator[EdgeList]:
        """Reads back the batches with slots for ends, and shows each to the census."""
        for edges in map(self._file.get, self._offsets):
            edges = EdgeList(layout.slots[edges.tails], layout.slots[edges.heads], mergeable_columns(edges, duplicates))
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
    ids, ranks, vertex_columns = yield from find_ids(worker, share, spec, *as_read.ends)
    del as_read.ends

    budget.room = _require(budget, ids.count, ids.opaque, [*ids.sides, *vertex_columns.values()], spec.name) // 2
    batch_rows = max(_LEAST_BATCH_ROWS, (budget.room + _SPARE_BYTES_WHILE_RANKING * ids.count) // _BYTES_PER_ROW)
    ranked = _RankedEdges(as_read, ids, types, spec, batch_rows)
    del as_read
    ids = _on_disk(ids, budget)
    budget.tidy()

    ranked.degrees = yield from sum_over_workers(worker, ranked.degrees)
    no_edges = EdgeList(ranks[:0], ranks[:0], {})
    layout = yield from lay_out(worker, placement, ranked.degrees, no_edges, ranks, vertex_columns)
    layout = Layout(layout.starts, budget.keep(layout.ranks), budget.keep(layout.slots))
    vertex_columns = yield from send_columns_to_owners(worker, layout, ranks, vertex_columns)
    budget.room += _SPARE_BYTES_AFTER_LAYOUT * ids.count
    budget.tidy()

    topology = yield from _build_topology(worker, budget, ids, layout, ranked, spec)
    memory = BudgetedMemory(topology, budget)
    memory.take_bytes_read()  # which no run has read
    memory.tidy()
    partition = Partition.of(worker, replace(placement, derived=True), ids, layout, topology, memory)
    return replace(partition, columns=vertex_columns)


def _build_topology(
    worker: Worker, budget: Budget, ids: Ids, layout: Layout, ranked: _RankedEdges, spec: InputSpec
) -> Job[Topology]:
    census, own = Census(ids, layout, spec.directed), layout.rows(worker.index)
    own_degrees = ranked.degrees[layout.ranks[own.start : own.stop]]
    del ranked.degrees
    out, columns = yield from build_rows_on_disk(
        worker,
        budget,
        layout,
        ranked.between_slots(layout, spec.duplicates, census),
        own_degrees,
        both_ends=not spec.directed,
        duplicates=spec.duplicates,
        inspect=census.see_rows,
    )
    return (yield from census.topology(worker, out, columns, order_by=list(columns)))


def _on_disk(ids: Ids, budget: Budget) -> Ids:
    """Returns the same ids, with those that are integers on disk."""
    sides = [pa.array(budget.keep(side.to_numpy())) if pa.types.is_integer(side.type) else side for side in ids.sides]
    return Ids(sides, ids.labels)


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
