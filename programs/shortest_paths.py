"""Shortest paths: the `distance` of each vertex from the nearest source.

Meyer and Sanders, "Δ-stepping: a parallelizable shortest path algorithm" (2003). A peer empties its buckets in
order, up to a horizon that all share. Bellman and Ford's relaxation is tried first on a graph of hubs, where it needs
few supersteps and each is one broadcast on all threads. Negative weights have a module of their own.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Unpack

import numpy as np

import vertexflow as vf

from .arrays import Floats, Integers, Mask, Weights
from .negative_weights import SignedDistances, SignedTree
from .run_options import RunOptions
from .sources import listed
from .weights import LARGEST_SCALE, check_weights

BUCKETS = 1024  # These hold the nearest vertices. One more, the far bucket, holds all that lie beyond them.
# The horizon is this far ahead of the nearest vertex, in typical weights over the mean degree. A longer stride needs
# fewer supersteps, but scans more vertices whose distance another peer then lowers.
STRIDE = 16
PATIENCE = 48  # After this many supersteps of `BellmanFord`, a graph of hubs is taken to have long paths as well.


class Place(vf.Vertex):
    distance: float = math.inf


class Stop(vf.Vertex):
    distance: float = vf.column()
    parent: vf.Id | None = None


class Offer(NamedTuple):
    distance: float
    via: vf.Id


@vf.kernel
def _file(links: Integers, vertex: int, bucket: int) -> None:
    """Moves a vertex to the back of a bucket, or with -1 out of all.

    A bucket is a ring through `links`, (before, after), whose head comes after the vertices. A free vertex is a ring.
    """
    before, after = int(links[vertex, 0]), int(links[vertex, 1])
    links[before, 1], links[after, 0] = after, before
    head = len(links) - 1 - BUCKETS + bucket if bucket >= 0 else vertex
    last = int(links[head, 0]) if bucket >= 0 else vertex
    links[vertex, 0], links[vertex, 1] = last, head
    links[last, 1], links[head, 0] = vertex, vertex


# Returns the vertices in a bucket.
@vf.kernel
def _ring(links: Integers, bucket: int) -> list[int]:
    head, members = len(links) - 1 - BUCKETS + bucket, []
    vertex = int(links[head, 1])
    while vertex != head:
        members.append(vertex)
        vertex = int(links[vertex, 1])
    return members


# Takes each offer that is below its vertex's distance, and files that vertex in the far bucket.
@vf.kernel
def _accept(links: Integers, distances: Floats, vertices: Integers, offers: Floats) -> None:
    for i in range(len(vertices)):
        if offers[i] < distances[vertices[i]]:
            distances[vertices[i]] = offers[i]
            _file(links, int(vertices[i]), BUCKETS)


@vf.kernel
def _relax(
    arcs: vf.Arcs,
    weights: Weights,
    start: int,
    links: Integers,
    distances: Floats,
    delta: float,
    horizon: float,
    foreign: Mask,
) -> float:
    """Settles all up to the horizon, and flags other peers' vertices that came nearer. Returns the nearest left."""
    size, stop, width = len(distances), start + len(arcs.offsets) - 1, delta
    while True:
        # Deal the far bucket's nearest vertices into buckets of `width`, and then empty those in order.
        waiting, base = _ring(links, BUCKETS), math.inf
        for vertex in waiting:
            base = min(base, distances[vertex])
        if base > horizon or not waiting:
            return base
        reach, scale, work = min(horizon, base + width * (BUCKETS - 1)), 1 / width, 0
        for vertex in waiting:
            if distances[vertex] <= reach:
                _file(links, vertex, int(min((distances[vertex] - base) * scale, BUCKETS - 1.0)))
        for head in range(size, size + BUCKETS):
            while int(links[head, 1]) != head:
                vertex = int(links[head, 1])
                _file(links, vertex, -1)
                first, last, here = arcs.offsets[vertex - start], arcs.offsets[vertex - start + 1], distances[vertex]
                neighbors, lengths = arcs.neighbors[first:last], weights[first:last]
                work += 1 + len(neighbors)
                for i in range(len(neighbors)):
                    # The mask changes no number. It shows the compiler that the index is not negative.
                    neighbor, offer = int(neighbors[i]) & 0x7FFFFFFF, here + float(lengths[i])
                    if offer < distances[neighbor]:
                        distances[neighbor] = offer
                        if start <= neighbor < stop:
                            bucket = int(min((offer - base) * scale, BUCKETS - 1.0)) if offer <= reach else BUCKETS
                            _file(links, neighbor, max(bucket, head - size))
                        else:
                            foreign[neighbor] = True
        # Sorting the far bucket again must not cost more than the work that it brings.
        width = min(4 * width, 1e300) if work < len(waiting) else max(delta, width / 4)


class Survey(vf.BSP[vf.Vertex]):
    """Finds out whether any weight is negative, and whether this is a graph of hubs."""

    negative = vf.Aggregator[bool](vf.Max)
    hubs = vf.Aggregator[bool](vf.Max)

    def superstep(self, peer: vf.Peer, messages: list[vf.Message]) -> None:
        degrees = peer.out_degrees
        self.negative.add(bool(peer.edge_column(narrow=True).min(initial=0) < 0))
        # It is if over a quarter of the arcs leave vertices of more than 8 times the mean degree.
        self.hubs.add(bool(4 * degrees[degrees > 8 * degrees.mean()].sum() > degrees.sum()) if len(degrees) else False)
        peer.vote_to_halt()


