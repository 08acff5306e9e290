"""Shortest paths: the `distance` of each vertex from a source, by Bellman and Ford's relaxation."""

import math
from typing import Any, NamedTuple

import vertexflow as vf


class Place(vf.Vertex):
    distance: float = math.inf


class Stop(Place):
    parent: vf.Id | None = None


class Offer(NamedTuple):
    distance: float
    via: vf.Id


def _refuse_cycle(superstep: int, num_vertices: int) -> None:
    if superstep >= num_vertices:
        raise vf.InputError("the source reaches a negative cycle, so there are no shortest paths")


class Distances(vf.Pregel[Place, float]):
    source: vf.Id
    combine = vf.Min

    def compute(self, vertex: Place, messages: vf.Messages[float]) -> None:
        best = min(messages, default=0.0 if vertex.id == self.source else math.inf)
        if best < vertex.distance:
            _refuse_cycle(self.superstep, self.num_vertices)
            vertex.distance = best
            for edge in vertex.out_edges:
                edge.send(best + edge.weight)
        vertex.vote_to_halt()


class Routes(vf.Pregel[Stop, Offer]):
    source: vf.Id
    combine = vf.Min

    def compute(self, vertex: Stop, messages: vf.Messages[Offer]) -> None:
        best = messages[0].distance if messages else 0.0 if vertex.id == self.source else math.inf
        if best < vertex.distance:
            _refuse_cycle(self.superstep, self.num_vertices)
            vertex.distance = best
            vertex.parent = messages[0].via if messages else None
            for edge in vertex.out_edges:
                edge.send(Offer(best + edge.weight, vertex.id))
        vertex.vote_to_halt()


def shortest_paths(
    graph: vf.Graph, source: vf.Id | int | str, weight: str = "weight", parents: bool = False, **options: Any
) -> vf.Result:
    """The `distance` of each vertex along out-edges, `inf` where there is no path, and with `parents` its `parent`.

    Of parallel edges the lightest counts. Weights may be negative, but a negative cycle is an error.

    >>> graph = vf.from_edges([("a", "b", 0), ("b", "c", 2), ("a", "c", 5)], workers=0)
    >>> shortest_paths(graph, "a").to_pandas()["distance"].to_dict()
    {'a': 0.0, 'b': 0.0, 'c': 2.0}
    """
    return graph.with_weight(weight).run((Routes if parents else Distances)(source=source), **options)
