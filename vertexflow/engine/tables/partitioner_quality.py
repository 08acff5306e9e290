"""Compares partitioners: works out on one worker how each would split a graph, without moving the graph."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel, working_clock
from vertexflow.engine.arrays import Degrees, Flags, Integers, Mask, Ranks
from vertexflow.engine.partition import partitioning
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.topology import degree_order_keys
from vertexflow.engine.partition.workload import buffering_pays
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
        roles = in_use = _roles(ends, owners, outline.parts, edge_parts, None if directed else edge_parts)
    else:
        seconds = working_clock() - began
        loads = np.bincount(owners, outline.degrees, minlength=1)
        roles, in_use = _roles_on_edge_cut(ends, owners, outline.parts, arcs, directed)
    return Quality(
        cuts="vertices" if partitioner.cuts_vertices else "edges",
        edge_cut=int(np.count_nonzero(owners[sources] != owners[targets])) / max(1, len(sources)),
        replication=1 + int(np.count_nonzero(roles)) / max(1, outline.num_vertices),
        balance=float(loads.max() * outline.parts / loads.sum()) if loads.any() else 1.0,
        records=int(np.count_nonzero(in_use & _SENDS) + np.count_nonzero(in_use & _RECEIVES)),
        seconds=seconds,
    )


def _roles_on_edge_cut(
    ends: tuple[Ranks, Ranks], owners: Integers, parts: int, arcs: Degrees, directed: bool
) -> tuple[Flags, Flags]:
    """Returns the roles with each edge at its end of lower degree, and then those that a run would use.

    In a run, each pair of parts chooses between the first way and folding at the receivers, as in messages/plan.py.
    """
    sources, targets = ends
    keys = degree_order_keys(arcs, np.arange(len(arcs), dtype=np.int32))
    from_parts, to_parts = owners[sources], owners[targets]
    lower_parts = np.where(keys[sources] < keys[targets], from_parts, to_parts)

    def roles_if(buffered: Mask | bool) -> Flags:
        back = None if directed else np.where(buffered, lower_parts, from_parts)
        return _roles(ends, owners, parts, np.where(buffered, lower_parts, to_parts), back)

    by_degree = roles_if(True)
    records = [_records_by_pair(roles, owners) for roles in (by_degree, roles_if(False))]
    pays = buffering_pays(*(counts if directed else counts + counts.T for counts in records))
    return by_degree, roles_if(pays[from_parts, to_parts])


def _roles(ends: tuple[Ranks, Ranks], owners: Integers, parts: int, forth: Integers, back: Integers | None) -> Flags:
    """Returns the roles by rank and part. `forth` says who folds each edge, and `back` who folds its reverse."""
    roles = np.zeros((len(owners), parts), np.uint8)
    _mark_mirrors(ends[0], ends[1], owners, forth, roles)
    if back is not None:
        _mark_mirrors(ends[1], ends[0], owners, back, roles)
    return roles


def _records_by_pair(roles: Flags, owners: Integers) -> Integers:
    """Returns how many records each part sends to each other."""
    parts = roles.shape[1]
    records = np.zeros((parts, parts), np.int64)
    for part, own in enumerate(roles.T):
        records[:, part] += np.bincount(owners[own & _SENDS > 0], minlength=parts)
        records[part] += np.bincount(owners[own & _RECEIVES > 0], minlength=parts)
    return records


@Kernel
@engine_code
def _mark_mirrors(senders: Ranks, receivers: Ranks, owners: Integers, arc_parts: Integers, roles: Flags) -> None:
    """Sets `roles[rank, part]` for each mirror that the arcs' parts call for."""
    for arc in range(len(arc_parts)):
        sender, receiver, part = senders[arc], receivers[arc], arc_parts[arc]
        # These multiply, since a branch would be hard to predict.
        roles[sender, part] |= _SENDS * (owners[sender] != part)
        roles[receiver, part] |= _RECEIVES * (owners[receiver] != part)
