"""Shortest paths: the `distance` of each vertex from the nearest source.

Relaxing edges in order of distance is Dijkstra's algorithm, and in ranges of it Meyer and Sanders's "Δ-stepping: a
parallelizable shortest path algorithm" (2003). The engine chooses the ranges. Negative weights have their own module.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Unpack

import vertexflow as vf

from .negative_weights import SignedDistances, SignedTree
from .run_options import RunOptions
from .sources import listed
from .weights import LARGEST_SCALE, check_weights, has_negative_weight


class Place(vf.Vertex):
    distance: float = math.inf


class Stop(vf.Vertex):
    distance: float = vf.column()
    parent: vf.Id | None = None


class Offer(NamedTuple):
    distance: float
    via: vf.Id


class Distances(vf.Pregel[Place, float]):
    """Relaxes the edges of each vertex that comes nearer, the nearest first. It needs weights of 0 or more."""

    sources: dict[vf.Id, float]
    combine = vf.Min

    def order(self, vertex: Place, message: float) -> float:
        return message

    def compute(self, vertex: Place, messages: vf.Messages[float]) -> None:
        best = messages[0] if messages else self.sources.get(vertex.id, math.inf)
        if best < vertex.distance:
            vertex.distance = best
            for edge in vertex.out_edges:
                edge.send(best + edge.weight)
        vertex.vote_to_halt()


class Claim(Place):
    _has_risen: bool = False


class Withdrawal(vf.GAS[Claim, bool]):
    """Keeps an earlier distance, as an upper bound, only while an edge from a nearer vertex bears it out."""

    sources: dict[vf.Id, float]
    combine = vf.Max

    def gather(self, vertex: Claim, edge: vf.Edge, neighbor: Claim) -> bool:
        return neighbor.distance < vertex.distance and neighbor.distance + edge.weight <= vertex.distance

    def apply(self, vertex: Claim, is_borne_out: bool) -> None:
        distance = self.sources.get(vertex.id, vertex.distance if is_borne_out else math.inf)
        vertex._has_risen, vertex.distance = distance > vertex.distance, distance

    def scatter(self, vertex: Claim, edge: vf.Edge, neighbor: Claim) -> bool:
        return vertex._has_risen


class Improvement(vf.Pregel[Place, float]):
    """Relaxes all edges once from upper bounds, and then goes on as `Distances` does."""

    combine = vf.Min

    def order(self, vertex: Place, message: float) -> float:
        return message if message < vertex.distance else 0.0  # A useless offer is put aside at once.

    def compute(self, vertex: Place, messages: vf.Messages[float]) -> None:
        best = messages[0] if messages else vertex.distance
        if best < vertex.distance or (self.superstep == 0 and best < math.inf):
            vertex.distance = best
            for edge in vertex.out_edges:
                edge.send(best + edge.weight)
        vertex.vote_to_halt()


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
    start: vf.Result | None = None,
    **options: Unpack[RunOptions],
) -> vf.Result:
    """Returns the `distance` of each vertex along out-edges from a source, or from the nearest in a list of them.

    It is `inf` where there is no path. With `parents`, each vertex also gets its `parent` on a shortest path of the
    fewest edges. Of parallel edges the lightest counts. Weights may be negative, but a negative cycle within reach
    raises `vf.CycleError`; a negative loop is one, and so is a negative undirected edge. A cycle whose weights add up
    to 0 within their own rounding is not negative. An edge of weight `inf` is on no path. `start` is the
    result for an earlier version of the graph, of which only what has changed is searched again, unless a weight is
    negative.

    >>> graph = vf.from_edges([("a", "b", 0), ("b", "c", 2), ("a", "c", 5)], workers=0)
    >>> shortest_paths(graph, "a").to_pandas()["distance"].to_dict()
    {'a': 0.0, 'b': 0.0, 'c': 2.0}
    """
    if start is not None and "distance" not in start.columns:
        raise vf.InputError(f"start must be a result of shortest_paths, not of {start.summary.title}")
    graph, sources = graph.with_weight(weight), dict.fromkeys(listed(source), 0.0)
    if has_negative_weight(graph):
        check_weights(graph, f"shortest_paths needs weights of {-LARGEST_SCALE:g} or more", -LARGEST_SCALE, math.inf)
        return graph.run((SignedTree if parents else SignedDistances)(sources=sources), **options)
    if start is None:
        distances = graph.run(Distances(sources=sources), **options)
    else:
        bounds = graph.run(Withdrawal(sources=sources), start=start, compile=options.get("compile"), progress=False)
        distances = graph.run(Improvement(), start=bounds, **options)
    if not parents:
        return distances
    options["checkpoint"] = options["checkpoint_every"] = None  # A checkpoint is for one program.
    tree = distances.graph.run(Parents(sources=sources), **options)
    tree.converged &= distances.converged
    return tree
