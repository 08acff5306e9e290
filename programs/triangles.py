"""The `triangles` at each vertex, and its `clustering` coefficient.

A vertex's place is its position in order of falling degree, so the top place, 0, has the greatest degree. A triangle
is found once, from its middle vertex, among the neighbours that are placed higher: Ortmann and Brandes, "Triangle
Listing Algorithms: Back from the Diversion" (2014). Each peer's block of edges visits the others in turn, so a peer
holds its own edges and one more block.
"""

from typing import NamedTuple, Unpack

import numpy as np

import vertexflow as vf

from .arrays import Integers
from .run_options import RunOptions


class Corner(vf.Vertex):
    triangles: int = 0


class Circle(vf.Vertex):
    clustering: float = 0.0


class Block(NamedTuple):
    """One peer's edges in compressed rows. Each place's row lists its neighbours above it on that peer, top first."""

    offsets: Integers
    places: Integers
    ties: Integers  # how many arcs join the two: 2 for both directions. Empty where all count as 1.


@vf.kernel
def _list_lower(
    arcs: vf.Arcs, start: int, first: int, stop: int, places: Integers, lower: Integers, sizes: Integers
) -> None:
    """Puts the places of a vertex's distinct lower neighbours at the front of its row. `sizes` gets (lower, all)."""
    for vertex in range(first, stop):
        row, place = vertex - start, places[vertex]
        mine = lower[arcs.offsets[row] : arcs.offsets[row + 1]]
        below, distinct, last = 0, 0, -1
        for neighbor in arcs.neighbors[arcs.offsets[row] : arcs.offsets[row + 1]]:
            fresh = (int(neighbor) != last) & (int(neighbor) != vertex)
            # Without a branch, this keeps the place only if the neighbour is new and lower.
            last, mine[below] = int(neighbor), places[neighbor]
            below += fresh & (places[neighbor] > place)
            distinct += fresh
        sizes[0, row], sizes[1, row] = below, distinct


# Writes to `ties`, for each item of `lower`, in how many directions an arc joins that neighbour and the row's vertex.
@vf.kernel
def _count_ties(
    out: vf.Arcs, into: vf.Arcs, places: Integers, offsets: Integers, lower: Integers, sizes: Integers, ties: Integers
) -> None:
    stamps = np.full((2, len(places)), -1, np.int32)
    for row in range(len(sizes)):
        for neighbor in out.neighbors[out.offsets[row] : out.offsets[row + 1]]:
            stamps[0, places[neighbor]] = row
        for neighbor in into.neighbors[into.offsets[row] : into.offsets[row + 1]]:
            stamps[1, places[neighbor]] = row
        for arc in range(offsets[row], offsets[row] + sizes[row]):
            ties[arc] = int(stamps[0, lower[arc]] == row) + int(stamps[1, lower[arc]] == row)


# Fills `block` from the lists of lower neighbours, by a counting sort. `rows` must go from the bottom place up.
@vf.kernel
def _transpose(
    rows: Integers,
    own_places: Integers,
    offsets: Integers,
    sizes: Integers,
    lower: Integers,
    ties: Integers,
    block: Block,
) -> None:
    ends = block.offsets
    for row in rows:
        for place in lower[offsets[row] : offsets[row] + sizes[row]]:
            ends[place] += 1
    for place in range(1, len(ends)):
        ends[place] += ends[place - 1]
    for row in rows:  # from the bottom, so that each end moves back to its start
        for arc in range(offsets[row], offsets[row] + sizes[row]):
            at = ends[lower[arc]] - 1
            ends[lower[arc]], block.places[at] = at, own_places[row]
            if len(ties):
                block.ties[at] = ties[arc]


@vf.kernel
def _close(
    own_places: Integers,
    offsets: Integers,
    sizes: Integers,
    lower: Integers,
    ties: Integers,
    block: Block,
    cells: Integers,
    counts: Integers,
) -> None:
    """Credits each corner of a triangle with the ties of the side opposite.

    A cell's two low bits mark the middle vertex's higher neighbours, and the rest count visits. So the innermost
    loop needs no branch to credit the top corner.
    """
    for row in range(len(own_places)):
        middle = own_places[row]
        first, stop = block.offsets[middle], block.offsets[int(middle) + 1]
        if first == stop or sizes[row] == 0:
            continue
        for at in range(first, stop):
            cells[block.places[at]] = int(block.ties[at]) if len(ties) else 1
        for arc in range(offsets[row], offsets[row] + sizes[row]):
            bottom, found = int(lower[arc]), 0
            tops = block.places[block.offsets[bottom] : block.offsets[bottom + 1]]
            visit = 4 * int(ties[arc]) if len(ties) else 4
            for top in tops:
                if top >= middle:
                    break
                cell = cells[top]
                cells[top] = cell + visit
                found += cell & 3
            counts[bottom] += found
            if len(ties):
                found = 0
                for at in range(block.offsets[bottom], block.offsets[bottom + 1]):
                    if block.places[at] < middle and cells[block.places[at]] & 3:
                        found += int(block.ties[at])
            counts[middle] += found
        for top in block.places[first:stop]:
            counts[top] += cells[top] >> 2
            cells[top] = 0


