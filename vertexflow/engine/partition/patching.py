"""Changes a few vertices or edges of a partition. It copies the old arrays, and sorts only what is new.

A worker's own vertices keep their slots, and new ones come after them. Each function returns a new partition in memory,
and leaves the old one as it was. Begin with `draft_of`.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vertexflow.engine.arrays import Indices, Ranks, Slots
from vertexflow.engine.directory.ids import Ids
from vertexflow.engine.directory.insertion import NOWHERE, Shift, add_from, spliced, spliced_column
from vertexflow.engine.directory.layout import Layout
from vertexflow.engine.directory.numbering import number_vertices
from vertexflow.engine.directory.searching import distinct, union
from vertexflow.engine.directory.sharded import holders_of
from vertexflow.engine.hidden_columns import PARALLEL_ORDER, without_hidden
from vertexflow.engine.partition.adjacency import VERTEX_WORK, Adjacency, expand_ranges
from vertexflow.engine.partition.census import Census, tally
from vertexflow.engine.partition.edges import Columns, Duplicates, EdgeList, join, send_to_owners, take, with_nulls
from vertexflow.engine.partition.parallel_edges import ParallelEdges
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.partitioning import starting_shares
from vertexflow.engine.partition.topology import Topology
from vertexflow.engine.pickled import whole
from vertexflow.engine.worker import Job, all_gather

_COPYING_BYTES = 32  # that a budget must have room for, for each arc and slot that a patch copies


class Drops(NamedTuple):
    """These are the positions of the arcs that are to go. Both ends of an edge must drop theirs."""

    out: Indices = NOWHERE
    into: Indices = NOWHERE


def draft_of(partition: Partition, will_drop: bool) -> Job[Partition]:
    """Returns the partition with a topology of its own, whose columns the caller may replace.

    It has in-arcs on all workers or on none. If there are peers, a drop needs them to tell which mirrors stay.
    """
    if will_drop and partition.worker.peers:
        yield from partition.build_in_arcs()
    old, has_in_arcs = partition.topology, (yield from partition.all_have_in_arcs())
    partition.memory.require(_COPYING_BYTES * (old.out.count + partition.size), "changing or mutating the edges")
    topology = replace(
        old,
        out_columns={name: whole(column) for name, column in old.out_columns.items()},
        into=old.into if has_in_arcs else None,
        in_columns={name: whole(column) for name, column in old.in_columns.items() if has_in_arcs},
        both=None,
    )
    return replace(partition, topology=topology)


# Vertices


def with_new_vertices(draft: Partition, ids: Ids, shift: Shift) -> Job[Partition]:
    """Returns the partition with these ids. `shift` maps its old ranks to theirs. New vertices have null columns."""
    worker, old, rows = draft.worker, draft.layout, draft.rows
    own_new = yield from _own_share(draft, shift.new_ranks)
    ranks = shift(old.ranks)
    numbering = yield from number_vertices(worker, np.concatenate([ranks[:rows], own_new]))
    at, zeros = np.full(len(own_new), rows), np.zeros(len(own_new), np.int32)
    moved = (numbering.starts - old.starts).astype(np.int32)[holders_of(old.starts, old.mirrors)]
    layout = Layout(numbering.starts, worker.index, old.mirrors + moved, spliced(ranks, at, own_new))

    def lengthened(arcs: Adjacency) -> Adjacency:
        offsets, neighbors = np.pad(arcs.offsets[: rows + 1], (0, len(own_new)), "edge"), arcs.neighbors
        if len(old.mirrors) and len(own_new):
            neighbors = neighbors + (neighbors >= rows) * np.int32(len(own_new))
        return Adjacency(offsets, neighbors, range(layout.own), flip=arcs.flip)

    topology = replace(draft.topology, out=lengthened(draft.topology.out))
    topology.into = lengthened(topology.into) if topology.into else None
    topology.out_degrees = spliced(topology.out_degrees, at, zeros)
    topology.in_degrees = spliced(topology.in_degrees, at, zeros) if topology.directed else topology.out_degrees
    ids = yield from ids.resharded(numbering.starts)
    partition = Partition.of(worker, draft.placement, ids, numbering, layout, topology)
    return replace(partition, columns=with_nulls(draft.columns, len(own_new)))


def _own_share(partition: Partition, new: Ranks) -> Job[Ranks]:
    """Deals new vertices out to the workers that have less than their share of the work, and returns this one's."""
    worker = partition.worker
    work = np.array((yield from all_gather(worker, VERTEX_WORK * partition.rows + partition.topology.out.count)))
    shares = yield from starting_shares(worker, partition.placement, 2 * partition.topology.num_edges)
    room = np.maximum(shares * (work.sum() + VERTEX_WORK * (len(new) + 1)) - work, 0)
    cuts = np.rint(len(new) * np.append(0, np.cumsum(room)) / room.sum()).astype(np.int64)
    return new[cuts[worker.index] : cuts[worker.index + 1]]


