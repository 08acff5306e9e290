"""HITS: a good `hub` points at good authorities, and a good `authority` is pointed at by good hubs.

Power iteration, after Kleinberg, "Authoritative Sources in a Hyperlinked Environment" (1999).
"""

from typing import Unpack

import vertexflow as vf

from .iteration import has_settled, iterate, spread
from .run_options import RunOptions
from .weights import check_proportions


class Site(vf.Vertex):
    hub: float = 0.0
    authority: float = 0.0
    _inflow: float = 0.0  # the next score, before all are scaled to add up to 1


class Hits(vf.Pregel[Site, float]):
    """Hubs and authorities take turns. Each is summed in one superstep, and scaled and sent in the next."""

    weighted: bool
    tolerance: float
    combine = vf.Sum
    total = vf.Aggregator[float](vf.Sum)
    change = vf.Aggregator[float](vf.Sum)
    last_change = 0.0  # kept by `master`

    def compute(self, vertex: Site, messages: vf.Messages[float]) -> None:
        if self.superstep % 2 == 0:
            vertex._inflow = sum(messages) if self.superstep else 1.0
            self.total.add(vertex._inflow)
            return
        score = vertex._inflow / self.total.value if self.total.value else 0.0
        if self.superstep % 4 == 1:
            self.change.add(abs(score - vertex.hub))
            vertex.hub = score
            spread(vertex, score, self.weighted)
        else:
            vertex.authority = score
            if self.weighted:
                for edge in vertex.in_edges:
                    edge.send(score * edge.weight)
            else:
                vertex.broadcast(score, along="in")

    def master(self) -> None:
        if self.superstep % 4 == 1 and self.superstep > 1:
            if has_settled(self.change.value, self.last_change, self.tolerance, total=1.0):
                self.halt()
            self.last_change = self.change.value


def hits(
    graph: vf.Graph, tolerance: float = 1e-8, weight: str | None = None, **options: Unpack[RunOptions]
) -> vf.Result:
    """Returns the `hub` and `authority` scores of each vertex. Each kind adds up to 1, or to 0 if there is no edge.

    Runs until the hub scores change by at most `tolerance` in all, and those changes are dying away. Each loop and
    parallel edge counts, with the column `weight` if one is named. An undirected edge points both ways.

    >>> hits(vf.from_edges([(1, 2), (1, 3)], workers=0)).to_pandas().values.tolist()
    [[1.0, 0.0], [0.0, 0.5], [0.0, 0.5]]
    """
    if weight is not None:
        graph = graph.with_weight(weight)
        check_proportions(graph, "hits")
    return iterate(graph, Hits(weighted=weight is not None, tolerance=tolerance), tolerance, options)
