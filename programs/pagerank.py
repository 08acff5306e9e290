"""PageRank: the `score` of each vertex is the share of time that a random walk with restarts spends there.

Power iteration, after Brin and Page, "The Anatomy of a Large-Scale Hypertextual Web Search Engine" (1998).
"""

import math
import numbers
from collections.abc import Mapping
from typing import Any, Unpack

import vertexflow as vf

from .iteration import MOST_SUPERSTEPS
from .run_options import RunOptions
from .weights import check_proportions

SMALLEST_DIVISOR = 1e-308  # A score over less than this can overflow.


class Page(vf.Vertex):
    score: float = 0.0
    _restart: float = 0.0  # the chance that a restart lands here
    _outflow: float = 0.0  # the out-degree, or the sum of the out-edges' weights


class PageRank(vf.Pregel[Page, float]):
    """Takes one step of the walk in each superstep, along all out-edges alike."""

    damping: float
    iterations: int | None
    tolerance: float
    restarts: dict[vf.Id, float]  # empty for all vertices alike
    combine = vf.Sum
    stranded = vf.Aggregator[float](vf.Sum)  # the score of vertices without a way out
    unsettled = vf.Aggregator[bool](vf.Max)
    change = vf.Aggregator[float](vf.Sum)

    def outflow(self, vertex: Page) -> float:
        return float(vertex.out_degree)

    def spread(self, vertex: Page, share: float) -> None:
        vertex.broadcast(share)

    def init(self, vertex: Page) -> None:
        vertex._restart = self.restarts.get(vertex.id, 0.0) if self.restarts else 1 / self.num_vertices
        vertex._outflow = self.outflow(vertex)

    def compute(self, vertex: Page, messages: vf.Messages[float]) -> None:
        score = vertex._restart
        if self.superstep > 0:
            restarting = 1 - self.damping + self.damping * self.stranded.value
            score = restarting * vertex._restart + self.damping * sum(messages)
        if self.iterations is None:
            self.change.add(abs(score - vertex.score))
            self.unsettled.add(abs(score - vertex.score) > self.tolerance * score)
        vertex.score = score
        if self.superstep == self.iterations:
            vertex.vote_to_halt()
        elif vertex._outflow == 0:
            self.stranded.add(score)
        else:
            self.spread(vertex, score / vertex._outflow)

    def master(self) -> None:
        if self.iterations is None and not self.unsettled.value:
            self.halt()


class WeightedPageRank(PageRank):
    """Follows each out-edge in proportion to its weight."""

    def outflow(self, vertex: Page) -> float:
        total = 0.0
        for edge in vertex.out_edges:
            total += edge.weight
        if 0 < total < SMALLEST_DIVISOR:
            raise vf.InputError("a vertex's weights are too small to divide by: drop the edges lighter than 1e-308")
        return total

    def spread(self, vertex: Page, share: float) -> None:
        for edge in vertex.out_edges:
            edge.send(share * edge.weight)


class WarmPageRank(PageRank):
    """Goes on from earlier scores, which superstep 0 adds up and superstep 1 scales to a sum of 1."""

    total = vf.Aggregator[float](vf.Sum)

    def init(self, vertex: Page) -> None:
        PageRank.init(self, vertex)
        vertex.score = (1 - self.damping) * vertex._restart  # which only a new vertex keeps

    def compute(self, vertex: Page, messages: vf.Messages[float]) -> None:
        if self.superstep == 0:
            self.total.add(vertex.score)
            self.unsettled.add(True)
            return
        if self.superstep == 1:
            score = vertex.score / self.total.value if self.total.value > 0 else vertex._restart
        else:
            restarting = 1 - self.damping + self.damping * self.stranded.value
            score = restarting * vertex._restart + self.damping * sum(messages)
        # A vertex that the walk no longer reaches loses its score only geometrically, and so needs a floor.
        change, least = abs(score - vertex.score), self.tolerance / self.num_vertices
        self.change.add(change)
        self.unsettled.add(self.superstep == 1 or change > self.tolerance * max(score, least))
        vertex.score = score
        if vertex._outflow == 0:
            self.stranded.add(score)
        else:
            self.spread(vertex, score / vertex._outflow)


class WarmWeightedPageRank(WarmPageRank, WeightedPageRank):
    """Goes on from earlier scores, in proportion to the weights."""


def pagerank(
    graph: vf.Graph,
    damping: float = 0.85,
    iterations: int | None = None,
    tolerance: float = 1e-6,
    personalization: Mapping[Any, float] | None = None,
    weight: str | None = None,
    start: vf.Result | None = None,
    **options: Unpack[RunOptions],
) -> vf.Result:
    """Returns the PageRank `score` of each vertex. The scores add up to 1.

    Runs for `iterations`, or else until no score changes by more than `tolerance` of itself. The walk follows
    out-edges, in proportion to the column `weight` if one is named; each loop and parallel edge counts. It
    restarts, as it does from a vertex without a way out, at any vertex or in proportion to `personalization`.
    `start` is the result for an earlier version of the graph, from which the scores settle in fewer steps.

    >>> pagerank(vf.from_edges([("p", "q")], workers=0)).to_pandas()["score"].round(4).to_dict()
    {'p': 0.3509, 'q': 0.6491}
    """
    if not 0 <= damping <= 1 or not tolerance > 0 or (iterations is not None and iterations < 0):
        raise vf.InputError("damping must be from 0 to 1, tolerance above 0, and iterations 0 or more")
    restarts = {} if personalization is None else _restart_chances(dict(personalization.items()))
    if weight is not None:
        graph = graph.with_weight(weight)
        check_proportions(graph, "pagerank")
    if iterations is None:
        options.setdefault("max_supersteps", MOST_SUPERSTEPS)
    if start is not None and not issubclass(start.program, PageRank):
        raise vf.InputError(f"start must be a result of pagerank, not of {start.summary.title}")
    walk = PageRank if weight is None else WeightedPageRank
    if start is None or iterations is not None or damping == 1:  # In the last two cases, the start decides the answer.
        start = None
    else:
        walk = WarmPageRank if weight is None else WarmWeightedPageRank
    program = walk(damping=damping, iterations=iterations, tolerance=tolerance, restarts=restarts)
    return graph.run(program, start=start, **options)


def _restart_chances(shares: dict[vf.Id, float]) -> dict[vf.Id, float]:
    """Checks a personalization, and returns it scaled to add up to 1."""
    total = sum(share if isinstance(share, numbers.Real) else math.nan for share in shares.values())
    if not (0 < total < math.inf and min(shares.values()) >= 0):
        raise vf.InputError("personalization needs finite values of 0 or more, and at least one above 0")
    return {id: share / total for id, share in shares.items()}