# Edges


def with_changed_edges(draft: Partition, dropped: Drops, added: EdgeList, duplicates: Duplicates) -> Job[Partition]:
    """Returns the partition without the dropped arcs, and with the edges between numbers that any worker adds.

    The added edges have the draft's columns, in its types, and are used up. `duplicates` applies among them alone. A
    new edge comes after the old ones that are just like it, and `PARALLEL_ORDER` may say in which order new ones come.
    """
    worker, old, order_by = draft.worker, draft.topology, list(without_hidden(draft.topology.out_columns))
    added = yield from send_to_owners(worker, draft.layout.starts, added, both_ends=True)
    layout, moved = _layout_after(draft, dropped, added)
    added.recode(layout.slots)
    forward = np.flatnonzero(added.tails < layout.own)
    backward = np.flatnonzero((added.heads < layout.own) & (old.directed | (added.heads != added.tails)))

    def patched(arcs: Adjacency, columns: Columns, origins: Indices, gone: Indices) -> tuple[Adjacency, Columns]:
        new = _in_order(added, origins, layout.ranks, "keep" if old.directed else duplicates, order_by)
        return _with_arcs(_Rows(arcs, columns, draft.layout.ranks, moved), new, gone, layout.ranks, order_by)

    origins = 2 * forward if old.directed else np.concatenate([2 * forward, 2 * backward + 1])
    sides = [(old.out, old.out_columns, origins, dropped.out)]
    if old.into:
        sides.append((old.into, old.in_columns, 2 * backward + 1, dropped.into))
    (out, columns), *in_arcs = worker.map(lambda side: patched(*side), sides)
    topology = yield from _topology_of(draft, layout, out, columns)
    if in_arcs:
        topology.into, topology.in_columns = in_arcs[0]
    partition = Partition.of(worker, draft.placement, draft.ids, draft.numbering, layout, topology)
    return replace(partition, columns=draft.columns)


def _layout_after(draft: Partition, dropped: Drops, added: EdgeList) -> tuple[Layout, Slots | None]:
    """Returns the layout that has the mirrors of the new edges and of those that stay, and what each old slot becomes.

    The second is None if the layout is the old one.
    """
    old, topology = draft.layout, draft.topology
    ends = distinct(np.concatenate([added.tails, added.heads]))
    new = ends[old.slots(ends) < 0]
    unused = NOWHERE
    if len(old.mirrors) and (len(dropped.out) or len(dropped.into)):
        uses = np.zeros(old.size, np.int32)
        for arcs, positions in zip((topology.out, topology.into), dropped, strict=True):
            if arcs:
                tally(arcs.neighbors, uses)
                np.subtract.at(uses, arcs.neighbors[positions], 1)
        uses[old.slots(ends[old.slots(ends) >= 0])] = 1
        unused = np.flatnonzero(uses[old.own :] == 0)
    if not (len(new) or len(unused)):
        return old, None
    at = np.searchsorted(old.mirrors, new)
    ranks = spliced(old.ranks, old.own + at, draft.numbering.ranks.take(new), old.own + unused)
    layout = Layout(old.starts, old.index, spliced(old.mirrors, at, new, unused), ranks)
    return layout, np.concatenate([np.arange(old.own, dtype=np.int32), layout.slots(old.mirrors)])


