"""Compares partitioners: works out on one worker how each would split a graph, without moving the graph."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel, working_clock
from vertexflow.engine.arrays import Degrees, Flags, Integers, Ranks
from vertexflow.engine.partition import partitioning
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.topology import degree_order_keys
from vertexflow.engine.worker import Job, Worker, gather
from vertexflow.model.partitioner import Outline, Partitioner

# These bits say what a vertex's mirror in a part does.
_SENDS = 1
_RECEIVES = 2


class Quality(NamedTuple):
    """Says how well one partitioner splits a graph."""

    cuts: str  # "edges" or "vertices"
    edge_cut: float  # the share of the edges whose ends have different owners
    replication: float  # the mean number of parts that hold a vertex, as its owner or as a mirror
    balance: float  # the load of the fullest part, over the mean load
    records: int  # how many values cross between parts in a superstep in which every vertex broadcasts
    seconds: float  # that the partitioner took


def judge_partitioners(worker: Worker, key: int, partitioners: Sequence[Partitioner], parts: int) -> Job[list[Quality]]:
    """Returns the quality of each partitioner's split into `parts` on the first worker, and nothing on the others."""
    partition: Partition = worker.held[key]
    ranks = partition.layout.ranks
    for partitioner in partitioners:
        partitioning.check_columns(partitioner, partition.columns)
    edges, _ = partition.own_edges()
    ends = yield from partitioning.gather_edges(worker, ranks[edges.tails], ranks[edges.heads])
    wanted = {name: partition.columns[name] for partitioner in partitioners for name in partitioner.columns}
    own = ranks[partition.own]
    columns = yield from partitioning.gather_columns(worker, partition.ids.count, own, wanted)
    arcs_by_number = yield from gather(worker, partition.topology.degrees[partition.own])
    if worker.index:
        return []
    degrees = sum(np.bincount(end, minlength=partition.ids.count) for end in ends)
    outline = Outline(np.asarray(degrees, np.int32), np.full(parts, 1 / parts), columns)
    arcs = np.concatenate(arcs_by_number)[partition.numbering.numbers.whole()]
    return [_judge(partitioner, outline, ends, arcs, partition.topology.directed) for partitioner in partitioners]


def _judge(
    partitioner: Partitioner, outline: Outline, ends: tuple[Ranks, Ranks], arcs: Degrees, directed: bool
) -> Quality:
    """Runs one partitioner and measures its split. `ends` has the sources and the targets. `arcs` is by rank."""
    sources, targets = ends
    began = working_clock()
    outline = replace(outline, edges=ends if partitioner.needs_edges else None)
    owners = partitioning.place_vertices(partitioner, outline)
    if partitioner.cuts_vertices:
        edge_parts = partitioning.place_edges(partitioner, outline, owners, sources, targets)
        seconds = working_clock() - began
        loads = np.bincount(edge_parts, minlength=1)
    else:
        seconds = working_clock() - began
        loads = np.bincount(owners, outline.degrees, minlength=1)
        keys = degree_order_keys(arcs, np.arange(len(arcs), dtype=np.int32))
        edge_parts = owners[np.where(keys[sources] < keys[targets], sources, targets)]
    roles = np.zeros((outline.num_vertices, outline.parts), np.uint8)
    cut = _mark_mirrors(sources, targets, owners, edge_parts, roles)
    mirrors = int(np.count_nonzero(roles))
    return Quality(
        cuts="vertices" if partitioner.cuts_vertices else "edges",
        edge_cut=cut / max(1, len(sources)),
        replication=1 + mirrors / max(1, outline.num_vertices),
        balance=float(loads.max() * outline.parts / loads.sum()) if loads.any() else 1.0,
        records=mirrors + int(np.count_nonzero(roles == (_SENDS | _RECEIVES))) if directed else 2 * mirrors,
        seconds=seconds,
    )


@Kernel
@engine_code
def _mark_mirrors(sources: Ranks, targets: Ranks, owners: Integers, edge_parts: Integers, roles: Flags) -> int:
    """Sets `roles[rank, part]` for each mirror that the edges' parts call for. Returns the number of edges cut."""
    cut = 0
    for edge in range(len(edge_parts)):
        source, target, part = sources[edge], targets[edge], edge_parts[edge]
        # These multiply, since a branch would be hard to predict.
        roles[source, part] |= _SENDS * (owners[source] != part)
        roles[target, part] |= _RECEIVES * (owners[target] != part)
        cut += owners[source] != owners[target]
    return cut
