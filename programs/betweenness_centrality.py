"""Betweenness: a vertex's `score` is the share of shortest paths through it, summed over all pairs of others.

Brandes, "A faster algorithm for betweenness centrality" (2001), for a batch of sources at once: count the paths
outwards level by level, and then add up the dependencies inwards. A cell is one vertex in one source's search.
"""

from collections.abc import Sequence
from typing import NamedTuple, Unpack

import numpy as np

import vertexflow as vf

from .arrays import Floats, Integers
from .harmonic_centrality import Reached
from .run_options import RunOptions
from .sources import drawn, extrapolation, sampling

MOST_CELLS = 2**22  # This bounds a batch's memory, though a batch has at least a search for each thread.
MOST_SEARCHES = 256  # in a batch
# One path counts as this much. Only ratios matter, and counts on a large grid need nearly all of a float's range.
ONE_PATH = 2.0**-980


class Searches(NamedTuple):
    """The state of a batch of searches. Each array is by cell, and a cell's index is `search * size + vertex`."""

    depths: Integers  # the distance from the source, or -1 until the cell is found
    paths: Floats  # the number of shortest paths from the source, times `ONE_PATH`
    shares: Floats  # the dependency plus 1, over the paths
    size: int  # the number of vertices


# Adds the paths of `cells` to their neighbours one level further out, and returns the cells that this finds first.
# Repeated arcs lie side by side, so a comparison with `last` counts them once.
@vf.kernel
def _outwards(arcs: vf.Arcs, start: int, cells: Integers, searches: Searches) -> Integers:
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


# Computes the shares of `cells` from those one level further out, and adds their dependencies to `scores`.
@vf.kernel
def _inwards(arcs: vf.Arcs, start: int, cells: Integers, searches: Searches, scores: Floats) -> None:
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
    """Searches from one batch of sources after another. Each superstep handles one level, outwards or inwards."""

    sources: list[vf.Id]  # empty for a sample
    samples: int
    scale: float  # what every score is multiplied by
    growing = vf.Aggregator[bool](vf.Max)  # whether any search has found another level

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

    # Takes the next batch of sources, and sets up their searches.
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

    # Completes a level with what the other peers found, and finds the next level from its own cells.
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

    # Steps one level back, adds that level's dependencies to the scores, and tells the other peers its shares.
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

    # Splits sorted cells between the threads, at the borders between searches, so that no two write to one cell.
    def by_thread(self, peer: vf.Peer, cells: Integers) -> list[Integers]:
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
    **options: Unpack[RunOptions],
) -> vf.Result:
    """Returns the betweenness `score` of each vertex: its share of the shortest paths between each pair of others.

    It is the mean over the pairs if `normalized`, and otherwise the sum, where an undirected pair counts once. With
    `sources`, only paths from those count. With `samples`, it is an estimate from that many sources, and at least
    two, which `seed` picks. Paths follow out-edges. Weights, loops and repeats play no part.

    >>> graph = vf.from_edges([(1, 2), (2, 3)], directed=False, workers=0)
    >>> betweenness_centrality(graph).to_pandas()["score"].tolist()
    [0.0, 1.0, 0.0]
    """
    chosen, size = sampling(graph, sources, samples), graph.num_vertices
    if normalized:
        scale = 1 / max((size - 1) * (size - 2), 1)
    elif graph.directed:
        scale = 1.0
    else:
        scale = 0.5  # An undirected pair is found from both its ends.
    return graph.run(Brandes(**chosen, scale=scale), **options)
