"""Gives every peer a copy of all the arcs, for algorithms that search from many vertices and share only the searches.

In a copy the vertices go by rank, so it is the same on any layout. Of parallel arcs it has one, the lightest.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

import vertexflow as vf

from .arrays import Floats, Integers, Weights
from .batches import offsets_of, reserve_at_least

T = TypeVar("T")

ARC_BYTES = 40  # a neighbour and a weight in a message and in the copy, and the peer's own on their way
VERTEX_BYTES = 64  # for the copy, and again for each thread's search
VERTICES_AT_ONCE = 64  # that a thread takes


class Copy(NamedTuple):
    """The vertex of rank r has the arcs from `offsets[r]` up to `offsets[r + 1]`, in order of rank."""

    offsets: Integers
    neighbors: Integers
    weights: Floats  # which may be empty


@vf.kernel
def arcs_of(graph: Copy, vertex: int) -> range:
    """Returns the positions of a vertex's arcs."""
    return range(graph.offsets[vertex], graph.offsets[int(vertex) + 1])


@vf.kernel
def neighbors_of(graph: Copy, vertex: int) -> Integers:
    """Returns the ranks of a vertex's neighbours."""
    return graph.neighbors[graph.offsets[vertex] : graph.offsets[int(vertex) + 1]]


@vf.kernel
def _distinct_arcs(arcs: vf.Arcs, ranks: Integers, weights: Weights) -> tuple[Integers, Integers, Floats]:
    """Returns how many neighbours each row has, their ranks, and if there are weights the least to each."""
    degrees, count = np.zeros(len(arcs.offsets) - 1, np.int64), 0
    heads, least = np.empty(len(arcs.neighbors), np.int32), np.empty(len(weights))
    for row in range(len(degrees)):
        for position in range(arcs.offsets[row], arcs.offsets[row + 1]):
            is_new = position == arcs.offsets[row] or arcs.neighbors[position] != arcs.neighbors[position - 1]
            degrees[row] += is_new
            count += is_new
            heads[count - 1] = ranks[arcs.neighbors[position]]
            if len(weights):
                least[count - 1] = (
                    float(weights[position]) if is_new else min(least[count - 1], float(weights[position]))
                )
    return degrees, heads[:count], least[:count]


@vf.kernel
def _place(ranks: Integers, heads: Integers, weights: Floats, copy: Copy) -> None:
    """Puts the rows of these ranks in the copy."""
    position = 0
    for rank in ranks:
        first = int(copy.offsets[rank])
        count = int(copy.offsets[int(rank) + 1]) - first
        copy.neighbors[first : first + count] = heads[position : position + count]
        if len(weights):
            copy.weights[first : first + count] = weights[position : position + count]
        position += count


def send_arcs(peer: vf.Peer, num_edges: int, along: vf.Direction, weighted: bool = False) -> None:
    """Sends every peer this one's arcs. It first makes room for a copy of the graph's, in both directions."""
    reserve_at_least(peer, 2 * ARC_BYTES * num_edges + VERTEX_BYTES * (1 + peer.threads) * peer.num_vertices)
    local, weights = peer.local, peer.edge_column(along=along, narrow=True) if weighted else np.zeros(0)
    peer.send_to_all(local.ranks[: local.own], *_distinct_arcs(local.arcs(along), local.ranks, weights))


def take_arcs(peer: vf.Peer, messages: Sequence[vf.Message]) -> Copy:
    """Returns the copy that one message of `send_arcs` from each peer makes."""
    degrees = np.zeros(peer.num_vertices, np.int32)
    for ranks, own, _, _ in (message.arrays for message in messages):
        degrees[ranks] = own
    offsets = offsets_of(degrees)
    weights = np.empty(sum(len(message.arrays[3]) for message in messages))
    copy = Copy(offsets, np.empty(offsets[-1], np.int32), weights)
    for ranks, _, heads, weights in (message.arrays for message in messages):
        _place(ranks, heads, weights, copy)
    return copy


def for_own_share(peer: vf.Peer, prepare: Callable[[], Callable[[Integers], T]]) -> list[T]:
    """Deals all ranks out to the peers and their threads. Each thread prepares a task, and calls it for its batches."""
    share = np.arange(peer.index, peer.num_vertices, peer.count, dtype=np.int32)
    batches = iter(np.split(share, range(VERTICES_AT_ONCE, len(share), VERTICES_AT_ONCE)))
    return [result for results in peer.parallel(lambda _: list(map(prepare(), batches))) for result in results]


def send_sums(peer: vf.Peer, *by_rank: Weights) -> None:
    """Sends each owner its vertices' items of some arrays."""
    peer.send_to_owners(peer.numbers, *by_rank)


def take_sums(peer: vf.Peer, messages: Sequence[vf.Message], count: int) -> Floats:
    """Adds up what all peers have sent of so many arrays, and returns a row for each, by own vertex."""
    sums = np.zeros((count, peer.stop - peer.start))
    for numbers, *arrays in (message.arrays for message in messages):
        sums[:, numbers - peer.start] += arrays
    return sums
