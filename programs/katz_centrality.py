"""Katz centrality: a vertex's `score` counts the walks that end there, each step discounting one by `alpha`.

Katz, "A new status index derived from sociometric analysis" (1953). Superstep k adds the walks of k steps.
"""

import math
from typing import Unpack

import vertexflow as vf

from .iteration import iterate, spread
from .run_options import RunOptions
from .weights import LARGEST_SCALE, check_weights

# No eigenvalue exceeds the greatest weighted out-degree. An alpha of this much over that converges in a few hundred
# supersteps at most, and stays below 1 over it when it is rounded to two digits.
SAFE_SHARE = 0.9
# If alpha is too large, the walks of any one length count for 1 or more at some vertex. So the sum is known to be
# finite once they count for less everywhere, by a margin that rounding can't explain.
DYING_AWAY = 0.5


class Status(vf.Vertex):
    score: float = 0.0
    _walks: float = 0.0  # the score if `beta` were 1


class Katz(vf.Pregel[Status, float]):
    """Counts the walks apart from `beta`, so that its size plays no part in when the run ends."""

    weighted: bool
    tolerance: float
    alpha: float
    beta: float
    normalized: bool
    length: float = 0.0  # of the vector of scores, once they have settled
    combine = vf.Sum
    unsettled = vf.Aggregator[bool](vf.Max)
    change = vf.Aggregator[float](vf.Sum)
    squares = vf.Aggregator[float](vf.Sum)  # of the scores over `beta`
    greatest_degree = vf.Aggregator[float](vf.Max, persistent=True)

    def init(self, vertex: Status) -> None:
        degree = float(vertex.out_degree)
        if self.weighted:
            degree = sum((abs(float(edge.weight)) for edge in vertex.out_edges), 0.0)
        self.greatest_degree.add(degree)

    def compute(self, vertex: Status, messages: vf.Messages[float]) -> None:
        # Once `master` has set the length, one last superstep scales the scores.
        if self.length > 0:
            vertex.score = math.copysign(1.0, self.beta) * vertex._walks / self.length
            vertex.vote_to_halt()
            return
        walks = self.alpha * sum(messages) if self.superstep else float(self.beta != 0)
        vertex._walks += walks
        vertex.score = self.beta * vertex._walks
        self.squares.add(vertex._walks * vertex._walks)
        self.change.add(abs(self.beta * walks))
        self.unsettled.add(abs(walks) > min(self.tolerance * abs(vertex._walks), DYING_AWAY))
        spread(vertex, walks, self.weighted)

    def master(self) -> None:
        if not self.squares.value < math.inf:
            raise vf.DivergenceError(
                "the scores grow without bound, or beyond what a float holds, as alpha is too large for this graph. "
                f"Use alpha={SAFE_SHARE / self.greatest_degree.value:.2g} or less"
            )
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
    **options: Unpack[RunOptions],
) -> vf.Result:
    """Returns the Katz `score` of each vertex: `beta`, plus `alpha` times the scores of those that point at it.

    Runs until no score changes by more than `tolerance` of itself, and if `normalized` scales the vector to length 1.
    Too large an `alpha` raises `vf.DivergenceError`, which names one that works. Each loop and parallel edge counts,
    with the column `weight` if one is named.

    >>> graph = vf.from_edges([(1, 2), (2, 3)], workers=0)
    >>> katz_centrality(graph, alpha=0.5, normalized=False).to_pandas()["score"].tolist()
    [1.0, 1.5, 1.75]
    """
    if not (math.isfinite(alpha) and math.isfinite(beta)):
        raise vf.InputError(f"alpha and beta must be finite, not {alpha} and {beta}")
    if weight is not None:
        graph = graph.with_weight(weight)
        requirement = f"katz_centrality needs finite weights, of a size up to {LARGEST_SCALE:g}"
        check_weights(graph, requirement, -LARGEST_SCALE, LARGEST_SCALE)
    program = Katz(weighted=weight is not None, tolerance=tolerance, alpha=alpha, beta=beta, normalized=normalized)
    return iterate(graph, program, tolerance, options)
