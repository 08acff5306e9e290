"""Moves work from slower workers to faster ones during a run.

Vertices keep their numbers, and only the boundaries between the workers shift. The run stops with a snapshot, and a new
one takes it up on a copy of the graph with the new boundaries. runtime/balancer.py decides when.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vertexflow.engine.arrays import Degrees, Offsets, Ranks, VertexNumbers
from vertexflow.engine.columns.by_kind import column_of
from vertexflow.engine.columns.column import Column
from vertexflow.engine.directory.numbering import number_vertices
from vertexflow.engine.directory.sharded import joined, resharded
from vertexflow.engine.hidden_columns import without_hidden
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.census import adopt_rows
from vertexflow.engine.partition.edges import Columns, concatenate
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.partitioning import capped_shares, memory_limits
from vertexflow.engine.partition.workload import work_by_row
from vertexflow.engine.results import ResultPart
from vertexflow.engine.run.context import RunContext
from vertexflow.engine.worker import Job, all_gather, exchange


class _Arcs(NamedTuple):
    """These are the arcs of a range of rows."""

    neighbors: VertexNumbers
    columns: Columns


class _Payload(NamedTuple):
    """A worker sends this to the new owner of some of its rows."""

    ranks: Ranks
    out_degrees: Degrees
    in_degrees: Degrees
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
    work = np.cumsum(work_by_row(partition), dtype=np.int64)
    totals = np.array((yield from all_gather(worker, int(work[-1]) if len(work) else 0)))
    limits = yield from memory_limits(worker, 2 * partition.topology.num_edges)
    shares = capped_shares(np.maximum(totals, 1) / np.asarray(busy), limits)
    own_before = np.searchsorted(work + totals[: worker.index].sum(), np.cumsum(shares)[:-1] * totals.sum())
    inner = np.sum((yield from all_gather(worker, own_before)), axis=0)
    copy = yield from _copy_to(partition, np.concatenate([[0], inner, [partition.ids.count]]))
    return copy, float(shares[worker.index])


def _copy_to(partition: Partition, starts: Offsets) -> Job[Partition]:
    """Returns this worker's part of a copy of the graph in which each worker's numbers begin at `starts`."""
    worker, old = partition.worker, partition.topology
    into = old.into if (yield from partition.all_have_in_arcs()) else None
    payloads: list[_Payload | None] = [None] * worker.count
    bounds = np.clip(starts - partition.layout.first, 0, partition.rows).tolist()
    for peer, rows in enumerate(itertools.starmap(slice, itertools.pairwise(bounds))):
        leaves = peer != worker.index
        if rows.start < rows.stop or not leaves:
            payloads[peer] = _Payload(
                ranks=partition.layout.ranks[rows],
                out_degrees=old.out_degrees[rows],
                in_degrees=old.in_degrees[rows],
                vertex_columns=_rows_of(partition.columns, rows, leaves),
                out=_arcs_of(partition, old.out, old.out_columns, rows, leaves),
                into=_arcs_of(partition, into, old.in_columns, rows, leaves) if into else None,
            )
    # All goes in one round, so that nobody waits while another joins what it got.
    received = list(filter(None, (yield from exchange(payloads))))
    del payloads
    ranks, out_degrees, in_degrees = (np.concatenate([payload[index] for payload in received]) for index in range(3))
    out, out_columns = _joined([payload.out for payload in received], old.out, out_degrees)
    new = replace(
        old,
        out=out,
        out_columns=out_columns,
        out_degrees=out_degrees,
        in_degrees=in_degrees,
        into=None,
        in_columns={},
        both=None,
    )
    if into:
        new.into, new.in_columns = _joined([payload.into for payload in received if payload.into], into, in_degrees)
    columns = concatenate([payload.vertex_columns for payload in received])
    del received
    numbering = yield from number_vertices(worker, ranks)
    return replace((yield from adopt_rows(partition.ids, numbering, partition.placement, new)), columns=columns)


def _rows_of(columns: Columns, rows: slice, leaves: bool) -> Columns:
    """Returns some rows. Those that leave are copied, as a pickled slice would take along all that it points into."""
    return {name: pa.concat_arrays([column[rows]]) if leaves else column[rows] for name, column in columns.items()}


def _arcs_of(partition: Partition, arcs: Adjacency, columns: Columns, rows: slice, leaves: bool) -> _Arcs:
    positions = slice(int(arcs.offsets[rows.start]), int(arcs.offsets[rows.stop]))
    return _Arcs(partition.layout.numbers(arcs.neighbors[positions]), _rows_of(columns, positions, leaves))


def _joined(parts: Sequence[_Arcs], old: Adjacency, degrees: Degrees) -> tuple[Adjacency, Columns]:
    offsets, neighbors = np.append(0, np.cumsum(degrees, dtype=np.int64)), joined([part.neighbors for part in parts])
    arcs = Adjacency(offsets, neighbors, range(len(degrees)), flip=old.flip)
    return arcs, concatenate([part.columns for part in parts])


def moved_back(result: ResultPart, original: Partition) -> Job[ResultPart]:
    """Returns the result on the graph's own layout, so that the copy can go. A mutated graph keeps its copy."""
    if result.gone is not None:
        return result
    moved, fields = result.partition, {}
    for name, column in result.fields.items():
        assert isinstance(column, Column)
        values = yield from resharded(column.take(moved.own), moved.layout.first, original.layout.starts)
        fields[name] = column_of(column.kind, values, column.codec, column.label)
    return replace(result, partition=replace(original, columns=without_hidden(original.columns)), fields=fields)
