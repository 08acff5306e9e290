"""Connected components: each vertex gets the smallest id of its `component`.

Union-find with pointer jumping, so three supersteps serve whatever the diameter. As in Sutton, Ben-Nun and Barak,
"Optimizing Parallel Graph Connectivity Computation via Subgraph Sampling" (2018), a few edges of each vertex are
linked first. That finds most of the largest component, whose other edges are then skipped.
"""

from typing import Any

import numpy as np

import vertexflow as vf

SAMPLED, SAMPLED_OF_ROOTS = 3, 32


class Member(vf.Vertex):
    component: vf.Id


@vf.kernel
def _root(parents: Any, vertex: int) -> int:
    while int(parents[vertex]) != vertex:
        parents[vertex] = parents[parents[vertex]]
        vertex = int(parents[vertex])
    return vertex


@vf.kernel
def _unite(parents: Any, a: int, b: int) -> None:
    a, b = _root(parents, a), _root(parents, b)
    parents[max(a, b)] = min(a, b)


@vf.kernel
def _hook(parents: Any, arcs: vf.Arcs, start: int, first: int, stop: int) -> None:
    """Each vertex writes only its own parent, so threads need no locks."""
    for vertex in range(first, stop):
        position, least = arcs.offsets[vertex - start], vertex
        last = arcs.offsets[vertex - start + 1] - 1
        for step in range(SAMPLED if position <= last else 0):
            least = min(least, int(arcs.neighbors[min(position + step, last)]))
        parents[vertex] = least


@vf.kernel
def _link(parents: Any, arcs: vf.Arcs, start: int, vertices: Any, most: int) -> None:
    for vertex in vertices:
        first = arcs.offsets[vertex - start]
        for neighbor in arcs.neighbors[first : min(first + most, arcs.offsets[vertex - start + 1])]:
            _unite(parents, vertex, int(neighbor))


@vf.kernel
def _merge(parents: Any, vertices: Any, roots: Any) -> None:
    for i in range(len(vertices)):
        _unite(parents, vertices[i], int(roots[i]))


@vf.kernel
def _flatten(parents: Any) -> None:
    for vertex in range(len(parents)):
        parents[vertex] = parents[parents[vertex]]  # a parent has a lower number, so it points at its root already


@vf.kernel
def _name(parents: Any, ids: Any, smallest: Any) -> None:
    for vertex in range(len(parents)):
        if ids[vertex] < smallest[parents[vertex]] or int(parents[vertex]) == vertex:
            smallest[parents[vertex]] = ids[vertex]


class UnionFind(vf.BSP[Member]):
    """Each peer has the whole forest, and tells the others which roots it has hooked."""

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
            sample, counts = np.unique(parents[:: size // 1024 + 1], return_counts=True)
            outsiders = peer.start + np.flatnonzero(parents[own] != sample[counts.argmax()])
            for arcs in (peer.arcs("out"), peer.arcs("in"))[: 1 + peer.directed]:
                _link(parents, arcs, peer.start, outsiders, len(arcs.neighbors))
        if peer.count > 1:
            hooked = np.flatnonzero((before == np.arange(size, dtype=np.int32)) & (parents != before))
            peer.send_to_others(hooked, parents[hooked])


def connected_components(graph: vf.Graph, **options: Any) -> vf.Result:
    """The `component` of each vertex, named by its smallest id.

    Direction, weights, loops and repeats play no part.

    >>> graph = vf.from_edges([("elm", "ash"), ("oak", "yew")], workers=0)
    >>> connected_components(graph).to_pandas()["component"].tolist()
    ['ash', 'ash', 'oak', 'oak']
    """
    return graph.run(UnionFind(), **options)
