"""Estimates how much work each vertex brings to its worker, and how much traffic a number of workers would make."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.arrays import Degrees, Integers, Mask, Offsets, Slots
from vertexflow.engine.directory.searching import factorized
from vertexflow.engine.directory.sharded import fetch, joined, sum_at_holders
from vertexflow.engine.partition.adjacency import VERTEX_WORK
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.partitioning import Sketch, choose_parts
from vertexflow.engine.partition.topology import degree_order_keys
from vertexflow.engine.worker import Job, Worker, all_gather

_SAMPLED_ARCS = 20_000  # which tell the share that a partitioner cuts to within a percent
_SAMPLED_NEIGHBORS = 8  # of each row. They tell enough, as only sums over many rows matter.
_BUFFERED_RECORDS = 7 / 8  # buffering must send less than this share of the records, as it takes a second fold


class Profile(NamedTuple):
    """This sums up one worker's part of a graph, for the estimates of a run's cost."""

    arcs: int
    bytes: int
    slots: int
    # These have an item for each of the numbers of workers asked about.
    records: list[float]  # that a dense broadcast would send
    mirrors: list[float]  # that the own vertices would have on all other workers


def buffering_pays(buffered: ArrayLike, unbuffered: ArrayLike) -> Mask:
    """Tells whether to fold arcs at their ends of lower degree, from the records sent that way and by late folds."""
    return np.asarray(np.less(buffered, np.multiply(_BUFFERED_RECORDS, unbuffered)))


def work_by_row(partition: Partition) -> Integers:
    """Returns the work of each own vertex, in arcs.

    Where hubs are buffered, both arcs of an edge are folded at its end of lower degree.
    """
    topology = partition.topology
    arcs = 2 * _held_edges(partition) if partition.plans.buffers_hubs else topology.degrees[partition.own]
    return (arcs // 2 if topology.directed else arcs) + VERTEX_WORK


def profile(worker: Worker, key: int, counts: Sequence[int]) -> Job[Profile]:
    """Returns the profile of the worker's part of a graph, with forecasts for each of these numbers of workers."""
    partition: Partition = worker.held[key]
    topology, degrees = partition.topology, partition.topology.degrees[partition.own]
    lower_neighbors = degrees - _held_edges(partition)
    records_per_mirror = 1 if topology.directed else 2
    records, mirrors = [], []
    for count in counts:
        cut = (yield from _cut_share(partition, count)) if count > 1 else 0.0
        # A vertex has a mirror wherever a neighbour lives, but buffering sends its value only to those of lower degree.
        buffered = records_per_mirror * _peers_reached(lower_neighbors, cut, count - 1)
        unbuffered = _peers_reached(topology.out_degrees[partition.own], cut, count - 1)
        records.append(buffered if buffering_pays(buffered, unbuffered) else unbuffered)
        mirrors.append(_peers_reached(degrees, cut, count - 1))
    return Profile(topology.out.count, partition.nbytes, partition.size, records, mirrors)


def _peers_reached(neighbors: Degrees, cut: float, peers: int) -> float:
    """Estimates how many peers own a neighbour of a vertex, summed over vertices with these numbers of neighbours.

    `cut` is the share of all neighbours that peers own.
    """
    if not cut:
        return 0.0
    vertices_with = np.bincount(neighbors)
    counts = np.flatnonzero(vertices_with)
    return peers * float(vertices_with[counts] @ (1 - (1 - cut / peers) ** counts))


def _held_edges(partition: Partition) -> Degrees:
    """Estimates, for each own vertex, how many of its neighbours have a higher degree."""
    topology = partition.topology
    if partition.memory.on_disk:  # a guess, which leaves the arcs there
        return topology.degrees[partition.own] // 2
    keys, held = degree_order_keys(topology.degrees, partition.layout.ranks), np.zeros(partition.rows, np.int64)
    for arcs in filter(None, (topology.out, topology.into)):
        _count_higher(arcs.offsets, arcs.neighbors, keys, held)
    return held


@Kernel
@engine_code
def _count_higher(offsets: Offsets, neighbors: Slots, keys: Integers, counts: Degrees) -> None:
    for row in range(len(counts)):
        start, degree = offsets[row], offsets[row + 1] - offsets[row]
        samples, higher = min(degree, _SAMPLED_NEIGHBORS), 0
        for sample in range(samples):
            higher += keys[row] < keys[neighbors[start + sample * degree // samples]]
        counts[row] += (higher * degree + samples // 2) // max(samples, 1)


def _cut_share(partition: Partition, parts: int) -> Job[float]:
    """Estimates the share of the own arcs that would be cut. A partitioner that is slow to ask counts as random."""
    worker, partitioner, out = partition.worker, partition.placement.partitioner, partition.topology.out
    if partitioner.needs_edges or partitioner.columns or partition.memory.on_disk:
        return 1 - 1 / parts
    starts, ranks = partition.numbering.starts, partition.layout.ranks
    degrees = yield from sum_at_holders(worker, starts, ranks[partition.own], partition.topology.degrees[partition.own])
    sums = yield from all_gather(worker, int(degrees.sum(dtype=np.int64)))
    homes = yield from choose_parts(worker, partitioner, Sketch(starts, degrees), np.full(parts, 1 / parts), sums)
    positions = np.linspace(0, out.count - 1, _SAMPLED_ARCS if out.count else 0).astype(np.int64)
    ends, indices = factorized(ranks[np.concatenate([out.rows_at(positions), out.neighbors[positions]])])
    of_tails, of_heads = joined([homes[:0], *(yield from fetch(starts, ends, homes.take))])[indices].reshape(2, -1)
    return float(np.mean(of_tails != of_heads)) if out.count else 1 - 1 / parts
