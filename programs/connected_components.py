"""Connected components: each vertex gets the smallest id of its `component`.

Union-find with pointer jumping, so three supersteps serve whatever the diameter. As in Sutton, Ben-Nun and Barak,
"Optimizing Parallel Graph Connectivity Computation via Subgraph Sampling" (2018), a few edges of each vertex are
linked first. That finds most of the largest component, whose other edges are then skipped.
"""

from typing import Unpack

import numpy as np

import vertexflow as vf

from .arrays import Integers
from .run_options import RunOptions

# These trade the work of the first superstep against how much of the largest component it finds.
SAMPLED = 3  # the arcs that each vertex looks at first
SAMPLED_OF_ROOTS = 32  # the arcs that a vertex links if it is still a root after that


class Member(vf.Vertex):
    component: vf.Id


# Returns the root of a vertex's tree, and halves the path to it on the way.
@vf.kernel
def _root(parents: Integers, vertex: int) -> int:
    while int(parents[vertex]) != vertex:
        parents[vertex] = parents[parents[vertex]]
        vertex = int(parents[vertex])
    return vertex


# Joins the trees of two vertices. The lower root stays one, so a parent's number is never above its child's.
@vf.kernel
def _unite(parents: Integers, a: int, b: int) -> None:
    a, b = _root(parents, a), _root(parents, b)
    parents[max(a, b)] = min(a, b)


# Gives each vertex from `first` up to `stop` a parent: the lowest of itself and its first `SAMPLED` neighbours.
@vf.kernel
def _hook(parents: Integers, arcs: vf.Arcs, start: int, first: int, stop: int) -> None:
    """Each vertex writes only its own parent, so threads need no locks."""
    for vertex in range(first, stop):
        position, least = arcs.offsets[vertex - start], vertex
        last = arcs.offsets[vertex - start + 1] - 1
        for step in range(SAMPLED if position <= last else 0):
            least = min(least, int(arcs.neighbors[min(position + step, last)]))
        parents[vertex] = least


# Unites each of `vertices` with its neighbours, up to `most` of them.
@vf.kernel
def _link(parents: Integers, arcs: vf.Arcs, start: int, vertices: Integers, most: int) -> None:
    for vertex in vertices:
        first = arcs.offsets[vertex - start]
        for neighbor in arcs.neighbors[first : min(first + most, arcs.offsets[vertex - start + 1])]:
            _unite(parents, vertex, int(neighbor))


# Unites each of `vertices` with the root that another peer has hooked it to.
@vf.kernel
def _merge(parents: Integers, vertices: Integers, roots: Integers) -> None:
    for i in range(len(vertices)):
        _unite(parents, vertices[i], int(roots[i]))


# Makes every vertex's parent its root.
@vf.kernel
def _flatten(parents: Integers) -> None:
    for vertex in range(len(parents)):
        parents[vertex] = parents[parents[vertex]]  # a parent has a lower number, so it points at its root already


# Writes the smallest id in each tree to its root's item of `smallest`. The trees must be flat.
@vf.kernel
def _name(parents: Integers, ids: Integers, smallest: Integers) -> None:
    for vertex in range(len(parents)):
        if ids[vertex] < smallest[parents[vertex]] or int(parents[vertex]) == vertex:
            smallest[parents[vertex]] = ids[vertex]


class UnionFind(vf.BSP[Member]):
    """Links a sample of the arcs in superstep 0 and the rest in superstep 1, and names the trees in superstep 2.

    Each peer has the whole forest, and tells the others which roots it has hooked.
    """

    def superstep(self, peer: vf.Peer, messages: list[vf.Message]) -> None:
        size, own = len(peer.ids), slice(peer.start, peer.stop)
        if peer.superstep == 0:
            peer.state["parents"] = np.arange(size, dtype=np.int32)
        parents = peer.state["parents"]
        for message in messages:
            _merge(parents, *message.arrays)
        if peer.superstep:
            _flatten(parents)
        if peer.superstep == 2 or size == 0:
            _name(parents, peer.ids, smallest := np.empty_like(peer.ids))
            smallest.take(parents[own], out=peer.fields.component, mode="clip")
            peer.vote_to_halt()
            return

        before = parents.copy() if peer.count > 1 else parents
        if peer.superstep == 0:
            arcs = peer.arcs()
            peer.sweep(lambda thread, first, stop: _hook(parents, arcs, peer.start, first, stop))
            roots = peer.start + np.flatnonzero(parents[own] == np.arange(peer.start, peer.stop, dtype=np.int32))
            _link(parents, arcs, peer.start, roots, SAMPLED_OF_ROOTS)
        else:
            # The commonest root among about 1024 vertices is taken for the largest component's, which is skipped.
            sample, counts = np.unique(parents[:: size // 1024 + 1], return_counts=True)
            outsiders = peer.start + np.flatnonzero(parents[own] != sample[counts.argmax()])
            # The in-arcs of an undirected graph are its out-arcs, so only a directed graph needs both.
            for arcs in (peer.arcs("out"), peer.arcs("in"))[: 1 + peer.directed]:
                _link(parents, arcs, peer.start, outsiders, len(arcs.neighbors))
        if peer.count > 1:
            hooked = np.flatnonzero((before == np.arange(size, dtype=np.int32)) & (parents != before))
            peer.send_to_others(hooked, parents[hooked])


def connected_components(graph: vf.Graph, **options: Unpack[RunOptions]) -> vf.Result:
    """Returns the `component` of each vertex, named by its smallest id.

    Direction, weights, loops and repeats play no part.

    >>> graph = vf.from_edges([("elm", "ash"), ("oak", "yew")], workers=0)
    >>> connected_components(graph).to_pandas()["component"].tolist()
    ['ash', 'ash', 'oak', 'oak']
    """
    return graph.run(UnionFind(), **options)
