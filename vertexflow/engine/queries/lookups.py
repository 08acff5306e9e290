"""Reads vertices that are given by id: their columns, their neighbours and the edges among them.

Searches and matches are built on the same steps. All three pack a vertex and a number, such as its depth, into one key,
`number << RANK_BITS | rank`, so that one sort orders by both.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from vertexflow.engine.arrays import Degrees, Indices, Integers, Ranks, Slots
from vertexflow.engine.columns.objects import user_values
from vertexflow.engine.directory.searching import distinct
from vertexflow.engine.directory.sharded import holders_of
from vertexflow.engine.hidden_columns import ORDER
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.edges import Columns, take
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.weights import widened
from vertexflow.engine.pickled import python_values
from vertexflow.engine.results import rows_of
from vertexflow.engine.worker import Job, Worker, all_gather, exchange

RANK_BITS = 31
RANK_MASK = 2**RANK_BITS - 1
_BULK_IDS = 4  # more are looked up at once, which beats a binary search in Python for each


class Excerpt(NamedTuple):
    """Holds one worker's share of a small subgraph."""

    vertices: Columns
    edges: Columns  # their own columns
    ends: Indices  # a row per edge: the indices of its source and target among the subgraph's ids


class Elsewhere(NamedTuple):
    """Answers that another worker owns the vertex, and helps the driver to guess the owner of the next one."""

    owner: int
    splitters: list[Any]  # the ids at which the later workers' shares begin, if those are ranges of ids


def find_ranks(partition: Partition, originals: Sequence[object]) -> Ranks:
    """Returns the ranks of the user's ids. Raises `InputError` for one that the graph lacks."""
    ids, ranks = partition.ids, np.full(len(originals), -1)
    if len(originals) > _BULK_IDS:
        ids = ids.caching()
        types = set(map(type, originals))
        if types == {str} or (types == {int} and _fit_64_bits(cast(Sequence[int], originals))):
            ranks[:] = ids.encode(pa.array(originals))
    for position in np.flatnonzero(ranks < 0).tolist():
        ranks[position] = ids.require(originals[position], "the id")
    return ranks


def _fit_64_bits(integers: Sequence[int]) -> bool:
    return -(2**63) <= min(integers) <= max(integers) < 2**63


class Owned(NamedTuple):
    """Says which of some vertices are the worker's own."""

    indices: Indices  # among those vertices
    slots: Slots


def owned(partition: Partition, ranks: Ranks) -> Owned:
    """Returns the worker's own among the vertices of these ranks."""
    slots = partition.numbering.numbers.take(ranks) - partition.layout.first
    indices = np.flatnonzero((slots >= 0) & (slots < partition.rows))
    return Owned(indices, slots[indices])


def own_among(partition: Partition, ranks: Ranks) -> Owned:
    """Does what `owned` does for many vertices, without asking the peers."""
    slots = partition.directory.slots_of(ranks)
    indices = np.flatnonzero((slots >= 0) & (slots < partition.rows))
    return Owned(indices, slots[indices])


def send_to_owners(partition: Partition, keys: Integers) -> Job[Integers]:
    """Sends each key to the owner of its vertex, which has a slot here, and returns those that have come."""
    if not partition.worker.peers:
        return keys
    shares = partition.layout.split(partition.directory.slots_of(keys & RANK_MASK))
    return np.concatenate((yield from exchange([keys[share] for share in shares])))


def prepare_arcs(partition: Partition, along: str) -> Job[None]:
    """Builds the in-arcs, if following edges in this direction needs them."""
    if along != "out":
        yield from partition.build_in_arcs()


def arcs_along(partition: Partition, along: str) -> list[Adjacency]:
    """Returns the adjacencies of a direction. Out-arcs and in-arcs stay apart, as merging them takes a whole pass."""
    directions = ("out", "in") if along == "all" and partition.topology.directed else (along,)
    return [partition.adjacency(direction) for direction in directions]


def neighbor_keys(partition: Partition, along: str, own: Owned) -> Integers:
    """Returns the neighbours of some own vertices, as distinct keys in order.

    A key is `the vertex's index << RANK_BITS | the neighbour's rank`.
    """
    keys = []
    for arcs in arcs_along(partition, along):
        which, positions = arcs.expand(own.slots)
        keys.append(own.indices[which] << RANK_BITS | partition.layout.ranks[arcs.neighbors[positions]])
    return distinct(np.concatenate(keys))