class DeltaStepping(vf.BSP[Place]):
    """Settles each peer's vertices up to the horizon in each superstep, and sends the others' owners its offers."""

    sources: list[vf.Id]
    nearest = vf.Aggregator[float](vf.Min)  # the least distance that is not yet settled
    stride = vf.Aggregator[float](vf.Max, persistent=True)

    def superstep(self, peer: vf.Peer, messages: list[vf.Message]) -> None:
        state, weights = peer.state, peer.edge_column(narrow=True)
        if peer.superstep == 0:
            self.begin(peer, weights)
            return
        links, distances, foreign = state["links"], state["distances"], np.zeros(len(peer.ids), np.bool_)
        for message in messages:
            _accept(links, distances, *message.arrays)
        horizon = self.nearest.value + self.stride.value if peer.count > 1 else math.inf
        self.nearest.add(_relax(peer.arcs(), weights, peer.start, links, distances, state["delta"], horizon, foreign))
        nearer = np.flatnonzero(foreign)
        peer.send_to_owners(nearer, distances[nearer])
        self.nearest.add(float(distances[nearer].min(initial=math.inf)))
        peer.fields.distance = distances[peer.start : peer.stop]

    # Chooses the buckets' width and the stride from a typical weight, and files the peer's own sources.
    def begin(self, peer: vf.Peer, weights: Weights) -> None:
        # A typical weight is the median of up to 4096, without those so extreme that a width could overflow.
        size, sample = len(peer.ids), weights[:: len(weights) // 4096 + 1].astype(float)
        sample, degrees = sample[(sample > 1e-290) & (sample < 1e290)], peer.out_degrees.astype(float)
        typical, arcs = float(np.median(sample)) if len(sample) else 1.0, degrees.sum() + 1
        links, distances = (
            np.arange(size + BUCKETS + 1, dtype=np.int32).repeat(2).reshape(-1, 2),
            np.full(size, math.inf),
        )
        # Narrow enough that a vertex at the end of a typical edge seldom has a lighter one, and is scanned once.
        peer.state.update(
            links=links, distances=distances, delta=float(typical * arcs / (np.square(degrees).sum() + 1))
        )
        own = np.array([n for n in map(peer.number, self.sources) if peer.start <= n < peer.stop], np.int64)
        _accept(links, distances, own, np.zeros(len(own)))
        self.nearest.add(0.0)
        self.stride.add(float(STRIDE * typical * size / arcs))

    def master(self) -> None:
        if self.nearest.value == math.inf:
            self.halt()


class BellmanFord(vf.Pregel[Place, float]):
    """Relaxes the edges of all vertices that came nearer. It needs weights of 0 or more, and stops at `PATIENCE`."""

    sources: dict[vf.Id, float]
    combine = vf.Min

    def compute(self, vertex: Place, messages: vf.Messages[float]) -> None:
        best = messages[0] if messages else self.sources.get(vertex.id, math.inf)
        if best < vertex.distance:
            vertex.distance = best
            for edge in vertex.out_edges:
                edge.send(best + edge.weight)
        vertex.vote_to_halt()

    def master(self) -> None:
        if self.superstep == PATIENCE:
            self.halt()


class Parents(vf.Pregel[Stop, Offer]):
    """Finds parents by a breadth-first search along the edges of shortest paths, so weights of 0 make no cycles."""

    sources: dict[vf.Id, float]
    combine = vf.Min

    def compute(self, vertex: Stop, messages: vf.Messages[Offer]) -> None:
        best = messages[0].distance if messages else self.sources.get(vertex.id, math.inf)
        if best <= vertex.distance < math.inf:
            vertex.parent = messages[0].via if messages else None
            for edge in vertex.out_edges:
                edge.send(Offer(vertex.distance + edge.weight, vertex.id))
            vertex.retire()
        else:
            vertex.vote_to_halt()


def shortest_paths(
    graph: vf.Graph,
    source: vf.Id | int | str | Sequence[vf.Id | int | str],
    weight: str = "weight",
    parents: bool = False,
    **options: Unpack[RunOptions],
) -> vf.Result:
    """Returns the `distance` of each vertex along out-edges from a source, or from the nearest in a list of them.

    It is `inf` where there is no path. With `parents`, each vertex also gets its `parent` on a shortest path of the
    fewest edges. Of parallel edges the lightest counts. Weights may be negative, but a negative cycle within reach
    raises `vf.CycleError`; a negative loop is one, and so is a negative undirected edge. A cycle whose weights add up
    to 0 within their own rounding is not negative. An edge of weight `inf` is on no path.

    >>> graph = vf.from_edges([("a", "b", 0), ("b", "c", 2), ("a", "c", 5)], workers=0)
    >>> shortest_paths(graph, "a").to_pandas()["distance"].to_dict()
    {'a': 0.0, 'b': 0.0, 'c': 2.0}
    """
    graph, sources = graph.with_weight(weight), dict.fromkeys(listed(source), 0.0)
    found = graph.run(Survey(), progress=False).aggregates
    if found["negative"]:
        check_weights(graph, f"shortest_paths needs weights of {-LARGEST_SCALE:g} or more", -LARGEST_SCALE, math.inf)
        return graph.run((SignedTree if parents else SignedDistances)(sources=sources), **options)
    distances = _distances(graph, sources, found["hubs"], options)
    if not parents:
        return distances
    options["checkpoint"] = options["checkpoint_every"] = None  # A checkpoint is for one program.
    tree = distances.graph.run(Parents(sources=sources), **options)
    tree.converged &= distances.converged
    return tree


def _distances(graph: vf.Graph, sources: dict[vf.Id, float], hubs: bool, options: RunOptions) -> vf.Result:
    """Finds the distances where no weight is negative."""
    if hubs and not options.get("checkpoint"):  # A checkpoint is for one program, and this may take two.
        result = graph.run(BellmanFord(sources=sources), **options)
        if result.supersteps <= PATIENCE:
            return result
    return graph.run(DeltaStepping(sources=list(sources)), **options)
