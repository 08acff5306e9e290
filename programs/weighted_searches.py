"""Runs Dijkstra's algorithm from each of many sources, for the centralities by weight.

Every peer has a copy of the arcs (see `whole_graph.py`), and its threads search from their share of the sources.
"""

import math
import sys
from typing import NamedTuple

import numpy as np

import vertexflow as vf

from . import whole_graph
from .arrays import Floats, Integers
from .batches import reserve_at_least
from .weights import LARGEST_SCALE, check_weights
from .whole_graph import Copy, arcs_of

ARCS_PER_SUPERSTEP = 2**26  # that a thread crosses, which takes about a second
SUMS = 2  # that a measure may keep for each vertex


class Scored(vf.Vertex):
    score: float = 0.0


class Search(NamedTuple):
    """Holds the distances and the heap that one thread reuses for each search."""

    distances: Floats  # by rank
    order: Integers  # the vertices that have been reached, the nearest first
    places: Integers  # by rank: its index in the heap, and then in `order`
    keys: Floats  # the heap's distances
    heap: Integers


@vf.kernel
def new_search(size: int) -> Search:
    """Returns the arrays for a graph of so many vertices."""
    order, places, heap = np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size + 1, np.int32)
    return Search(np.full(size, math.inf), order, places, np.empty(size + 1), heap)


@vf.kernel
def _rise(search: Search, place: int, key: float, vertex: int) -> None:
    """Puts a vertex in the heap, at an empty place or above it."""
    _, _, places, keys, heap = search
    while place and keys[(place - 1) >> 1] > key:
        parent = (place - 1) >> 1
        keys[place], heap[place], places[heap[parent]] = keys[parent], heap[parent], place
        place = parent
    keys[place], heap[place], places[vertex] = key, vertex, place


@vf.kernel
def dijkstra(graph: Copy, search: Search, source: int, reached: int) -> int:
    """Forgets the vertices that the last search has `reached`, and returns how many this one does."""
    distances, order, places, keys, heap = search
    for vertex in order[:reached]:
        distances[vertex] = math.inf
    distances[source], keys[0], heap[0], size, reached = 0.0, 0.0, source, 1, 0
    while size:
        vertex, size, hole = heap[0], size - 1, 0
        while 2 * hole + 1 < size:  # The hole sinks to the bottom without a branch, and the last item rises from there.
            child = 2 * hole + 1 + (keys[2 * hole + 2] < keys[2 * hole + 1])
            keys[hole], heap[hole], places[heap[child]] = keys[child], heap[child], hole
            hole = child
        if hole < size:
            _rise(search, hole, keys[size], int(heap[size]))
        order[reached], places[vertex] = vertex, reached
        reached += 1
        for arc in arcs_of(graph, vertex):
            neighbor, offer = graph.neighbors[arc], distances[vertex] + graph.weights[arc]
            if offer < distances[neighbor]:
                is_new = distances[neighbor] == math.inf
                _rise(search, size if is_new else int(places[neighbor]), offer, int(neighbor))
                distances[neighbor] = offer
                size += is_new
    return reached


class WeightedSearches(vf.BSP[Scored]):
    """Copies the arcs, searches from a batch of sources in each superstep, and adds up what the peers have found."""

    sources: dict[vf.Id, int]
    scale: float
    source_scale: float
    searching = vf.Aggregator[bool](vf.Max)  # whether any peer has sources left

    def measure(self, graph: Copy, sources: Integers, sums: Floats) -> None:
        """Searches from some sources, and adds to the `SUMS` rows of `sums`, which are by rank."""
        raise NotImplementedError

    def scores(self, sums: Floats) -> Floats:
        """Returns the scores that follow from the sums, before they are scaled."""
        raise NotImplementedError

    def superstep(self, peer: vf.Peer, messages: list[vf.Message]) -> None:
        state = peer.state
        reserve_at_least(peer, 0)  # as a resumed run must declare again what it had
        if peer.superstep == 0:
            whole_graph.send_arcs(peer, self.num_edges, "out", weighted=True)
        elif peer.superstep == 1:
            state.update(whole_graph.take_arcs(peer, messages)._asdict())
            own = [peer.number(source) for source in list(self.sources)[peer.index :: peer.count]]
            state["sources"], state["sums"] = peer.ranks[own], np.zeros((SUMS + 1, peer.num_vertices))
            state["sums"][SUMS, state["sources"]] = 1
            self.search(peer)
        elif self.searching.value:
            self.search(peer)
        elif "sums" in state:
            whole_graph.send_sums(peer, *state.pop("sums"))
        else:
            sums = whole_graph.take_sums(peer, messages, SUMS + 1)
            peer.fields.score = self.scores(sums) * np.where(sums[SUMS], self.source_scale, self.scale)
            peer.vote_to_halt()

    def search(self, peer: vf.Peer) -> None:
        """Searches from the peer's next batch of sources."""
        state, graph = peer.state, Copy(*(peer.state[name] for name in Copy._fields))
        count = peer.threads * (1 + ARCS_PER_SUPERSTEP // (len(graph.neighbors) + len(graph.offsets)))
        batch, state["sources"] = state["sources"][:count], state["sources"][count:]
        sums = np.zeros((peer.threads, SUMS, peer.num_vertices))
        peer.parallel(lambda thread: self.measure(graph, batch[thread :: peer.threads].copy(), sums[thread]))
        state["sums"][:SUMS] += sums.sum(axis=0)
        self.searching.add(len(state["sources"]) > 0)


def with_lengths(graph: vf.Graph, weight: str, algorithm: str, may_be_zero: bool) -> vf.Graph:
    """Returns the graph with that column as its weights, or raises if they cannot be the lengths of its edges."""
    graph, least = graph.with_weight(weight), 0.0 if may_be_zero else sys.float_info.min
    check_weights(
        graph, f"{algorithm} needs finite weights {'of 0 or more' if may_be_zero else 'above 0'}", least, LARGEST_SCALE
    )
    return graph
