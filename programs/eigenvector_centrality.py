"""Eigenvector centrality: each vertex's `score` is in proportion to the sum of those that point at it.

Bonacich, "Factoring and weighting approaches to status scores and clique identification" (1972). The power iteration
adds each vertex's own score, so that it does not swing for ever on a bipartite graph.
"""

import math
from typing import Unpack

import vertexflow as vf

from .iteration import has_settled, iterate, spread
from .run_options import RunOptions
from .topological_layers import Layers
from .weights import check_proportions


class Actor(vf.Vertex):
    score: float = 0.0
    _unscaled: float = 1.0  # the next score, before the vector is scaled to length 1


class Eigenvector(vf.Pregel[Actor, float]):
    """Multiplies by the matrix in each superstep. The vector's length is known, and divided by, one superstep later."""

    weighted: bool
    tolerance: float
    shift: float | None
    combine = vf.Sum
    squares = vf.Aggregator[float](vf.Sum)
    change = vf.Aggregator[float](vf.Sum)
    mean_weight = vf.Aggregator[float](vf.Sum, persistent=True)
    last_change = 0.0  # kept by `master`

    def init(self, vertex: Actor) -> None:
        self.squares.add(1.0)
        if self.weighted:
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
        total = math.sqrt(self.num_vertices)  # the most that a vector of length 1 adds up to
        if self.superstep > 1 and has_settled(self.change.value, self.last_change, self.tolerance, total):
            self.halt()
        self.last_change = self.change.value


def _is_acyclic(graph: vf.Graph) -> bool:
    """Tells whether a graph is directed and has no cycle."""
    return graph.directed and graph.run(Layers(), progress=False).aggregates["placed"] == graph.num_vertices


def eigenvector_centrality(
    graph: vf.Graph,
    tolerance: float = 1e-7,
    weight: str | None = None,
    shift: float | None = None,
    **options: Unpack[RunOptions],
) -> vf.Result:
    """Returns the `score` of each vertex in the principal left eigenvector of the adjacency matrix, with length 1.

    Runs until the scores change by at most `tolerance` in all, and those changes are dying away. They flow along
    out-edges, so a directed graph with edges needs a cycle. Each loop and parallel edge counts, with the column
    `weight` if one is named. `shift` is the weight of a vertex's own score in the iteration, which changes only its
    pace; by default it is in scale with the edges' weights.

    >>> graph = vf.from_edges([(1, 2), (2, 3)], directed=False, workers=0)
    >>> eigenvector_centrality(graph).to_pandas()["score"].round(3).tolist()
    [0.5, 0.707, 0.5]
    """
    if shift is not None and not 0 < shift < math.inf:
        raise vf.InputError(f"shift must be finite and above 0, not {shift}")
    carrying = graph  # the edges along which scores flow
    if weight is not None:
        graph = graph.with_weight(weight)
        lowest, highest = check_proportions(graph, "eigenvector_centrality")
        if lowest == 0 < highest:
            carrying = graph.subgraph(edges="weight > 0")
    if graph.num_edges and _is_acyclic(carrying):
        among = "" if carrying.num_edges == graph.num_edges else " of weights above 0"
        raise vf.InputError(
            f"the graph has no cycle{among}, so all its eigenvalues are 0 and it has no eigenvector centrality. "
            "katz_centrality and pagerank rank such a graph"
        )
    program = Eigenvector(weighted=weight is not None, tolerance=tolerance, shift=shift)
    return iterate(graph, program, tolerance, options)