def _in_order(edges: EdgeList, origins: Indices, ranks: Ranks, duplicates: Duplicates, order_by: list[str]) -> EdgeList:
    """Returns some arcs in the order of rows. Each origin is twice an edge's index, plus 1 for an arc against it."""
    is_against = (origins & 1).astype(bool)
    tails, heads = edges.tails[origins >> 1], edges.heads[origins >> 1]
    rows, neighbors = np.where(is_against, heads, tails), np.where(is_against, tails, heads)
    pairs = rows.astype(np.int64) << 32 | ranks[neighbors]
    order = np.argsort(pairs, kind="stable")
    pairs, origins = pairs[order], origins[order]
    if not (pairs[1:] == pairs[:-1]).any():
        return EdgeList(rows[order], neighbors[order], take(edges.columns, origins >> 1))
    keys = [*order_by, PARALLEL_ORDER] if PARALLEL_ORDER in edges.columns else order_by
    kept, columns = ParallelEdges(edges.columns, duplicates, keys).resolve(pairs, origins)
    return EdgeList(rows[order[kept]], neighbors[order[kept]], columns)


class _Rows(NamedTuple):
    """These are the arcs of one direction, before they change."""

    arcs: Adjacency
    columns: Columns
    ranks: Ranks  # by old slot
    moved: Slots | None  # the new slot of each


def _with_arcs(
    old: _Rows, new: EdgeList, dropped: Indices, ranks: Ranks, order_by: list[str]
) -> tuple[Adjacency, Columns]:
    """Splices new arcs, which are in order, into the rows. Old ones that are parallel to them are sorted in again."""
    arcs = old.arcs
    neighbors = arcs.neighbors if old.moved is None else old.moved.take(arcs.neighbors)
    new.columns = {name: new.columns[name] for name in old.columns}
    at, counts = arcs.runs_to(old.ranks, new.tails, ranks[new.heads])
    if order_by and counts.any():
        firsts, which = np.unique(at[counts > 0], return_index=True)
        _, parallel = expand_ranges(firsts, counts[counts > 0][which])
        parallel = parallel[np.isin(parallel, dropped, invert=True)]
        new = join([EdgeList(arcs.rows_at(parallel), neighbors[parallel], take(old.columns, parallel)), new])
        new = _in_order(new, 2 * np.arange(len(new.tails)), ranks, "keep", order_by)
        dropped = union(dropped, parallel)
        at, counts = arcs.runs_to(old.ranks, new.tails, ranks[new.heads])
    at += counts
    rows = np.concatenate([new.tails, arcs.rows_at(dropped)])
    order, offsets = np.argsort(rows), arcs.offsets.copy()
    add_from(offsets, rows[order] + 1, np.where(order < len(new.tails), 1, -1))
    columns = {name: spliced_column(column, at, new.columns[name], dropped) for name, column in old.columns.items()}
    return Adjacency(offsets, spliced(neighbors, at, new.heads, dropped), arcs.rows, flip=arcs.flip), columns


def _topology_of(draft: Partition, layout: Layout, out: Adjacency, columns: Columns) -> Job[Topology]:
    """Counts the new rows, and checks their weights."""
    census, names = Census(draft.ids, draft.numbering, draft.topology.directed), list(without_hidden(columns))
    weights = columns.get("weight", pa.nulls(0, pa.int64()))
    is_missing = weights.is_null(nan_is_null=True)
    faulty = np.array([is_missing.index(True).as_py()]) if is_missing.true_count else NOWHERE
    tails, heads = layout.numbers(out.rows_at(faulty)), layout.numbers(out.neighbors[faulty])
    census.see_edges(EdgeList(tails, heads, take(columns, faulty)), names)
    census.see_rows(layout, out, columns)
    return (yield from census.topology(draft.worker, layout, out, columns, names))
