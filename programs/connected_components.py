"""Connected components: each vertex gets the smallest id of its `component`.

Union-find with pointer jumping, so three supersteps serve whatever the diameter. As in Sutton, Ben-Nun and Barak,
"Optimizing Parallel Graph Connectivity Computation via Subgraph Sampling" (2018), two edges of each vertex are
linked first. That finds most of the largest component, whose other edges are then skipped.
"""

from typing import Any

import numpy as np

import vertexflow as vf

SAMPLED = 2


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


class UnionFind(vf.BSP[Member]):
    """Each peer has the whole forest, and tells the others which roots it has hooked."""

    def superstep(self, peer: vf.Peer, messages: list[vf.Message]) -> None:
        size = len(peer.ids)
        if peer.superstep == 0:
            peer.state["parents"] = np.arange(size, dtype=np.int32)
        parents = peer.state["parents"]
        for message in messages:
            _merge(parents, *message.arrays)
        _flatten(parents)
        if peer.superstep == 2 or size == 0:
            smallest = peer.ids.copy()
            np.minimum.at(smallest, parents, peer.ids)
            peer.fields.component = smallest.take(parents[peer.start : peer.stop])
            peer.vote_to_halt()
            return

        roots = np.flatnonzero(parents == np.arange(size, dtype=np.int32))
        if peer.superstep == 0:
            _link(parents, peer.arcs(), peer.start, np.arange(peer.start, peer.stop), SAMPLED)
        else:
            sample, counts = np.unique(parents[:: size // 1024 + 1], return_counts=True)
            outsiders = peer.start + np.flatnonzero(parents[peer.start : peer.stop] != sample[counts.argmax()])
            for arcs in (peer.arcs("out"), peer.arcs("in"))[: 1 + peer.directed]:
                _link(parents, arcs, peer.start, outsiders, len(arcs.neighbors))
        if peer.count > 1:
            hooked = roots[parents[roots] != roots]
            peer.send_to_others(hooked, parents[hooked])


def connected_components(graph: vf.Graph, **options: Any) -> vf.Result:
    """The `component` of each vertex, named by its smallest id.

    Direction, weights, loops and repeats play no part.

    >>> graph = vf.from_edges([("elm", "ash"), ("oak", "yew")], workers=0)
    >>> connected_components(graph).to_pandas()["component"].tolist()
    ['ash', 'ash', 'oak', 'oak']
    """
    return graph.run(UnionFind(), **options)
