"""Finds a path of the least weight between two vertices.

Each worker runs Dijkstra's algorithm on its own vertices, and then tells the owners of the mirrors that have come
nearer, until none has. Nothing beyond the target is searched. The path is then traced back along the tight arcs.
"""

import math
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.arrays import Floats, Offsets, Slots
from vertexflow.engine.directory.sharded import parts_for_holders
from vertexflow.engine.partition.adjacency import OPPOSITE, Adjacency
from vertexflow.engine.partition.edges import EdgeList
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.weights import column_fault
from vertexflow.engine.pickled import python_values, whole
from vertexflow.engine.queries.arcs import columns_of
from vertexflow.engine.queries.lookups import arcs_along, find_ranks, owned
from vertexflow.engine.worker import Job, Worker, all_gather
from vertexflow.errors import InputError

_Weights = NDArray[np.integer | np.floating]
_Weighted = tuple[Offsets, Slots, _Weights]  # the rows of one direction, and their weights


def lightest_path(worker: Worker, key: int, ends: Sequence[object], along: str, name: str) -> Job[list[object] | None]:
    """Returns the ids on a lightest path by the column `name`, or None. Of several, it has the fewest edges."""
    partition: Partition = worker.held[key]
    source, target = find_ranks(partition, ends).tolist()
    if fault := min(filter(None, (yield from all_gather(worker, _fault(partition, name)))), default=None):
        raise InputError(fault)
    yield from partition.build_in_arcs()
    distances = yield from _distances(partition, source, target, along, name)
    ranks = None if distances is None else (yield from _trace(partition, distances, source, target, along, name))
    return None if ranks is None else python_values(partition.ids.decode(np.array(ranks)))


def _fault(partition: Partition, name: str) -> str | None:
    """Returns why the worker's part of a column cannot be the weights of a path, if it cannot."""
    out, values = partition.topology.out, partition.topology.out_columns[name]
    no_edges = EdgeList(out.neighbors[:0], out.neighbors[:0], {})
    if fault := column_fault(name, values[:0], no_edges, str):
        return fault
    if len(values) and values.is_null(nan_is_null=True).true_count:
        return column_fault(name, values, EdgeList(out.tails(), out.neighbors, {}), partition.directory.id_at)
    if len(values) and pc.min(values).as_py() < 0:
        return f"path needs weights of 0 or more, but {name!r} has negative ones: use programs.shortest_paths"
    return None


def _weights(partition: Partition, arcs: Adjacency, name: str) -> _Weights:
    column = whole(columns_of(partition, arcs)[name])
    weights: _Weights = np.zeros(0) if pa.types.is_null(column.type) else column.to_numpy()
    return weights.astype(np.float32) if weights.dtype == np.float16 else weights


def _distances(partition: Partition, source: int, target: int, along: str, name: str) -> Job[Floats | None]:
    """Returns the distances by slot, which are exact as far as the target's, or None if that is out of reach."""
    layout, directions = partition.layout, arcs_along(partition, along)
    rows = tuple((arcs.offsets, arcs.neighbors, _weights(partition, arcs, name)) for arcs in directions)
    distances, bound = np.full(layout.size, math.inf), math.inf
    seeds, goal = (owned(partition, np.array([rank])).slots.astype(np.int32) for rank in (source, target))
    distances[seeds] = 0
    room = layout.own + sum(arcs.count for arcs in directions) + 1  # whose pages cost nothing until they are written
    heap, touched = (np.empty(room), np.empty(room, np.int32)), np.empty(room, np.int32)
    while True:
        count = _settle(rows, seeds, int(goal[0]) if len(goal) else -1, bound, distances, heap, touched)
        mirrors, seeds = np.unique(touched[:count]), seeds[:0]
        received = yield from parts_for_holders(layout.starts, layout.numbers(mirrors), distances[mirrors])
        for numbers, offers in received:
            slots = (numbers - layout.first).astype(np.int32)
            seeds = np.union1d(seeds, slots[offers < distances[slots]]).astype(np.int32)
            distances[slots] = np.minimum(distances[slots], offers)
        reports = yield from all_gather(partition.worker, (len(seeds), distances[goal].min(initial=math.inf)))
        bound = min(nearest for _, nearest in reports)
        if not any(waiting for waiting, _ in reports):
            break
    yield from layout.fill_mirrors(distances)
    return distances if bound < math.inf else None


