"""Katz centrality: a vertex's `score` counts the walks that end there, each step discounting one by `alpha`.

Katz, "A new status index derived from sociometric analysis" (1953). Superstep k adds the walks of k steps.
"""

import math
from typing import Any

import vertexflow as vf

from .iteration import iterate, spread


class Status(vf.Vertex):
    score: float = 0.0


class Katz(vf.Pregel[Status, float]):
    weighted: bool
    tolerance: float
    alpha: float
    beta: float
    normalized: bool
    length: float = 0.0  # of the vector of scores, once they have settled
    combine = vf.Sum
    unsettled = vf.Aggregator[bool](vf.Max)
    change = vf.Aggregator[float](vf.Sum)
    squares = vf.Aggregator[float](vf.Sum)

    def compute(self, vertex: Status, messages: vf.Messages[float]) -> None:
        if self.length > 0:
            vertex.score /= self.length
            vertex.vote_to_halt()
            return
        walks = self.alpha * sum(messages) if self.superstep else self.beta
        vertex.score += walks
        self.squares.add(vertex.score * vertex.score)
        self.change.add(abs(walks))
        self.unsettled.add(abs(walks) > self.tolerance * abs(vertex.score))
        spread(vertex, walks, self.weighted)

    def master(self) -> None:
        if not self.squares.value < math.inf:
            raise vf.DivergenceError("the scores grow without bound: alpha must be below 1 over the largest eigenvalue")
        if not self.unsettled.value:
            self.length = math.sqrt(self.squares.value) if self.normalized else 0.0
            if self.length == 0:
                self.halt()


def katz_centrality(
    graph: vf.Graph,
    alpha: float = 0.1,
    beta: float = 1.0,
    tolerance: float = 1e-8,
    normalized: bool = True,
    weight: str | None = None,
    **options: Any,
) -> vf.Result:
    """The Katz `score` of each vertex: `beta`, plus `alpha` times the scores of those that point at it.

    Runs until no score changes by more than `tolerance` of itself, and if `normalized` scales the vector to length 1.
    Too large an `alpha` raises `vf.DivergenceError`. Each loop and parallel edge counts, with the column `weight` if
    one is named.

    >>> graph = vf.from_edges([(1, 2), (2, 3)], workers=0)
    >>> katz_centrality(graph, alpha=0.5, normalized=False).to_pandas()["score"].tolist()
    [1.0, 1.5, 1.75]
    """
    return iterate(graph, Katz, weight, tolerance, options, alpha=alpha, beta=beta, normalized=normalized)