class Counting:
    """Counts triangles for both programs. In each superstep a peer closes those that it can with one peer's block.

    In the last superstep the counts come home, and `finish` writes the fields.
    """

    # Tells whether two vertices that are joined both ways count twice.
    def by_direction(self, peer: vf.Peer) -> bool:
        return False

    # Writes the fields of the peer's own vertices, from their counts and their numbers of distinct neighbours.
    def finish(self, peer: vf.Peer, counts: Integers, degrees: Integers) -> None:
        peer.fields.triangles = counts

    def superstep(self, peer: vf.Peer, messages: list[vf.Message]) -> None:
        state = peer.state
        if peer.superstep == peer.count:
            counts = np.zeros(peer.stop - peer.start, np.int64)
            for vertices, found in (message.arrays for message in messages):
                counts[vertices - peer.start] += found
            self.finish(peer, counts, state["sizes"][1])
            peer.vote_to_halt()
            return
        block = Block(*messages[0].arrays) if peer.superstep else self.orient(peer)
        if peer.superstep + 1 < peer.count:
            peer.send((peer.index + 1) % peer.count, *block)
        offsets, below = peer.arcs("all").offsets, state["sizes"][0]
        cells, counts = np.zeros((2, peer.threads, len(peer.ids)), np.int64)

        def close(thread: int, first: int, stop: int) -> None:
            rows = slice(first - peer.start, stop - peer.start)
            lists = offsets[rows], below[rows], state["lower"], state["ties"]
            _close(state["places"][first:stop], *lists, block, cells[thread], counts[thread])

        peer.sweep(close)
        state["counts"] += counts.sum(axis=0)
        if peer.superstep + 1 == peer.count:
            peer.send_to_owners(np.arange(len(peer.ids)), state["counts"][state["places"]])

    # Gives the vertices their places, lists the lower neighbours of the peer's own, and returns the peer's block.
    def orient(self, peer: vf.Peer) -> Block:
        arcs, size = peer.arcs("all"), len(peer.ids)
        places = np.empty(size, np.uint32)
        places[np.argsort(-(peer.out_degrees + peer.in_degrees), kind="stable")] = np.arange(size)
        lower, sizes = np.empty(len(arcs.neighbors), np.uint32), np.empty((2, peer.stop - peer.start), np.int64)
        peer.sweep(lambda _, first, stop: _list_lower(arcs, peer.start, first, stop, places, lower, sizes))
        # This is empty unless directions count.
        ties = np.zeros(len(lower) * self.by_direction(peer), np.uint8)
        if len(ties):
            _count_ties(peer.arcs("out"), peer.arcs("in"), places, arcs.offsets, lower, sizes[0], ties)
        own, total = places[peer.start : peer.stop], sizes[0].sum()
        block = Block(
            np.zeros(size + 1, np.int64), np.empty(total, np.uint32), np.empty(min(total, len(ties)), np.uint8)
        )
        _transpose(own.argsort(kind="stable")[::-1].copy(), own, arcs.offsets, sizes[0], lower, ties, block)
        peer.state.update(places=places, lower=lower, sizes=sizes, ties=ties, counts=np.zeros(size, np.int64))
        return block


class Triangles(Counting, vf.BSP[Corner]):
    """Counts the triangles at each vertex."""


class Clustering(Counting, vf.BSP[Circle]):
    """Divides the edges among each vertex's neighbours by the number that there could be."""

    def by_direction(self, peer: vf.Peer) -> bool:
        return peer.directed

    def finish(self, peer: vf.Peer, counts: Integers, degrees: Integers) -> None:
        peer.fields.clustering = (1 if peer.directed else 2) * counts / np.maximum(degrees * (degrees - 1), 1)


# This function and the next have the names of fields, so the digests of Vertexflow 0.1 took them in, with their
# docstrings. See `__init__.py` before changing them.
def triangles(graph: vf.Graph, **options: Unpack[RunOptions]) -> vf.Result:
    """How many `triangles` each vertex is a corner of. The graph has a third of their sum.

    Direction and weights play no part, loops are left out, and repeats count once.

    >>> triangles(vf.from_edges([(1, 2), (2, 3), (3, 1), (3, 4)], workers=0)).to_pandas()["triangles"].tolist()
    [1, 1, 1, 0]
    """
    return graph.run(Triangles(), **options)


def clustering(graph: vf.Graph, **options: Unpack[RunOptions]) -> vf.Result:
    """The `clustering` of each vertex: the share of the possible edges among its neighbours that are there.

    On a directed graph, in- and out-neighbours both count and each pair of them could have two edges, as in LDBC
    Graphalytics; `graph.simple()` gives the undirected figure. Weights play no part, loops are left out, and repeats
    count once. It is 0 with fewer than two neighbours.

    >>> graph = vf.from_edges([(1, 2), (2, 3), (3, 1), (3, 4)], directed=False, workers=0)
    >>> clustering(graph).to_pandas()["clustering"].round(2).tolist()
    [1.0, 1.0, 0.33, 0.0]
    """
    return graph.run(Clustering(), **options)
