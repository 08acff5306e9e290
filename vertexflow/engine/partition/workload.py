"""Estimates how much work each vertex brings to its worker, and how much traffic a number of workers would make."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.arrays import Degrees, Integers, Offsets, Slots
from vertexflow.engine.directory.layout import degree_order_keys
from vertexflow.engine.partition.adjacency import VERTEX_WORK
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.partitioning import place_vertices
from vertexflow.engine.worker import Worker
from vertexflow.model.partitioner import Outline

_SAMPLED_ARCS = 20_000  # which tell the share that a partitioner cuts to within a percent
_SAMPLED_NEIGHBORS = 8  # of each row. They tell enough, as only sums over many rows matter.


class Profile(NamedTuple):
    """This sums up one worker's part of a graph, for the estimates of a run's cost."""

    arcs: int
    bytes: int
    records: list[float]  # that a dense broadcast would send, for each of the numbers of workers asked about


def work_by_row(partition: Partition) -> Integers:
    """Returns the work of each own vertex, in arcs.

    Where hubs are buffered, both arcs of an edge are folded at its end of lower degree.
    """
    topology = partition.topology
    arcs = 2 * _held_edges(partition) if partition.plans.buffers_hubs else topology.degrees[partition.own]
    return (arcs // 2 if topology.directed else arcs) + VERTEX_WORK


def profile(worker: Worker, key: int, counts: Sequence[int]) -> Profile:
    """Returns the profile of the worker's part of a graph, with the traffic for each of these numbers of workers."""
    partition: Partition = worker.held[key]
    # A vertex has a mirror wherever one of its neighbours of lower degree lives.
    vertices_with = np.bincount(partition.topology.degrees[partition.own] - _held_edges(partition))
    lower_neighbors = np.flatnonzero(vertices_with)
    records_per_mirror = 1 if partition.topology.directed else 2

    def records(workers: int) -> float:
        peers = workers - 1
        chance_of_mirror = 1 - (1 - _cut_share(partition, workers) / peers) ** lower_neighbors  # on a given peer
        return records_per_mirror * peers * float(vertices_with[lower_neighbors] @ chance_of_mirror)

    traffic = [records(count) if count > 1 else 0.0 for count in counts]
    return Profile(partition.topology.out.count, partition.nbytes, traffic)


def _held_edges(partition: Partition) -> Degrees:
    """Estimates, for each own vertex, how many of its neighbours have a higher degree."""
    topology = partition.topology
    if partition.memory.on_disk:  # a guess, which leaves the arcs there
        return topology.degrees[partition.own] // 2
    keys, held = degree_order_keys(topology.degrees), np.zeros(len(partition.rows), np.int64)
    for arcs in filter(None, (topology.out, topology.into)):
        _count_higher(arcs.offsets, arcs.neighbors, partition.rows.start, keys, held)
    return held


@Kernel
@engine_code
def _count_higher(offsets: Offsets, neighbors: Slots, first: int, keys: Integers, counts: Degrees) -> None:
    for row in range(first, first + len(counts)):
        start, degree = offsets[row], offsets[row + 1] - offsets[row]
        samples, higher = min(degree, _SAMPLED_NEIGHBORS), 0
        for sample in range(samples):
            higher += keys[row] < keys[neighbors[start + sample * degree // samples]]
        counts[row - first] += (higher * degree + samples // 2) // max(samples, 1)


def _cut_share(partition: Partition, parts: int) -> float:
    """Estimates the share of the own arcs that would be cut. A partitioner that is slow to ask counts as random."""
    partitioner, out, layout = partition.placement.partitioner, partition.topology.out, partition.layout
    if partitioner.needs_edges or partitioner.columns or partition.memory.on_disk or not out.count:
        return 1 - 1 / parts
    homes = place_vertices(partitioner, Outline(partition.topology.degrees[layout.slots], np.full(parts, 1 / parts)))
    positions = np.linspace(0, out.count - 1, _SAMPLED_ARCS).astype(np.int64)
    tails, heads = out.rows_at(positions), out.neighbors[positions]
    return float(np.mean(homes[layout.ranks[tails]] != homes[layout.ranks[heads]]))
