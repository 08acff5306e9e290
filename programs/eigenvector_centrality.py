"""Eigenvector centrality: each vertex's `score` is in proportion to the sum of those that point at it.

Bonacich, "Factoring and weighting approaches to status scores and clique identification" (1972). The power iteration
adds each vertex's own score, so that it does not swing for ever on a bipartite graph.
"""

import math
from typing import Any

import vertexflow as vf

from .iteration import check_weights, iterate, spread


class Actor(vf.Vertex):
    score: float = 0.0
    _unscaled: float = 1.0


class Eigenvector(vf.Pregel[Actor, float]):
    weighted: bool
    tolerance: float
    shift: float | None
    combine = vf.Sum
    squares = vf.Aggregator[float](vf.Sum)
    change = vf.Aggregator[float](vf.Sum)
    mean_weight = vf.Aggregator[float](vf.Sum, persistent=True)

    def init(self, vertex: Actor) -> None:
        self.squares.add(1.0)
        if self.weighted:
            check_weights(vertex)
            self.mean_weight.add(sum(edge.weight / self.num_edges for edge in vertex.out_edges) + 0.0)

    def compute(self, vertex: Actor, messages: vf.Messages[float]) -> None:
        length, shift = math.sqrt(self.squares.value), self.mean_weight.value if self.mean_weight.value > 0 else 1.0
        if self.shift is not None:
            shift = self.shift
        score = vertex._unscaled / length
        self.change.add(abs(score - vertex.score))
        vertex.score = score
        vertex._unscaled = score + sum(messages) / shift / length
        self.squares.add(vertex._unscaled**2)
        spread(vertex, vertex._unscaled, self.weighted)

    def master(self) -> None:
        if self.superstep > 1 and self.change.value <= self.tolerance:
            self.halt()


def eigenvector_centrality(
    graph: vf.Graph, tolerance: float = 1e-7, weight: str | None = None, shift: float | None = None, **options: Any
) -> vf.Result:
    """The `score` of each vertex in the principal left eigenvector of the adjacency matrix, with length 1.

    Runs until the scores change by at most `tolerance` in all. They flow along out-edges. Each loop and parallel edge
    counts, with the column `weight` if one is named. `shift` is the weight of a vertex's own score in the iteration,
    which changes only its pace; by default it is in scale with the edges' weights.

    >>> graph = vf.from_edges([(1, 2), (2, 3)], directed=False, workers=0)
    >>> eigenvector_centrality(graph).to_pandas()["score"].round(3).tolist()
    [0.5, 0.707, 0.5]
    """
    if shift is not None and not 0 < shift < math.inf:
        raise vf.InputError(f"shift must be finite and above 0, not {shift}")
    return iterate(graph, Eigenvector, weight, tolerance, options, shift=shift)
