"""Reads vertices that are given by id: their columns, their neighbours and the edges among them.

Searches and matches are built on the same steps. All three pack a vertex and a number, such as its depth, into one key,
`number << RANK_BITS | rank`, so that one sort orders by both.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from vertexflow.engine.arrays import Degrees, Indices, Integers, Slots
from vertexflow.engine.columns.objects import user_values
from vertexflow.engine.hidden_columns import ORDER
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.edges import Columns, take
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.weights import widened
from vertexflow.engine.pickled import python_values
from vertexflow.engine.results import rows_of
from vertexflow.engine.worker import Job, Worker

RANK_BITS = 31
RANK_MASK = 2**RANK_BITS - 1
# Ids are looked up in bulk if there are more than this many, and more than one in this many of the graph's. A pass
# over all ids then beats a binary search for each.
_BULK_IDS = 16
_BULK_SHARE = 256


class Excerpt(NamedTuple):
    """Holds one worker's share of a small subgraph."""

    vertices: Columns
    edges: Columns  # their own columns
    ends: Indices  # a row per edge: the indices of its source and target among the subgraph's ids


class Elsewhere(NamedTuple):
    """Answers that another worker owns the vertex, and helps the driver to guess the owner of the next one."""

    owner: int
    splitters: list[Any]  # the first id of each worker after the first, were their shares ranges of ids


def find_slots(partition: Partition, originals: Sequence[object]) -> Slots:
    """Returns the slots of the user's ids. Raises `InputError` for one that the graph lacks."""
    ids, ranks = partition.ids, np.full(len(originals), -1)
    if len(originals) > max(_BULK_IDS, ids.count // _BULK_SHARE):
        types = set(map(type, originals))
        if types == {str} or (types == {int} and _fit_64_bits(cast(Sequence[int], originals))):
            ranks[:] = ids.encode(pa.array(originals))
    for position in np.flatnonzero(ranks < 0).tolist():
        ranks[position] = ids.require(originals[position], "the id")
    return partition.layout.slots.take(ranks)


def _fit_64_bits(integers: Sequence[int]) -> bool:
    return -(2**63) <= min(integers) <= max(integers) < 2**63


def owned(partition: Partition, slots: Slots) -> Indices:
    """Returns the indices of the worker's own among these slots."""
    return np.flatnonzero((slots >= partition.rows.start) & (slots < partition.rows.stop))


def distinct(values: Integers) -> Integers:
    """Returns each value once, in order. It is several times as fast as `np.unique`, which hashes."""
    values = np.sort(values)
    return np.concatenate([values[:1], values[1:][values[1:] != values[:-1]]])


def prepare_arcs(partition: Partition, along: str) -> Job[None]:
    """Builds the in-arcs, if following edges in this direction needs them."""
    if along != "out":
        yield from partition.build_in_arcs()


def arcs_along(partition: Partition, along: str) -> list[Adjacency]:
    """Returns the adjacencies of a direction. Out-arcs and in-arcs stay apart, as merging them takes a whole pass."""
    directions = ("out", "in") if along == "all" and partition.topology.directed else (along,)
    return [partition.adjacency(direction) for direction in directions]


def neighbor_keys(partition: Partition, along: str, slots: Slots) -> Integers:
    """Returns the neighbours of the worker's own among `slots`, as distinct keys in order.

    A key is `index in slots << RANK_BITS | neighbour's rank`.
    """
    own, keys = owned(partition, slots), []
    for arcs in arcs_along(partition, along):
        which, positions = arcs.expand(slots[own])
        keys.append(own[which] << RANK_BITS | partition.layout.ranks[arcs.neighbors[positions]])
    return distinct(np.concatenate(keys))


def one_vertex(worker: Worker, key: int, original: object) -> dict[str, object] | Elsewhere:
    """Returns a vertex's columns, or says who owns it. They are plain values, which Ray carries faster than arrays."""
    partition: Partition = worker.held[key]
    slot = int(partition.layout.slots[partition.ids.require(original, "the id")])
    if slot not in partition.rows:
        ids, starts = partition.ids, partition.layout.starts[1:-1]
        plain = ids.labels is None and not ids.bipartite
        splitters = [ids.original(int(rank)) for rank in starts if plain and rank < ids.count]
        return Elsewhere(int(np.searchsorted(starts, slot, side="right")), splitters)
    return {
        name: user_values(column.slice(slot - partition.rows.start, 1))[0] for name, column in partition.columns.items()
    }


def many_vertices(worker: Worker, key: int, originals: Sequence[object]) -> Columns:
    """Returns the rows of those ids that the worker owns, to be merged in the order in which they were asked for."""
    partition: Partition = worker.held[key]
    slots = find_slots(partition, originals)
    own = owned(partition, slots)
    return {**rows_of(partition, slots[own]), ORDER: pa.array(own)}


def neighbors(worker: Worker, key: int, originals: Sequence[object], along: str) -> Job[dict[int, list[object]]]:
    """Returns the ids of the neighbours of each vertex that the worker owns, by its index in `originals`."""
    partition: Partition = worker.held[key]
    slots = find_slots(partition, originals)
    yield from prepare_arcs(partition, along)
    keys, own = neighbor_keys(partition, along, slots), owned(partition, slots)
    ids = python_values(partition.ids.decode(keys & RANK_MASK))
    bounds = [*np.searchsorted(keys, own << RANK_BITS).tolist(), len(keys)]
    return {position: ids[bounds[i] : bounds[i + 1]] for i, position in enumerate(own.tolist())}


def excerpt_of(partition: Partition, slots: Slots) -> Excerpt:
    """Returns the worker's excerpt of the subgraph on these slots: distinct ones, the same on all workers."""
    ranks = partition.layout.ranks
    members = np.sort(ranks[slots])
    slots = partition.layout.slots[members]
    own = owned(partition, slots)
    which, positions = partition.topology.out.expand(slots[own])
    heads = ranks[partition.topology.out.neighbors[positions]]
    ends = np.column_stack([own[which], np.searchsorted(members, heads).clip(max=len(members) - 1)])
    kept = (members[ends[:, 1]] == heads) & (partition.topology.directed | (ends[:, 0] <= ends[:, 1]))
    return Excerpt(
        rows_of(partition, slots[own]), widened(take(partition.topology.out_columns, positions[kept])), ends[kept]
    )


def hubs_excerpt(worker: Worker, key: int, count: int) -> Excerpt:
    """Returns the worker's excerpt of the subgraph on the `count` vertices of highest degree. Ties go by id."""
    partition: Partition = worker.held[key]
    slots = partition.layout.slots
    return excerpt_of(partition, slots[np.argsort(-partition.topology.degrees[slots], kind="stable")[:count]])


def degree_counts(worker: Worker, key: int, along: str) -> tuple[Degrees, Integers]:
    """Returns each degree that occurs in the graph, and how many vertices have it."""
    partition: Partition = worker.held[key]
    return np.unique(partition.topology.degrees_along(along), return_counts=True)
