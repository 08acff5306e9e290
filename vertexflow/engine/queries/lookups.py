"""Jobs that read given vertices: their columns, their neighbours and the edges among them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.engine.columns.objects import user_values
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.edges import Columns, take, widened
from vertexflow.engine.partition.partition import Partition, Topology
from vertexflow.engine.pickled import python_values
from vertexflow.engine.results import ORDER, rows_of
from vertexflow.engine.worker import Job, Worker

RANK_BITS = 31
RANK_MASK = 2**RANK_BITS - 1
BULK_SHARE = 256  # with more than one id in this many, a pass over all ids beats a binary search for each


class Piece(NamedTuple):
    """One worker's share of a small subgraph."""

    vertices: Columns
    edges: Columns  # their own columns
    ends: NDArray[Any]  # a row per edge: the positions of its source and target among the subgraph's ids


class Elsewhere(NamedTuple):
    owner: int
    splitters: list[Any]  # the first id of each worker after the first, were their shares ranges of ids


def find_slots(topology: Topology, originals: Sequence[Any]) -> NDArray[Any]:
    ids, ranks = topology.ids, np.full(len(originals), -1)
    if len(originals) > max(16, ids.count // BULK_SHARE):
        types = set(map(type, originals))
        if types == {str} or (types == {int} and -(2**63) <= min(originals) <= max(originals) < 2**63):
            ranks[:] = ids.encode(pa.array(originals))
    for position in np.flatnonzero(ranks < 0).tolist():
        ranks[position] = ids.require(originals[position], "the id")
    return topology.layout.slots.take(ranks)


def owned(topology: Topology, slots: NDArray[Any]) -> NDArray[Any]:
    """The positions of the worker's own among these slots."""
    return np.flatnonzero((slots >= topology.rows.start) & (slots < topology.rows.stop))


def distinct(values: NDArray[Any]) -> NDArray[Any]:
    """In order. Several times as fast as `np.unique`, which hashes."""
    values = np.sort(values)
    return np.concatenate([values[:1], values[1:][values[1:] != values[:-1]]])


def prepare(topology: Topology, along: str) -> Job[None]:
    if along != "out":
        yield from topology.build_in_arcs()


def arcs_along(topology: Topology, along: str) -> list[Adjacency]:
    """Out-arcs and in-arcs stay apart, as merging them would take a pass over the graph."""
    directions = ("out", "in") if along == "all" and topology.directed else (along,)
    return [topology.adjacency(direction) for direction in directions]


def neighbor_keys(topology: Topology, along: str, slots: NDArray[Any]) -> NDArray[Any]:
    """`position in slots << RANK_BITS | neighbour's rank`, in order and once each, for the slots that are here."""
    own, keys = owned(topology, slots), []
    for arcs in arcs_along(topology, along):
        which, positions = arcs.expand(slots[own])
        keys.append(own[which] << RANK_BITS | topology.layout.ranks[arcs.neighbors[positions]])
    return distinct(np.concatenate(keys))


def one_vertex(worker: Worker, key: int, original: Any) -> dict[str, Any] | Elsewhere:
    """As plain values, which Ray carries much faster than arrays."""
    partition: Partition = worker.held[key]
    topology = partition.topology
    slot = int(topology.layout.slots[topology.ids.require(original, "the id")])
    if slot not in topology.rows:
        ids, starts = topology.ids, topology.layout.starts[1:-1]
        plain = ids.labels is None and not ids.bipartite
        splitters = [ids.original(int(rank)) for rank in starts if plain and rank < ids.count]
        return Elsewhere(int(np.searchsorted(starts, slot, side="right")), splitters)
    return {
        name: user_values(column.slice(slot - topology.rows.start, 1))[0] for name, column in partition.columns.items()
    }


def many_vertices(worker: Worker, key: int, originals: Sequence[Any]) -> Columns:
    partition: Partition = worker.held[key]
    slots = find_slots(partition.topology, originals)
    own = owned(partition.topology, slots)
    return {**rows_of(partition, slots[own]), ORDER: pa.array(own)}


def neighbors(worker: Worker, key: int, originals: Sequence[Any], along: str) -> Job[dict[int, list[Any]]]:
    """By position among the ids, for those that are here."""
    topology: Topology = worker.held[key].topology
    slots = find_slots(topology, originals)
    yield from prepare(topology, along)
    keys, own = neighbor_keys(topology, along, slots), owned(topology, slots)
    ids = python_values(topology.ids.decode(keys & RANK_MASK))
    bounds = [*np.searchsorted(keys, own << RANK_BITS).tolist(), len(keys)]
    return {position: ids[bounds[i] : bounds[i + 1]] for i, position in enumerate(own.tolist())}


def piece_of(partition: Partition, slots: NDArray[Any]) -> Piece:
    """Of the subgraph on these slots, which are distinct, and the same on all workers."""
    topology = partition.topology
    ranks = topology.layout.ranks
    members = np.sort(ranks[slots])
    slots = topology.layout.slots[members]
    own = owned(topology, slots)
    which, positions = topology.out.expand(slots[own])
    heads = ranks[topology.out.neighbors[positions]]
    ends = np.column_stack([own[which], np.searchsorted(members, heads).clip(max=len(members) - 1)])
    kept = (members[ends[:, 1]] == heads) & (topology.directed | (ends[:, 0] <= ends[:, 1]))
    return Piece(rows_of(partition, slots[own]), widened(take(topology.out_columns, positions[kept])), ends[kept])


def hubs_piece(worker: Worker, key: int, count: int) -> Piece:
    """The subgraph on the vertices of highest degree. Ties go by id."""
    partition: Partition = worker.held[key]
    slots = partition.topology.layout.slots
    return piece_of(partition, slots[np.argsort(-partition.topology.degrees[slots], kind="stable")[:count]])


def degree_counts(worker: Worker, key: int, along: str) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each degree that occurs, and how many vertices have it."""
    return np.unique(worker.held[key].topology.degrees_along(along), return_counts=True)