def one_vertex(worker: Worker, key: int, original: object) -> dict[str, object] | Elsewhere:
    """Returns a vertex's columns, or says who owns it. They are plain values, which Ray carries faster than arrays."""
    partition: Partition = worker.held[key]
    ids, layout = partition.ids, partition.layout
    number = partition.numbering.numbers.take(np.array([ids.require(original, "the id")]))
    slot = int(number[0]) - layout.first
    if not 0 <= slot < layout.own:
        splitters = ids.sides[0].splitters[1:] if ids.labels is None and not ids.types else []
        return Elsewhere(int(holders_of(layout.starts, number)[0]), splitters)
    return {name: user_values(column.slice(slot, 1))[0] for name, column in partition.columns.items()}


def whole_ids(worker: Worker, key: int, originals: Sequence[object]) -> list[object]:
    """Returns those of some ids that the graph has, each with its type if there are any."""
    ids = worker.held[key].ids
    return [ids.original(rank) for rank in map(ids.rank_of, originals) if rank >= 0]


def many_vertices(worker: Worker, key: int, originals: Sequence[object]) -> Columns:
    """Returns the rows of those ids that the worker owns, to be merged in the order in which they were asked for."""
    partition: Partition = worker.held[key]
    own = owned(partition, find_ranks(partition, originals))
    return {**rows_of(partition, own.slots), ORDER: pa.array(own.indices)}


def neighbors(worker: Worker, key: int, originals: Sequence[object], along: str) -> Job[dict[int, list[object]]]:
    """Returns the ids of the neighbours of each vertex that the worker owns, by its index in `originals`."""
    partition: Partition = worker.held[key]
    own = owned(partition, find_ranks(partition, originals))
    yield from prepare_arcs(partition, along)
    keys = neighbor_keys(partition, along, own)
    ids = python_values(partition.ids.decode(keys & RANK_MASK))
    bounds = [*np.searchsorted(keys, own.indices << RANK_BITS).tolist(), len(keys)]
    return {position: ids[bounds[i] : bounds[i + 1]] for i, position in enumerate(own.indices.tolist())}


def excerpt_of(partition: Partition, ranks: Ranks) -> Excerpt:
    """Returns the worker's excerpt of the subgraph on these ranks: distinct ones, the same on all workers."""
    members = np.sort(ranks)
    own = owned(partition, members)
    which, positions = partition.topology.out.expand(own.slots)
    heads = partition.layout.ranks[partition.topology.out.neighbors[positions]]
    ends = np.column_stack([own.indices[which], np.searchsorted(members, heads).clip(max=len(members) - 1)])
    kept = (members[ends[:, 1]] == heads) & (partition.topology.directed | (ends[:, 0] <= ends[:, 1]))
    return Excerpt(
        vertices=rows_of(partition, own.slots),
        edges=widened(take(partition.topology.out_columns, positions[kept])),
        ends=ends[kept],
    )


def hubs_excerpt(worker: Worker, key: int, count: int) -> Job[Excerpt]:
    """Returns the worker's excerpt of the subgraph on the `count` vertices of highest degree. Ties go by id."""
    partition: Partition = worker.held[key]
    own = partition.own
    keys = np.sort(-partition.topology.degrees[own].astype(np.int64) << RANK_BITS | partition.layout.ranks[own])
    keys = np.sort(np.concatenate((yield from all_gather(worker, keys[:count].copy()))))
    return excerpt_of(partition, keys[:count] & RANK_MASK)


def degrees_of(worker: Worker, key: int, originals: Sequence[object]) -> Integers:
    """Returns a row of the degree, the in-degree and the out-degree for each id. It is 0 unless the worker owns it."""
    partition: Partition = worker.held[key]
    own, degrees = owned(partition, find_ranks(partition, originals)), np.zeros((len(originals), 3), np.int64)
    for column, along in enumerate(("all", "in", "out")):
        degrees[own.indices, column] = partition.topology.degrees_along(along)[own.slots]
    return degrees


def degree_counts(worker: Worker, key: int, along: str) -> tuple[Degrees, Integers]:
    """Returns each degree that occurs among the worker's own vertices, and how many have it."""
    partition: Partition = worker.held[key]
    return np.unique(partition.topology.degrees_along(along)[partition.own], return_counts=True)