@Kernel
@engine_code
def _settle(
    rows: tuple[_Weighted, ...],
    seeds: Slots,
    goal: int,
    bound: float,
    distances: Floats,
    heap: tuple[Floats, Slots],
    touched: Slots,
) -> int:
    """Searches on from the seeds as far as the bound or the goal. Returns how many mirrors it has put in `touched`."""
    own, size, count = len(rows[0][0]) - 1, 0, 0
    for seed in seeds:
        size = _push(heap, size, distances[seed], seed)
    while size and heap[0][0] <= (bound if goal < 0 else distances[goal]):
        distance, slot = heap[0][0], heap[1][0]
        size = _pop(heap, size)
        if distance > distances[slot]:
            continue
        for offsets, neighbors, weights in rows:
            for position in range(offsets[slot], offsets[slot + 1]):
                neighbor, offer = neighbors[position], distance + np.float64(weights[position])
                if offer < distances[neighbor]:
                    distances[neighbor] = offer
                    if neighbor < own:
                        size = _push(heap, size, offer, neighbor)
                    else:
                        touched[count] = neighbor
                        count += 1
    return count


@engine_code
def _push(heap: tuple[Floats, Slots], size: int, key: float, slot: int) -> int:
    """Adds a slot to the heap, and returns the new size."""
    keys, slots = heap
    place = size
    while place and keys[(place - 1) >> 1] > key:
        keys[place], slots[place] = keys[(place - 1) >> 1], slots[(place - 1) >> 1]
        place = (place - 1) >> 1
    keys[place], slots[place] = key, slot
    return size + 1


@engine_code
def _pop(heap: tuple[Floats, Slots], size: int) -> int:
    """Removes the nearest slot, and returns the new size."""
    keys, slots = heap
    last, place, child = size - 1, 0, 1
    while child < last:
        child += keys[child + 1] < keys[child]
        if keys[child] >= keys[last]:
            break
        keys[place], slots[place] = keys[child], slots[child]
        place, child = child, 2 * child + 1
    keys[place], slots[place] = keys[last], slots[last]
    return last


def _trace(partition: Partition, distances: Floats, source: int, target: int, along: str, name: str) -> Job[list[int]]:
    """Returns the ranks along a lightest path from the source to the target.

    It searches back from the target, breadth first along tight arcs, which are those whose weight is the difference
    of their ends' distances. Where a vertex has a choice, it goes on to the smallest id.
    """
    ranks, onward, level = partition.layout.ranks, {target: target}, [target]
    directions = [(arcs, _weights(partition, arcs, name)) for arcs in arcs_along(partition, OPPOSITE[along])]
    while source not in onward:
        slots = owned(partition, np.array(level)).slots
        pairs: list[tuple[int, int]] = []
        for arcs, weights in directions:
            which, positions = arcs.expand(slots)
            tails, heads = arcs.neighbors[positions], slots[which]
            is_tight = distances[tails] + weights[positions] == distances[heads]
            pairs += zip(ranks[tails[is_tight]].tolist(), ranks[heads[is_tight]].tolist(), strict=True)
        level = []
        for tail, head in sorted(pair for own in (yield from all_gather(partition.worker, pairs)) for pair in own):
            if tail not in onward:
                onward[tail] = head
                level.append(tail)
    trail = [source]
    while trail[-1] != target:
        trail.append(onward[trail[-1]])
    return trail
