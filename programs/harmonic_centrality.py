"""Harmonic closeness: a vertex's `score` is the sum of 1 over its distance from each other vertex.

Boldi and Vigna, "Axioms for Centrality" (2014). A word holds a bit for each of 63 breadth-first searches, as in Then
and others, "The More the Merrier: Efficient Multi-Source Graph Traversal" (2014).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

import vertexflow as vf

from .sources import drawn, extrapolation, sampling

BITS = 63


class Reached(vf.Vertex):
    score: float = 0.0


@vf.kernel
def _advance(arcs: vf.Arcs, start: int, first: int, stop: int, frontier: Any, arrived: Any, arriving: Any) -> None:
    for vertex in frontier[np.searchsorted(frontier, first) : np.searchsorted(frontier, stop)]:
        searches = arrived[vertex]
        for neighbor in arcs.neighbors[arcs.offsets[vertex - start] : arcs.offsets[vertex - start + 1]]:
            arriving[neighbor] |= searches


class Harmonic(vf.BSP[Reached]):
    sources: list[vf.Id]
    samples: int
    searching = vf.Aggregator[bool](vf.Max)

    def superstep(self, peer: vf.Peer, messages: list[vf.Message]) -> None:
        state, own = peer.state, slice(peer.start, peer.stop)
        if peer.superstep == 0:
            state["sources"] = drawn(peer, self.sources, self.samples)
            state["scales"] = 1.0 if self.sources else extrapolation(peer, state["sources"])
        arrived = np.zeros(len(peer.ids), np.int64)
        if self.searching.value:
            for vertices, searches in (message.arrays for message in messages):
                arrived[vertices] |= searches
            arrived &= ~state["seen"]
            state["depth"] += 1
            peer.fields.score += np.bitwise_count(arrived[own]) * (state["scales"] / state["depth"])
        elif len(state["sources"]):
            batch = state["sources"][:BITS]
            arrived[batch] = 1 << np.arange(len(batch))
            state.update(sources=state["sources"][BITS:], seen=np.zeros_like(arrived), depth=0)
        else:
            peer.vote_to_halt()
            return
        state["seen"] |= arrived
        arcs, frontier = peer.arcs(), np.flatnonzero(arrived)
        arriving = np.zeros((peer.threads, len(arrived)), np.int64)
        peer.sweep(lambda t, first, stop: _advance(arcs, peer.start, first, stop, frontier, arrived, arriving[t]))
        onward = np.bitwise_or.reduce(arriving) & ~state["seen"]
        reached = np.flatnonzero(onward)
        peer.send_to_owners(reached, onward[reached])
        self.searching.add(len(reached) > 0)


def harmonic_centrality(
    graph: vf.Graph, sources: Sequence[vf.Id | int | str] | None = None, samples: int | None = None, **options: Any
) -> vf.Result:
    """The harmonic closeness `score` of each vertex: the sum of 1 over its distance from each of the others.

    With `sources`, only from those. With `samples`, an estimate of the whole sum from that many, and at least two,
    which `seed` picks. Distances count out-edges. Weights, loops and repeats play no part.

    >>> harmonic_centrality(vf.from_edges([(1, 2), (2, 3)], workers=0)).to_pandas()["score"].tolist()
    [0.0, 1.0, 1.5]
    """
    return graph.run(Harmonic(**sampling(graph, sources, samples)), **options)
