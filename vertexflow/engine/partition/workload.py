"""How much work each vertex brings to its worker, and how much traffic a number of workers would make."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.directory.layout import holding_keys
from vertexflow.engine.partition.partition import Partition, Topology
from vertexflow.engine.partition.partitioning import place_vertices
from vertexflow.engine.worker import Worker
from vertexflow.model.partitioner import Outline

VERTEX_WORK = 8  # in arcs
_SAMPLED_ARCS = 20_000


class Profile(NamedTuple):
    """One worker's part."""

    arcs: int
    bytes: int
    records: list[float]  # of a dense broadcast, for each of the numbers of workers asked about


def work_by_row(topology: Topology) -> NDArray[Any]:
    """In arcs. Where hubs are buffered, both arcs of an edge are folded at its end of lower degree."""
    buffered = any("lower" in key for key in topology.plans if isinstance(key, tuple))
    arcs = 2 * _held_edges(topology) if buffered else topology.degrees[topology.rows.start : topology.rows.stop]
    return np.asarray(arcs // (1 + topology.directed) + VERTEX_WORK)


def _held_edges(topology: Topology) -> NDArray[Any]:
    if topology.budget:  # a guess, which leaves the arcs on disk
        return np.asarray(topology.degrees[topology.rows.start : topology.rows.stop] // 2)
    keys, held = holding_keys(topology.degrees), np.zeros(len(topology.rows), np.int64)
    for arcs in filter(None, (topology.out, topology.into)):
        _count_higher(arcs.offsets, arcs.neighbors, topology.rows.start, keys, held)
    return held


@Kernel
@engine_code
def _count_higher(
    offsets: NDArray[Any], neighbors: NDArray[Any], first: int, keys: NDArray[Any], counts: NDArray[Any]
) -> None:
    for row in range(first, first + len(counts)):
        start, degree = offsets[row], offsets[row + 1] - offsets[row]
        looks, higher = min(degree, 8), 0  # a few neighbours tell enough, as only sums over many rows matter
        for look in range(looks):
            higher += keys[row] < keys[neighbors[start + look * degree // looks]]
        counts[row - first] += (higher * degree + looks // 2) // max(looks, 1)


def profile(worker: Worker, key: int, counts: Sequence[int]) -> Profile:
    partition: Partition = worker.held[key]
    topology = partition.topology
    # A vertex has a mirror wherever one of its neighbours of lower degree lives.
    lesser = np.bincount(topology.degrees[topology.rows.start : topology.rows.stop] - _held_edges(topology))
    numbers, ways = np.flatnonzero(lesser), 1 if topology.directed else 2
    records = [
        ways * (count - 1) * float(lesser[numbers] @ (1 - (1 - _cut(topology, count) / (count - 1)) ** numbers))
        if count > 1
        else 0.0
        for count in counts
    ]
    return Profile(len(topology.out.neighbors), partition.nbytes, records)


def _cut(topology: Topology, parts: int) -> float:
    """The share of this worker's arcs that would be cut. A partitioner that is slow to ask counts as random."""
    partitioner, out, layout = topology.placement.partitioner, topology.out, topology.layout
    if partitioner.needs_edges or partitioner.columns or topology.budget or not len(out.neighbors):
        return 1 - 1 / parts
    homes = place_vertices(partitioner, Outline(topology.degrees[layout.slots], np.full(parts, 1 / parts)))
    positions = np.linspace(0, len(out.neighbors) - 1, _SAMPLED_ARCS).astype(np.int64)
    tails = np.searchsorted(out.offsets[: out.rows.stop + 1], positions, side="right") - 1
    return float(np.mean(homes[layout.ranks[tails]] != homes[layout.ranks[out.neighbors[positions]]]))
