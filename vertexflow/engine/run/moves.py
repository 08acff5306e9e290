"""Moves work from slower workers to faster ones during a run.

Slots keep their numbers, and only the boundaries between the workers shift. The run stops with a snapshot, and a new
one takes it up on a copy of the graph with the new boundaries. runtime/balancer.py decides when.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vertexflow.engine.arrays import Degrees, Slots
from vertexflow.engine.columns.column import Column
from vertexflow.engine.directory.layout import Layout
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.edges import Columns, concatenate
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.partitioning import capped_shares, memory_limits
from vertexflow.engine.partition.workload import work_by_row
from vertexflow.engine.results import ResultPart
from vertexflow.engine.run.context import RunContext
from vertexflow.engine.worker import Job, all_gather, exchange


class _Arcs(NamedTuple):
    """These are the arcs of a range of rows."""

    neighbors: Slots
    columns: Columns


class _Payload(NamedTuple):
    """A worker sends this to the new owner of some of its rows."""

    vertex_columns: Columns
    out: _Arcs
    into: _Arcs | None


def can_move(partition: Partition, context: RunContext, resumes: bool) -> bool:
    """Tells whether work may move during a run."""
    spec, schema, placement = context.spec, context.schema, partition.placement
    sees_partitions = schema.model == "bsp" or spec.mode == "async"
    layout_was_chosen = bool(placement.capacities) or placement.partitioner.cuts_vertices
    # A move copies the edges as they were loaded, in memory. A checkpoint may hold a mutated graph.
    edges_may_differ = bool(schema.edge_fields) or (resumes and context.usage.mutates)
    is_wanted = spec.adaptive and bool(partition.worker.peers)
    return is_wanted and not (sees_partitions or layout_was_chosen or edges_may_differ or placement.memory)


def rebalanced(partition: Partition, busy: Sequence[float]) -> Job[tuple[Partition, float]]:
    """Returns a copy that gives each worker work in proportion to its speed, and this worker's share of the work.

    `busy` has the seconds that each worker has been taking for a superstep.
    """
    worker = partition.worker
    works = yield from all_gather(worker, work_by_row(partition).astype(np.int32))
    speeds = np.array([max(1, work.sum()) for work in works]) / np.asarray(busy)
    shares = capped_shares(speeds, (yield from memory_limits(worker, 2 * partition.topology.num_edges)))
    total = np.cumsum(np.concatenate(works), dtype=np.int64)
    starts = np.concatenate([[0], np.searchsorted(total, np.cumsum(shares)[:-1] * total[-1]), [partition.size]])
    copy = yield from _copy_to(partition, replace(partition.layout, starts=starts))
    return copy, float(shares[worker.index])


def _copy_to(partition: Partition, layout: Layout) -> Job[Partition]:
    worker, old = partition.worker, partition.topology
    # An interrupted run may have left only some of the workers with their in-arcs.
    into = old.into if all((yield from all_gather(worker, old.into is not None))) else None
    payloads = []
    for peer, rows in enumerate(_overlaps(partition.rows, layout)):
        leaves = peer != worker.index
        own_rows = slice(rows.start - partition.rows.start, rows.stop - partition.rows.start)
        out_arcs = _arcs_of(old.out, old.out_columns, rows, leaves)
        in_arcs = _arcs_of(into, old.in_columns, rows, leaves) if into else None
        payloads.append(_Payload(_rows_of(partition.columns, own_rows, leaves), out_arcs, in_arcs))
    received = yield from exchange(payloads)  # all in one round, so that nobody waits while another joins what it got

    new_rows = layout.rows(worker.index)
    out, out_columns = _joined([payload.out for payload in received], old.out, new_rows, old.out_degrees)
    new = replace(old, out=out, out_columns=out_columns, into=None, in_columns={}, both=None)
    if into:
        parts = [payload.into for payload in received if payload.into]
        new.into, new.in_columns = _joined(parts, into, new_rows, old.in_degrees)
    columns = concatenate([payload.vertex_columns for payload in received])
    copy = Partition.of(worker, partition.placement, partition.ids, layout, new)
    return replace(copy, pool=partition.pool, columns=columns)


def _overlaps(rows: range, layout: Layout) -> list[slice]:
    """Returns, for each worker, those of the rows that it owns in the layout."""
    bounds = np.clip(layout.starts, rows.start, rows.stop).tolist()
    return [slice(first, stop) for first, stop in itertools.pairwise(bounds)]


def _rows_of(columns: Columns, rows: slice, leaves: bool) -> Columns:
    """Returns some rows. Those that leave are copied, as a pickled slice would take along all that it points into."""
    return {name: pa.concat_arrays([column[rows]]) if leaves else column[rows] for name, column in columns.items()}


def _arcs_of(arcs: Adjacency, columns: Columns, rows: slice, leaves: bool) -> _Arcs:
    positions = slice(int(arcs.offsets[rows.start]), int(arcs.offsets[rows.stop]))
    return _Arcs(arcs.neighbors[positions], _rows_of(columns, positions, leaves))


def _joined(parts: Sequence[_Arcs], old: Adjacency, rows: range, degrees: Degrees) -> tuple[Adjacency, Columns]:
    pieces = [part.neighbors for part in parts if len(part.neighbors)]
    neighbors = pieces[0] if len(pieces) == 1 else np.concatenate([old.neighbors[:0], *pieces])
    offsets = np.zeros_like(old.offsets)
    np.cumsum(degrees[rows.start : rows.stop], out=offsets[rows.start + 1 : rows.stop + 1])
    return Adjacency(offsets, neighbors, rows, flip=old.flip), concatenate([part.columns for part in parts])


def moved_back(result: ResultPart, original: Partition) -> Job[ResultPart]:
    """Returns the result on the graph's own layout, so that the copy can go. That of a mutated graph has to stay."""
    if result.gone is not None:
        return result
    columns = [column for column in result.fields.values() if isinstance(column, Column)]
    overlaps = _overlaps(result.partition.rows, original.layout)
    payloads = [(rows, [column.take(rows) for column in columns]) for rows in overlaps]
    for rows, arrays in (yield from exchange(payloads)):
        for column, values in zip(columns, arrays, strict=True):
            column.put(np.arange(rows.start, rows.stop), values)
    return replace(result, partition=original)
