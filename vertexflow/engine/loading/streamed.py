"""Loads a graph within a memory budget. The edges are read from disk a few times, and are never all in memory."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from vertexflow.engine.directory.ids import Ids
from vertexflow.engine.directory.layout import Layout
from vertexflow.engine.loading.load import (
    Reading,
    agree_on_columns,
    find_ids,
    joined_like,
    mergeable_columns,
    place_columns,
)
from vertexflow.engine.loading.ranking import IdColumn
from vertexflow.engine.partition.budget import Budget, Shelf
from vertexflow.engine.partition.census import Census, sum_over_workers, tally
from vertexflow.engine.partition.edges import EdgeList, narrowed
from vertexflow.engine.partition.partition import Partition, Placement
from vertexflow.engine.partition.partitioning import lay_out
from vertexflow.engine.partition.spilling import build_rows_on_disk, regrouped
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


def load_within_budget(worker: Worker, share: Share, reading: Reading, placement: Placement) -> Job[Partition]:
    """Returns the worker's partition as `load` does, but with its arcs on disk.

    The first pass shelves the edges as they are read, and collects their ids. The second turns their ends into ranks
    and counts the degrees, from which the layout is made. The third sends them to their owners, who sort them into
    rows.
    """
    assert placement.memory is not None
    budget = Budget(placement.memory)
    budget.require(0, "any graph")
    raw, raw_batches, ends = Shelf(), [], (IdColumn(), IdColumn())
    samples: dict[str, list[pa.Array]] = {}
    for table in share.edges():
        columns = [
            narrowed(whole(c)) if name == "weight" else whole(c)
            for name, c in zip(table.column_names, table.columns, strict=True)
        ]
        raw_batches.append(
            raw.put([column.take(np.arange(len(column))) if column.offset else column for column in columns])
        )
        for name, column in zip(table.column_names[2:], columns[2:], strict=True):
            _note_type(samples.setdefault(name, []), column)
        for end, name in zip(ends, ("source", "target"), strict=True):
            end.append(table[name])
            _require(budget, end.compact(), bool(end.hashed_types), end.pieces, reading.name)
    del table, columns
    typed = yield from agree_on_columns(worker, samples, reading.name)
    budget.tidy()
    ids, ranks, vertex_columns = yield from find_ids(worker, share, reading, *ends)
    del ends, end
    budget.room = _require(budget, ids.count, ids.opaque, [*ids.sides, *vertex_columns.values()], reading.name) // 2
    rows = max(_LEAST_BATCH_ROWS, (budget.room + _SPARE_BYTES_WHILE_RANKING * ids.count) // _BYTES_PER_ROW)

    degrees, ranked, batches = np.zeros(ids.count, np.int32), Shelf(), []
    for sources, targets, *others in regrouped(map(raw.get, raw_batches), rows):
        columns = [joined_like(pieces, typed[name]) for name, pieces in zip(typed, others, strict=True)]
        sides = zip(reading.end_sides, (sources, targets), strict=True)
        tails, heads = (ids.find(joined_like(pieces, ids.sides[side]), side) for side, pieces in sides)
        tally(tails, degrees), tally(heads, degrees)
        batches.append(ranked.put(EdgeList(tails, heads, dict(zip(typed, columns, strict=True)))))
    del raw, sources, targets, others, columns, sides, tails, heads
    ids = Ids(
        [pa.array(budget.keep(s.to_numpy())) if pa.types.is_integer(s.type) else s for s in ids.sides], ids.labels
    )
    budget.tidy()

    degrees = yield from sum_over_workers(worker, degrees)
    layout = yield from lay_out(worker, placement, degrees, EdgeList(ranks[:0], ranks[:0], {}), ranks, vertex_columns)
    layout = Layout(layout.starts, budget.keep(layout.ranks), budget.keep(layout.slots))
    vertex_columns = yield from place_columns(worker, layout, ranks, vertex_columns)
    census, own = Census(ids, layout, reading.directed), layout.rows(worker.index)
    budget.room += _SPARE_BYTES_AFTER_LAYOUT * ids.count
    budget.tidy()

    def between_slots() -> Iterator[EdgeList]:
        for edges in map(ranked.get, batches):
            edges = EdgeList(
                layout.slots[edges.tails], layout.slots[edges.heads], mergeable_columns(edges, reading.duplicates)
            )
            census.see_edges(edges, list(edges.columns))
            yield edges

    degrees = degrees[layout.ranks[own.start : own.stop]]
    rest = degrees, not reading.directed, reading.duplicates, census.see_rows
    out, edge_columns = yield from build_rows_on_disk(worker, budget, layout, between_slots(), *rest)
    topology = yield from census.topology(
        worker, replace(placement, derived=True), out, edge_columns, list(edge_columns)
    )
    topology.budget, budget.bytes_read = budget, 0
    budget.tidy()
    return Partition(topology, vertex_columns)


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
