"""Alternating least squares: a `bias` and `factors` for each user and item, which predict their ratings.

Koren, Bell and Volinsky, "Matrix Factorization Techniques for Recommender Systems" (2009). The two sides take turns,
and each vertex solves a small ridge regression on the other side's factors.
"""

import math
from typing import Unpack

import numpy as np

import vertexflow as vf

from .run_options import RunOptions
from .weights import check_weights

LARGEST_RATING = 1e100  # The regression adds up squares of numbers as large as the ratings.
LEAST_RIDGE = 1e-12  # as a share of a diagonal entry. Rounding could swallow less, and leave the matrix singular.


class Taste(vf.Vertex):
    bias: float = 0.0
    factors: vf.Array[float]


class Als(vf.Pregel[Taste, vf.Array[float]]):
    """Fits one side in each superstep. A message is the sender's factors, followed by its bias."""

    rank: int
    iterations: int
    regularization: float
    ratings = vf.Aggregator[float](vf.Sum, persistent=True)  # the sum of all ratings

    def init(self, vertex: Taste) -> None:
        # The factors start small and random, from -0.1 to 0.1.
        vertex.factors = np.array([0.2 * vertex.random() - 0.1 for _ in range(self.rank)])
        if vertex.side == 0:
            self.ratings.add(sum((float(edge.weight) for edge in vertex.edges), 0.0))

    def compute(self, vertex: Taste, messages: vf.Messages[vf.Array[float]]) -> None:
        rank, prior = self.rank, self.ratings.value / max(self.num_edges, 1) / 2  # two biases make up the mean rating
        if self.superstep == 0:
            vertex.bias = prior
            if vertex.side == 1:
                vertex.broadcast(np.append(vertex.factors, prior), along="all")
        elif messages:
            # These are the normal equations. A row is a neighbour's factors, followed by a 1 for this vertex's bias.
            matrix, target, row = np.zeros((rank + 1, rank + 1)), np.zeros(rank + 1), np.ones(rank + 1)
            for edge, other in zip(vertex.edges, messages):  # noqa: B905 (one for one, as both go by id)
                for i in range(rank):
                    row[i] = other[i]
                for i in range(rank + 1):
                    target[i] += row[i] * (edge.weight - other[rank] - prior)
                    for j in range(rank + 1):
                        matrix[i, j] += row[i] * row[j]
            for i in range(rank + 1):
                matrix[i, i] += max(self.regularization, LEAST_RIDGE * float(matrix[i, i]))
            fitted = np.linalg.solve(matrix, target)
            fitted[rank] += prior
            vertex.factors, vertex.bias = fitted[:rank], fitted[rank]
            if self.superstep < 2 * self.iterations:
                vertex.broadcast(fitted, along="all")
        vertex.vote_to_halt()


def als(
    graph: vf.Graph,
    rank: int = 10,
    iterations: int = 10,
    regularization: float = 12.0,
    weight: str = "weight",
    **options: Unpack[RunOptions],
) -> vf.Result:
    """Fits a `bias` and `rank` `factors` to each vertex of a graph of ratings, loaded with `bipartite=True`.

    A rating is predicted by the two biases plus the dot product of the two vectors of factors. The column `weight`
    holds the ratings, and each repeat counts. Direction plays no part, and a bipartite graph has no loops.

    >>> graph = vf.from_edges([("ann", "tea", 5), ("bob", "tea", 1)], bipartite=True, workers=0)
    >>> fit = als(graph, regularization=0.001).to_pandas()
    >>> ann, tea = fit.loc[0, "ann"], fit.loc[1, "tea"]
    >>> round(float(ann.bias + tea.bias + np.dot(ann.factors, tea.factors)), 1)
    5.0
    """
    if not graph.bipartite:
        raise vf.InputError("als needs a graph loaded with bipartite=True")
    if rank < 1 or iterations < 1 or not 0 < regularization < math.inf:
        raise vf.InputError("rank and iterations must be 1 or more, and regularization finite and above 0")
    graph = graph.with_weight(weight)
    requirement = f"als needs finite ratings, of a size up to {LARGEST_RATING:g}"
    check_weights(graph, requirement, -LARGEST_RATING, LARGEST_RATING)
    return graph.run(Als(rank=rank, iterations=iterations, regularization=regularization), **options)
