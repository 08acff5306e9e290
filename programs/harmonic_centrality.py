"""Harmonic closeness: a vertex's `score` is the sum of 1 over its distance from each other vertex.

Boldi and Vigna, "Axioms for Centrality" (2014). A word holds a bit for each of 63 breadth-first searches, as in Then
and others, "The More the Merrier: Efficient Multi-Source Graph Traversal" (2014).
"""

from collections.abc import Sequence
from typing import Unpack

import numpy as np

import vertexflow as vf

from .arrays import Integers
from .run_options import RunOptions
from .sources import drawn, extrapolation, sampling

BITS = 63  # the searches in a batch, each of which has a bit of a positive 64-bit integer


class Reached(vf.Vertex):
    score: float = 0.0


# Passes the bits that have `arrived` at the frontier's vertices from `first` up to `stop` on to their neighbours.
@vf.kernel
def _advance(
    arcs: vf.Arcs, start: int, first: int, stop: int, frontier: Integers, arrived: Integers, arriving: Integers
) -> None:
    for vertex in frontier[np.searchsorted(frontier, first) : np.searchsorted(frontier, stop)]:
        searches = arrived[vertex]
        for neighbor in arcs.neighbors[arcs.offsets[vertex - start] : arcs.offsets[vertex - start + 1]]:
            arriving[neighbor] |= searches


class Harmonic(vf.BSP[Reached]):
    """Searches from one batch of sources after another. Each superstep takes all of a batch one level further."""

    sources: list[vf.Id]  # empty for a sample
    samples: int
    searching = vf.Aggregator[bool](vf.Max)  # whether the batch may have another level

    def superstep(self, peer: vf.Peer, messages: list[vf.Message]) -> None:
        state, own = peer.state, slice(peer.start, peer.stop)
        if peer.superstep == 0:
            state["sources"] = drawn(peer, self.sources, self.samples)
            state["scales"] = 1.0 if self.sources else extrapolation(peer, state["sources"])
        # By vertex, `arrived` has a bit for each search that gets there now, and `state["seen"]` for each so far.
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
    graph: vf.Graph,
    sources: Sequence[vf.Id | int | str] | None = None,
    samples: int | None = None,
    **options: Unpack[RunOptions],
) -> vf.Result:
    """Returns the harmonic closeness `score` of each vertex: the sum of 1 over its distance from each of the others.

    With `sources`, only the distances from those count. With `samples`, it is an estimate of the whole sum from that
    many, and at least two, which `seed` picks. Distances count out-edges. Weights, loops and repeats play no part.

    >>> harmonic_centrality(vf.from_edges([(1, 2), (2, 3)], workers=0)).to_pandas()["score"].tolist()
    [0.0, 1.0, 1.5]
    """
    return graph.run(Harmonic(**sampling(graph, sources, samples)), **options)
