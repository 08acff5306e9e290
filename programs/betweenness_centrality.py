"""Betweenness: a vertex's `score` is the share of shortest paths through it, summed over all pairs of others.

Brandes, "A faster algorithm for betweenness centrality" (2001), for a batch of sources at once: count the paths
outwards level by level, and then add up the dependencies inwards. A cell is one vertex in one source's search.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import vertexflow as vf

from .harmonic_centrality import Reached
from .sources import drawn, extrapolation, sampling

MOST_CELLS, MOST_SEARCHES = 2**22, 256  # in a batch
ONE_PATH = 2.0**-980  # only ratios matter, and counts on a large grid need nearly all of a float's range


class Searches(NamedTuple):
    """By cell, which is `search * size + vertex`."""

    depths: Any
    paths: Any
    shares: Any  # the dependency plus 1, over the paths
    size: int


@vf.kernel
def _outwards(arcs: vf.Arcs, start: int, cells: Any, searches: Searches) -> Any:
    depths, paths, found = searches.depths, searches.paths, []
    for cell in cells:
        row, last = cell % searches.size - start, -1
        base, depth = cell - row - start, int(depths[cell]) + 1
        for neighbor in arcs.neighbors[arcs.offsets[row] : arcs.offsets[row + 1]]:
            other = base + int(neighbor)
            if depths[other] < 0:
                depths[other] = depth
                found.append(other)
            if depths[other] == depth and other != last:
                paths[other] += paths[cell]
            last = other
    return np.array(found)


@vf.kernel
def _inwards(arcs: vf.Arcs, start: int, cells: Any, searches: Searches, scores: Any) -> None:
    for cell in cells:
        row, last, total = cell % searches.size - start, -1, 0.0
        base, depth = cell - row - start, int(searches.depths[cell]) + 1
        for neighbor in arcs.neighbors[arcs.offsets[row] : arcs.offsets[row + 1]]:
            other = base + int(neighbor)
            if searches.depths[other] == depth and other != last:
                total += searches.shares[other]
            last = other
        searches.shares[cell] = 1 / searches.paths[cell] + total
        scores[row] += searches.paths[cell] * total


class Brandes(vf.BSP[Reached]):
    sources: list[vf.Id]
    samples: int
    scale: float
    growing = vf.Aggregator[bool](vf.Max)

    def superstep(self, peer: vf.Peer, messages: list[vf.Message]) -> None:
        state, size = peer.state, len(peer.ids)
        if peer.superstep == 0:
            state.update(sources=drawn(peer, self.sources, self.samples), depth=0, outwards=False)
            state["scales"] = self.scale * (1.0 if self.sources else extrapolation(peer, state["sources"]))
        if not state["outwards"] and state["depth"] == 0:
            if not len(state["sources"]):
                peer.vote_to_halt()
                return
            self.begin(peer)
        searches = Searches(state["depths"], state["paths"], state["shares"], size)
        if state["outwards"] and (self.growing.value or state["depth"] == 0):
            self.go_outwards(peer, searches, messages)
        else:
            self.go_inwards(peer, searches, messages)

    def begin(self, peer: vf.Peer) -> None:
        state, size = peer.state, len(peer.ids)
        batch, state["sources"] = np.split(
            state["sources"], [min(max(MOST_CELLS // size, peer.threads), MOST_SEARCHES)]
        )
        cells, room = np.arange(len(batch)) * size + batch, len(batch) * size
        state.update(depths=np.full(room, -1, np.int32), paths=np.zeros(room), shares=np.zeros(room), outwards=True)
        state["depths"][cells], state["paths"][cells] = 0, ONE_PATH
        # The peer's own cells, level after level, and where each level starts.
        state.update(order=np.empty(len(batch) * (peer.stop - peer.start), np.int64), levels=np.zeros(1, np.int64))
        state["found"] = cells

    def go_outwards(self, peer: vf.Peer, searches: Searches, messages: list[vf.Message]) -> None:
        state, found = peer.state, [peer.state["found"]]
        for cells, paths in (message.arrays for message in messages):
            found.append(cells[searches.depths[cells] < 0])
            searches.depths[cells] = state["depth"]
            searches.paths[cells] += paths
        cells = np.concatenate(found)
        cells = np.sort(cells[(cells % searches.size >= peer.start) & (cells % searches.size < peer.stop)])
        if not np.isfinite(searches.paths[cells]).all():
            raise vf.InputError("two vertices have more shortest paths between them than a float can count")
        state["levels"] = np.append(state["levels"], state["levels"][-1] + len(cells))
        state["order"][state["levels"][-2] : state["levels"][-1]] = cells
        parts = self.by_thread(peer, cells)
        found = peer.parallel(lambda thread: _outwards(peer.arcs(), peer.start, parts[thread], searches))
        state["found"] = cells = np.concatenate(found)
        peer.send_to_others(cells, searches.paths[cells])
        self.growing.add(len(cells) > 0)
        state["depth"] += 1

    def go_inwards(self, peer: vf.Peer, searches: Searches, messages: list[vf.Message]) -> None:
        state, scores = peer.state, np.zeros((peer.threads, peer.stop - peer.start))
        for cells, shares in (message.arrays for message in messages):
            searches.shares[cells] = shares
        state.update(outwards=False, depth=state["depth"] - 1)
        if state["depth"] > 0:
            cells = state["order"][state["levels"][state["depth"]] : state["levels"][state["depth"] + 1]]
            parts = self.by_thread(peer, cells)
            peer.parallel(lambda thread: _inwards(peer.arcs(), peer.start, parts[thread], searches, scores[thread]))
            peer.fields.score += state["scales"] * scores.sum(axis=0)
            peer.send_to_others(cells, searches.shares[cells])

    def by_thread(self, peer: vf.Peer, cells: Any) -> list[Any]:
        """Each search is one thread's alone."""
        count = len(peer.state["depths"]) // len(peer.ids)
        return np.split(
            cells, np.searchsorted(cells, np.arange(1, peer.threads) * count // peer.threads * len(peer.ids))
        )


def betweenness_centrality(
    graph: vf.Graph,
    sources: Sequence[vf.Id | int | str] | None = None,
    samples: int | None = None,
    normalized: bool = True,
    **options: Any,
) -> vf.Result:
    """The betweenness `score` of each vertex: its share of the shortest paths between each pair of others.

    It is the mean over the pairs if `normalized`, and otherwise the sum, where an undirected pair counts once. With
    `sources`, only paths from those count. With `samples`, it is an estimate from that many sources, and at least
    two, which `seed` picks. Paths follow out-edges. Weights, loops and repeats play no part.

    >>> graph = vf.from_edges([(1, 2), (2, 3)], directed=False, workers=0)
    >>> betweenness_centrality(graph).to_pandas()["score"].tolist()
    [0.0, 1.0, 0.0]
    """
    chosen, size = sampling(graph, sources, samples), graph.num_vertices
    scale = 1 / max((size - 1) * (size - 2), 1) if normalized else 1.0 if graph.directed else 0.5
    return graph.run(Brandes(**chosen, scale=scale), **options)
